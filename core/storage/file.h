// An open file: one of this machine, which is read with pread or in place, or a remote object.

#ifndef SUMAC_CORE_STORAGE_FILE_H_
#define SUMAC_CORE_STORAGE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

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

// All the bytes of a file, as they were when it was opened. Thread-safe.
class File : public Source {
 public:
  // Opens a regular file of this machine. Fails with NotFound, PermissionDenied, or InvalidArgument
  // for what is not a regular file.
  static absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path);
  // Opens the entry `name` of `folder`, unless it is a link. Messages call it `path`.
  static absl::StatusOr<std::shared_ptr<const File>> OpenEntry(const Descriptor& folder,
                                                               const std::string& name,
                                                               const std::string& path);

  const std::string& path() const { return path_; }
  int64_t size() const { return size_; }
  // Differs for another file, and after a change to this one.
  const std::string& version() const { return version_; }
  // Whether a further change is sure to change the version. A file system's clock moves in ticks.
  bool settled() const { return settled_; }

  // Read fails with InvalidArgument if the file no longer reaches that far.
  bool may_block() const override { return true; }

  // Whether a read may wait for a network, and so has no place on a CPU worker.
  virtual bool remote() const { return false; }
  // As Read, for bytes that are needed once: it fetches no others, and keeps none.
  virtual absl::Status ReadOnce(int64_t offset, std::span<std::byte> out) const {
    return Read(offset, out);
  }
  // Fails with FailedPrecondition if the file was written to while it was read. A remote file's
  // reads check that themselves.
  virtual absl::Status CheckUnchanged() const { return absl::OkStatus(); }

  // A mapping of the whole file, if those bytes seem to be in the page cache; else null. Whoever
  // has read from it must call CheckMapped before trusting what was read.
  virtual std::shared_ptr<const Mapping> MapIfResident(int64_t /*offset*/, int64_t /*size*/) const {
    return nullptr;
  }
  // Fails as Read would, if a read of `mapping` before byte `end` may have given zeros.
  virtual absl::Status CheckMapped(const Mapping& /*mapping*/, int64_t /*end*/) const {
    return absl::OkStatus();
  }

 protected:
  File(std::string path, int64_t size, std::string version, bool settled)
      : path_(std::move(path)), size_(size), version_(std::move(version)), settled_(settled) {}

 private:
  std::string path_;
  int64_t size_;
  std::string version_;
  bool settled_;
};

// The FailedPrecondition for a file that changed while it was read.
absl::Status ChangedError(std::string_view path);

// Lets this process have as many descriptors as its hard limit allows. The usual soft limit, 1,024,
// is there for programs that call select.
void RaiseDescriptorLimit();

// The status for the errno `error`, met while using the file at `path`.
absl::Status FileError(int error, std::string_view path);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_FILE_H_
