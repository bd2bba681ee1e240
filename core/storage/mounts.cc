#include "core/storage/mounts.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/storage/data_root.h"
#include "core/storage/messages.h"
#include "core/storage/remote_storage.h"

namespace sumac {

absl::Status Mounts::SetDataRoot(const std::string& folder) {
  ABSL_ASSIGN_OR_RETURN(data_root_, DataRoot::At(folder));
  return absl::OkStatus();
}

// No message repeats a URL, which may hold a password.
absl::Status Mounts::Add(std::string_view mount) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(mount, absl::MaxSplits('=', 1));
  const auto& [name, place] = parts;
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (name.empty() || place.empty() || !std::ranges::all_of(name, in_name)) {
    return absl::InvalidArgumentError(
        "a mount is NAME=URL or NAME=FOLDER, with a name of letters, digits, '-' and '_'");
  }
  if (mounts_.contains(name))
    return absl::InvalidArgumentError(absl::StrCat(name, " is mounted twice"));
  if (!absl::StrContains(place, "://")) {
    ABSL_ASSIGN_OR_RETURN(mounts_[name], DataRoot::At(place), _.SetPrepend() << name << ": ");
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const auto remote, RemoteStorage::At(name, place),
                        _.SetPrepend() << name << ": ");
  mounts_[name] = remote;
  traffic_.emplace_back(name, &remote->traffic());
  return absl::OkStatus();
}

absl::StatusOr<Mounts::Location> Mounts::Find(std::string_view path) const {
  if (const size_t colon = path.find(':'); colon != path.npos) {
    if (const auto mount = mounts_.find(path.substr(0, colon)); mount != mounts_.end()) {
      std::string_view rest = path.substr(colon + 1);
      rest.remove_prefix(std::min(rest.find_first_not_of('/'), rest.size()));
      return Location{mount->second, std::string(rest.empty() ? "." : rest)};
    }
  }
  if (data_root_ != nullptr) return Location{data_root_, std::string(path)};
  return absl::FailedPreconditionError(
      absl::StrCat("the file '", path,
                   "' was asked for, but the server has no data root; start it with --data-root, ",
                   mounts_.empty() ? "or send the tensor"
                                   : "or begin the path with a mount's name and a colon: ",
                   absl::StrJoin(names(), ", ")));
}

std::vector<std::string> Mounts::names() const {
  std::vector<std::string> names;
  names.reserve(mounts_.size());
  for (const auto& [name, storage] : mounts_) names.push_back(name);
  return names;
}

}  // namespace sumac
