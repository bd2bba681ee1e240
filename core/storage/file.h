// An open file, which is read with pread, or in place if it is in the page cache.

#ifndef SUMAC_CORE_STORAGE_FILE_H_
#define SUMAC_CORE_STORAGE_FILE_H_

#include <sys/stat.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "core/storage/mapping.h"
#include "core/tensor/source.h"

namespace sumac {

// Owns a file descriptor, or none if it is negative.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// All the bytes of a regular file. Thread-safe.
class File final : public Source {
 public:
  // Fails with NotFound, PermissionDenied, or InvalidArgument for what is not a regular file.
  static absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path);
  // Opens the entry `name` of `folder`, unless it is a link. Messages call it `path`.
  static absl::StatusOr<std::shared_ptr<const File>> OpenEntry(const Descriptor& folder,
                                                               const std::string& name,
                                                               const std::string& path);

  // Differs for another file, and after a change to this one.
  using Version = std::array<int64_t, 5>;

  File(Descriptor descriptor, std::string path, const struct stat& info);

  const std::string& path() const { return path_; }
  // When it was opened.
  int64_t size() const { return size_; }
  const Version& version() const { return version_; }
  // Whether its last change was long enough before that for a further one to change the version. A
  // file system's clock moves in ticks.
  bool settled() const { return settled_; }

  // Fails with InvalidArgument if the file no longer reaches that far.
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  bool may_block() const override { return true; }

  // A mapping of the whole file, if those bytes seem to be in the page cache; else null. Whoever
  // has read from it must call CheckMapped before trusting what was read.
  std::shared_ptr<const Mapping> MapIfResident(int64_t offset, int64_t size) const;
  // Fails as Read would, if a read of `mapping` before byte `end` may have given zeros.
  absl::Status CheckMapped(const Mapping& mapping, int64_t end) const;

 private:
  absl::Status ShrankError(int64_t offset) const;

  Descriptor descriptor_;
  std::string path_;
  int64_t size_;
  Version version_;
  bool settled_;
  mutable std::mutex mutex_;
  // Made when it is first needed.
  mutable std::shared_ptr<const Mapping> mapping_ ABSL_GUARDED_BY(mutex_);
};

// Opens a folder, so that it can be listed. Fails as File::Open does.
absl::StatusOr<Descriptor> OpenFolder(const std::string& path);

// Lets this process have as many descriptors as its hard limit allows. The usual soft limit, 1,024,
// is there for programs that call select.
void RaiseDescriptorLimit();

// The status for the errno `error`, met while using the file at `path`.
absl::Status FileError(int error, std::string_view path);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_FILE_H_
