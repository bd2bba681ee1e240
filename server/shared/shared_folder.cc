#include "server/shared/shared_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"
#include "core/storage/storage.h"
#include "proto/regions.h"

namespace sumac::server {
namespace {

// Time for a caller to take the lock on a file that it has just made.
constexpr time_t kGraceSeconds = 2;
constexpr size_t kMostListed = 100'000;

bool IsSwept(std::string_view name) {
  return absl::ConsumePrefix(&name, kSweptRegionPrefix) && name.size() == kSweptRegionDigits &&
         std::ranges::all_of(name, absl::ascii_isxdigit);
}

}  // namespace

SharedFolder::SharedFolder(Descriptor folder, std::string path)
    : folder_(std::move(folder)), path_(std::move(path)) {}

absl::StatusOr<std::unique_ptr<SharedFolder>> SharedFolder::At(const std::string& path) {
  const bool exists = mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST;
  Descriptor folder(exists ? open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1);
  std::error_code error(folder.valid() ? 0 : errno, std::generic_category());
  const std::string real = error ? "" : std::filesystem::canonical(path, error);
  if (error || !IsUtf8(real)) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(path), ": ", error ? error.message() : "its path is not UTF-8",
                     "; name a folder in memory, such as /dev/shm/sumac"));
  }
  return std::unique_ptr<SharedFolder>(new SharedFolder(std::move(folder), real));
}

bool SharedFolder::IsCurrent(const Region& region) const {
  struct stat info{};
  return fstatat(folder_.get(), region.name().c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
         region.Matches(info);
}

bool SharedFolder::Has(const std::string& name) const {
  struct stat info{};
  return fstatat(folder_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0;
}

absl::StatusOr<std::shared_ptr<const Region>> SharedFolder::Open(const std::string& name,
                                                                 bool writable) {
  if (name.empty() || name.size() > NAME_MAX || name.find('\0') != name.npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("region is ", Quoted(name), "; give the name of a file in ", path_));
  }
  if (name.find('/') != name.npos) {
    return absl::PermissionDeniedError(absl::StrCat(
        "region ", Quoted(name), " is a path; give only the name of a file in ", path_));
  }
  // Unmapping takes long, so these are destroyed after the lock is released.
  Regions dropped;
  const std::lock_guard lock(mutex_);
  if (const auto old = std::ranges::find(kept_, name, &Region::name); old != kept_.end()) {
    const bool serves = IsCurrent(**old) && ((*old)->writable() || !writable);
    Regions& to = serves ? kept_ : dropped;
    to.splice(to.begin(), kept_, old);
    if (serves) return kept_.front();
  }
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const Region> region,
                        Region::Open(folder_, name, writable));
  kept_.push_front(region);
  auto end = kept_.begin();
  for (int64_t count = 0, bytes = 0; end != kept_.end(); ++end) {
    bytes += (*end)->size();
    if (std::cmp_greater(++count, kMostKept) || bytes > Region::kMostBytes) break;
  }
  dropped.splice(dropped.end(), kept_, end, kept_.end());
  return region;
}

void SharedFolder::DeleteIfAbandoned(const std::string& name) const {
  const Descriptor file(
      openat(folder_.get(), name.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW));
  struct stat info{};
  if (!file.valid() || fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode) ||
      std::time(nullptr) - info.st_ctime < kGraceSeconds ||
      flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    return;
  }
  // In a sticky folder, another user's file can only be emptied.
  if (unlinkat(folder_.get(), name.c_str(), 0) != 0 && info.st_nlink == 1 && info.st_size > 0) {
    std::ignore = ftruncate(file.get(), 0);
  }
}

void SharedFolder::Sweep() {
  Descriptor listed(openat(folder_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (const FolderEntry& entry :
       ListFolder(std::move(listed), path_, kMostListed).value_or(std::vector<FolderEntry>())) {
    if (entry.kind == FolderEntry::kFile && IsSwept(entry.name)) DeleteIfAbandoned(entry.name);
  }
  std::unique_lock lock(mutex_);
  Regions stale = kept_;
  lock.unlock();
  std::erase_if(stale, [this](const auto& region) { return IsCurrent(*region); });
  lock.lock();
  for (const auto& region : stale) kept_.remove(region);
  lock.unlock();
}

}  // namespace sumac::server
