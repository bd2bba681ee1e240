#include "core/files/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "absl/status/status_macros.h"
#include "core/files/messages.h"

namespace sumac {
namespace {

absl::Status CheckRegular(const struct stat& info, const std::string& path) {
  if (S_ISREG(info.st_mode)) return absl::OkStatus();
  if (S_ISDIR(info.st_mode)) return FileError(EISDIR, path);
  return Unreadable(FileLabel(path), "is a pipe, socket or device, not a regular file");
}

absl::StatusOr<std::shared_ptr<const File>> OpenAt(int folder, const std::string& name, bool follow,
                                                   const std::string& path) {
  // Looks first, because merely opening a pipe or a device has effects.
  struct stat info{};
  if (fstatat(folder, name.c_str(), &info, follow ? 0 : AT_SYMLINK_NOFOLLOW) != 0) {
    return FileError(errno, path);
  }
  if (S_ISLNK(info.st_mode)) return FileError(ELOOP, path);
  ABSL_RETURN_IF_ERROR(CheckRegular(info, path));
  Descriptor descriptor(
      openat(folder, name.c_str(),
             O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (follow ? 0 : O_NOFOLLOW)));
  if (!descriptor.valid() || fstat(descriptor.get(), &info) != 0) return FileError(errno, path);
  ABSL_RETURN_IF_ERROR(CheckRegular(info, path));
  return std::make_shared<const File>(std::move(descriptor), path, info.st_size);
}

}  // namespace

Descriptor::~Descriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<std::shared_ptr<const File>> File::Open(const std::string& path) {
  if (path.find('\0') != std::string::npos) return FileError(ENOENT, path);
  return OpenAt(AT_FDCWD, path, /*follow=*/true, path);
}

absl::StatusOr<std::shared_ptr<const File>> File::OpenEntry(const Descriptor& folder,
                                                            const std::string& name,
                                                            const std::string& path) {
  return OpenAt(folder.get(), name, /*follow=*/false, path);
}

absl::Status File::Read(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t got = pread(descriptor_.get(), out.data(), out.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return FileError(errno, path_);
    if (got == 0) {
      return Unreadable(FileLabel(path_), "shrank while it was read: it had ", size_,
                        " bytes, and is now cut short of byte ", offset,
                        "; ask again once it is written");
    }
    offset += got;
    out = out.subspan(got);
  }
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> OpenFolder(const std::string& path) {
  if (path.find('\0') != std::string::npos) return FileError(ENOENT, path);
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return FileError(errno, path);
  return folder;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

absl::Status FileError(int error, std::string_view path) {
  const std::string label = FileLabel(path);
  const std::string message = absl::StrCat(label, ": ", std::generic_category().message(error));
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return absl::NotFoundError(message);
    case EISDIR:
      return Unreadable(label, "is a directory; name a file in it");
    case ELOOP:
    case ENAMETOOLONG:
      return absl::InvalidArgumentError(message);
    case EMFILE:
    case ENFILE:
      return absl::UnavailableError(absl::StrCat("busy: ", message));
    default:
      return {absl::ErrnoToStatusCode(error), message};
  }
}

}  // namespace sumac
