// The kernel never follows a link or a ".." for us. A path is walked one name at a time from open
// folders, so no change made between a check and its use can lead outside.

#include "core/storage/data_root.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

// Linux's own limit.
constexpr int kMaxLinks = 40;

std::vector<std::string> Names(std::string_view path) {
  return absl::StrSplit(path, '/', absl::SkipEmpty());
}

// A place that a path has reached, and what is left of the path. The place may be above the root,
// as on the way of an absolute link, but from there only the way back down to the root is open.
class Walk {
 public:
  Walk(const Descriptor& root, std::string given, std::string_view real,
       const std::optional<AllowedPaths>& allowed)
      : root_(root), allowed_(allowed), given_(std::move(given)), ancestry_(Names(real)) {
    if (!given_.ends_with('/')) given_ += '/';
  }

  // Follows `path` to its last name, which is an entry of `folder()` and was no link just now.
  absl::StatusOr<std::string> Follow(const std::string& path) {
    if (path.empty()) {
      return absl::InvalidArgumentError("path is empty; name a file, relative to the data root");
    }
    if (path.find('\0') != std::string::npos) {
      return absl::InvalidArgumentError(absl::StrCat("path ", Quoted(path), " has a NUL byte"));
    }
    if (path.size() >= PATH_MAX) return FileError(ENAMETOOLONG, path);
    Prepend(path);
    std::string last_link;
    for (int links = 0; !pending_.empty();) {
      std::string name = std::move(pending_.back());
      pending_.pop_back();
      if (name == ".") continue;
      if (name == "..") {
        Ascend();
        continue;
      }
      if (above_ > 0) {
        if (name != ancestry_[ancestry_.size() - above_]) break;
        --above_;
        continue;
      }
      names_.push_back(name);
      if (allowed_ && !allowed_->Touch(names_)) return Refusal(path, last_link);
      std::array<char, PATH_MAX> target;
      const ssize_t length = readlinkat(folder().get(), name.c_str(), target.data(), target.size());
      if (length >= 0) {
        if (++links > kMaxLinks) return FileError(ELOOP, path);
        last_link = name;
        names_.pop_back();
        Prepend({target.data(), static_cast<size_t>(length)});
        continue;
      }
      if (pending_.empty() && allowed_ && !allowed_->Hold(names_)) return Refusal(path, last_link);
      if (pending_.empty()) return name;
      Descriptor next(
          openat(folder().get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
      if (!next.valid()) return FileError(errno, path);
      folders_.push_back(std::move(next));
    }
    if (allowed_ && (above_ > 0 || !allowed_->Hold(names_))) return Refusal(path, last_link);
    if (above_ == 0) return ".";
    return absl::PermissionDeniedError(
        absl::StrCat("path ", Quoted(path), " leads out of the data root",
                     last_link.empty()
                         ? "; name a file under it, relative to it"
                         : absl::StrCat(" through the link ", Quoted(last_link),
                                        "; choose a root that also holds what the link leads to")));
  }

  const Descriptor& folder() const { return folders_.empty() ? root_ : folders_.back(); }

 private:
  static absl::Status Refusal(const std::string& path, const std::string& link) {
    if (link.empty()) return AllowedPaths::Refusal(path);
    return AllowedPaths::Refusal(
        path, absl::StrCat("leads through the link ", Quoted(link), " to a place that is not"));
  }

  void Prepend(std::string_view path) {
    if (path.starts_with('/')) {
      folders_.clear();
      names_.clear();
      above_ = absl::ConsumePrefix(&path, given_) ? 0 : ancestry_.size();
    }
    const std::vector<std::string> names = Names(path);
    pending_.insert(pending_.end(), names.rbegin(), names.rend());
  }

  void Ascend() {
    if (folders_.empty()) {
      above_ = std::min(above_ + 1, ancestry_.size());
    } else {
      folders_.pop_back();
      names_.pop_back();
    }
  }

  const Descriptor& root_;
  const std::optional<AllowedPaths>& allowed_;
  std::string given_;
  // The names that lead from "/" to the root.
  std::vector<std::string> ancestry_;
  // How far above the root the place is; if not at all, the folders between the two.
  size_t above_ = 0;
  std::vector<Descriptor> folders_;
  // Of those folders, and of the entry that is being looked at.
  std::vector<std::string> names_;
  // The next name is last.
  std::vector<std::string> pending_;
};

}  // namespace

DataRoot::DataRoot(Descriptor folder, std::filesystem::path given, std::filesystem::path real)
    : folder_(std::make_shared<Descriptor>(std::move(folder))),
      given_(std::move(given)),
      real_(std::move(real)) {}

absl::StatusOr<std::shared_ptr<const DataRoot>> DataRoot::At(const std::string& path) {
  const auto refuse = [&](std::error_code error) {
    return absl::InvalidArgumentError(absl::StrCat("data root ", Quoted(path), ": ",
                                                   error.message(), "; name a folder that exists"));
  };
  std::error_code error;
  std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) return refuse(error);
  std::filesystem::path given = std::filesystem::absolute(path, error);
  if (error) return refuse(error);
  Descriptor folder(open(real.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return refuse({errno, std::generic_category()});
  return std::shared_ptr<const DataRoot>(
      new DataRoot(std::move(folder), std::move(given), std::move(real)));
}

std::shared_ptr<const DataRoot> DataRoot::Within(AllowedPaths allowed) const {
  auto part = std::make_shared<DataRoot>(*this);
  part->allowed_ = std::move(allowed);
  return part;
}

absl::StatusOr<std::shared_ptr<const File>> DataRoot::Open(const std::string& path,
                                                           Head /*head*/) const {
  Walk walk(*folder_, given_.native(), real_.native(), allowed_);
  ABSL_ASSIGN_OR_RETURN(const std::string name, walk.Follow(path));
  return File::OpenEntry(walk.folder(), name, path);
}

absl::StatusOr<std::vector<FolderEntry>> DataRoot::List(const std::string& path,
                                                        size_t most) const {
  Walk walk(*folder_, given_.native(), real_.native(), allowed_);
  ABSL_ASSIGN_OR_RETURN(const std::string name, walk.Follow(path));
  Descriptor folder(
      openat(walk.folder().get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder.valid()) return FileError(errno, path);
  return ListFolder(std::move(folder), path, most);
}

}  // namespace sumac
