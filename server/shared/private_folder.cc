#include "server/shared/private_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/storage/messages.h"

namespace sumac::server {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPattern = "sumac-private-XXXXXX";
constexpr std::string_view kPrefix = kPattern.substr(0, kPattern.find('X'));
// Time for a server to take the lock on a folder that it has just made.
constexpr time_t kFolderGraceSeconds = 2;

Descriptor OpenFolder(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool IsAbandoned(const fs::path& path) {
  const std::string name = path.filename();
  if (!name.starts_with(kPrefix) || name.size() != kPattern.size()) return false;
  const Descriptor folder = OpenFolder(path);
  struct stat info{};
  return folder.valid() && fstat(folder.get(), &info) == 0 && info.st_uid == geteuid() &&
         std::time(nullptr) - info.st_ctime >= kFolderGraceSeconds &&
         flock(folder.get(), LOCK_EX | LOCK_NB) == 0;
}

}  // namespace

PrivateFolder::PrivateFolder(std::string path, Descriptor lock)
    : path_(std::move(path)), lock_(std::move(lock)) {}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

absl::StatusOr<std::unique_ptr<PrivateFolder>> PrivateFolder::In(const std::string& parent) {
  std::error_code ignored;
  for (fs::directory_iterator entry(parent, ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    if (IsAbandoned(entry->path())) fs::remove_all(entry->path(), ignored);
  }
  std::string path = fs::absolute(parent, ignored) / kPattern;
  Descriptor lock = mkdtemp(path.data()) == nullptr ? Descriptor(-1) : OpenFolder(path);
  if (!lock.valid() || flock(lock.get(), LOCK_SH) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("--private: ", Quoted(parent), ": ", std::generic_category().message(errno),
                     "; name a folder that can be written, such as /dev/shm"));
  }
  return std::unique_ptr<PrivateFolder>(new PrivateFolder(std::move(path), std::move(lock)));
}

}  // namespace sumac::server
