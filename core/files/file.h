// An open file, read with pread: one that is cut short gives an error, where a mapping would crash.

#ifndef SUMAC_CORE_FILES_FILE_H_
#define SUMAC_CORE_FILES_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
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

  File(Descriptor descriptor, std::string path, int64_t size)
      : descriptor_(std::move(descriptor)), path_(std::move(path)), size_(size) {}

  const std::string& path() const { return path_; }
  // When it was opened.
  int64_t size() const { return size_; }

  // Fails with InvalidArgument if the file no longer reaches that far.
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  bool may_block() const override { return true; }

 private:
  Descriptor descriptor_;
  std::string path_;
  int64_t size_;
};

// Opens a folder, so that it can be listed. Fails as File::Open does.
absl::StatusOr<Descriptor> OpenFolder(const std::string& path);

// Lets this process have as many descriptors as its hard limit allows. The usual soft limit, 1,024,
// is there for programs that call select.
void RaiseDescriptorLimit();

// The status for the errno `error`, met while using the file at `path`.
absl::Status FileError(int error, std::string_view path);

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_FILE_H_
