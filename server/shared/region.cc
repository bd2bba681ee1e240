#include "server/shared/region.h"

#include <fcntl.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/storage/messages.h"
#include "proto/regions.h"

namespace sumac::server {
namespace {

absl::Status OpenError(int error, std::string_view name) {
  const bool busy = error == EMFILE || error == ENFILE;
  return {busy ? absl::StatusCode::kUnavailable : absl::ErrnoToStatusCode(error),
          absl::StrCat(busy ? "busy: " : "", kUnreachableRegion, ": region ", Quoted(name), ": ",
                       std::generic_category().message(error))};
}

absl::Status CheckKind(const struct stat& info, std::string_view name) {
  // A second name might lie outside the folder.
  if (!S_ISREG(info.st_mode) || info.st_nlink > 1) {
    return absl::PermissionDeniedError(absl::StrCat(
        "region ", Quoted(name), " is a link, or is no regular file; make a file of its own"));
  }
  if (info.st_size <= Region::kMostBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("region ", Quoted(name), " has ", info.st_size,
                                                   " bytes; the most is ", Region::kMostBytes));
}

}  // namespace

Region::Region(Descriptor file, std::string name, const struct stat& info, bool writable,
               std::shared_ptr<const Mapping> mapping)
    : file_(std::move(file)),
      name_(std::move(name)),
      info_(info),
      writable_(writable),
      mapping_(std::move(mapping)) {}

absl::StatusOr<std::shared_ptr<const Region>> Region::Open(const Descriptor& folder,
                                                           const std::string& name, bool writable) {
  // Looks first, because merely opening a pipe or a device has effects.
  struct stat info{};
  if (fstatat(folder.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) {
    return OpenError(errno, name);
  }
  ABSL_RETURN_IF_ERROR(CheckKind(info, name));
  Descriptor file(
      openat(folder.get(), name.c_str(),
             (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW));
  if (!file.valid() || fstat(file.get(), &info) != 0) return OpenError(errno, name);
  ABSL_RETURN_IF_ERROR(CheckKind(info, name));
  std::shared_ptr<const Mapping> mapping;
  if (info.st_size > 0) {
    mapping = Mapping::Create(file.get(), info.st_size, writable);
    if (mapping == nullptr) {
      return absl::UnavailableError(absl::StrCat("busy: ", kUnreachableRegion, ": region ",
                                                 Quoted(name), " cannot be mapped now"));
    }
  }
  return std::shared_ptr<const Region>(
      new Region(std::move(file), name, info, writable, std::move(mapping)));
}

bool Region::Matches(const struct stat& info) const {
  return info.st_dev == info_.st_dev && info.st_ino == info_.st_ino && info.st_size == size() &&
         info.st_nlink == 1 && !lost();
}

absl::Status Region::CheckRange(std::string_view field, int64_t offset, int64_t size) const {
  if (offset >= 0 && size >= 0 && offset <= info_.st_size - size) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(field, " takes ", size, " bytes from offset ",
                                                 offset, ", but region ", Quoted(name_), " has ",
                                                 info_.st_size));
}

absl::Status Region::CheckIntact(int64_t end) const {
  // A cut within the last page raises no signal, and leaves zeros.
  struct stat info{};
  if (fstat(file_.get(), &info) != 0) return OpenError(errno, name_);
  if (info.st_nlink > 0 && info.st_size >= end && !lost()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "region ", Quoted(name_), info.st_nlink == 0 ? " was deleted" : " shrank, or had no pages,",
      " during the call; allocate it first, and leave it until the call has ended"));
}

bool Region::Allocate(int64_t offset, int64_t size) const {
  constexpr int64_t kBlockBytes = 512;
  struct stat info{};
  if (size == 0 || (fstat(file_.get(), &info) == 0 && info.st_blocks * kBlockBytes >= info.st_size))
    return true;
  // It never makes the file longer, in case that has just been cut.
  return fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, offset, size) == 0 || errno == EOPNOTSUPP;
}

}  // namespace sumac::server
