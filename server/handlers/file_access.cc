#include "server/handlers/file_access.h"

#include <algorithm>
#include <atomic>

#include "absl/status/status_macros.h"
#include "server/telemetry/log.h"

namespace sumac::server {
namespace {

constexpr size_t kRemoteFilesAtOnce = 16;
constexpr size_t kMostWarnings = 9;

JoinOptions JoinOptionsOf(const v1::FileTensor& named) {
  return {named.axis(), named.stack(), named.raw()};
}

void AddWarnings(std::span<const std::string> more, std::vector<std::string>& warnings) {
  for (const std::string& warning : more) {
    if (warnings.size() < kMostWarnings) warnings.push_back(Printable(warning));
  }
}

}  // namespace

bool FileAccess::IsRemote(const v1::FileTensor& files) const {
  const Mounts& mounts = call_.runtime().mounts;
  const auto remote = [&](const std::string& path) {
    const absl::StatusOr<Mounts::Location> location = mounts.Find(path);
    return location.ok() && location->storage->remote();
  };
  return !mounts.traffic().empty() &&
         (remote(files.path()) || std::ranges::any_of(files.more_paths(), remote));
}

absl::StatusOr<std::unique_ptr<TensorFile>> FileAccess::OpenAnew(const std::string& path,
                                                                 const std::string& wanted) {
  Runtime& runtime = call_.runtime();
  ABSL_ASSIGN_OR_RETURN(const Mounts::Location location, call_.grant().FindFile(path));
  return TensorFile::Open(
      {location.storage, &runtime.directories, remote_ ? nullptr : &hurry_, wanted}, location.path);
}

absl::StatusOr<TensorFile*> FileAccess::Open(const std::string& path, const std::string& wanted) {
  if (file_ != nullptr && path == path_) return file_.get();
  Close();
  ABSL_ASSIGN_OR_RETURN(file_, OpenAnew(path, wanted));
  path_ = path;
  return file_.get();
}

absl::StatusOr<Joined> FileAccess::Find(const v1::FileTensor& named,
                                        std::vector<std::string>& warnings, bool in_place) {
  if (!named.more_paths().empty()) return FindSeveral(named, warnings);
  ABSL_ASSIGN_OR_RETURN(TensorFile* const file, Open(named.path(), named.name()));
  ABSL_ASSIGN_OR_RETURN(const FileTensor tensor, file->Find(named.name()));
  AddWarnings(file->warnings(), warnings);
  return JoinTensors({&tensor, 1}, {&named.path(), 1}, named.name(), JoinOptionsOf(named),
                     in_place);
}

absl::StatusOr<Joined> FileAccess::FindSeveral(const v1::FileTensor& named,
                                               std::vector<std::string>& warnings) {
  Close();
  std::vector<std::string> paths = {named.path()};
  paths.insert(paths.end(), named.more_paths().begin(), named.more_paths().end());
  std::vector<FileTensor> tensors(paths.size());
  std::vector<std::vector<std::string>> own_warnings(paths.size());
  const auto find = [&](size_t i) -> absl::Status {
    ABSL_RETURN_IF_ERROR(StopScope::Check());
    if (!remote_) {
      ABSL_RETURN_IF_ERROR(hurry_.Allow(/*quick=*/true));
    }
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<TensorFile> file, OpenAnew(paths[i], named.name()));
    ABSL_ASSIGN_OR_RETURN(tensors[i], file->Find(named.name()));
    own_warnings[i] = file->warnings();
    if (auto& description = tensors[i].description; i > 0 && description != nullptr) {
      // Only the first file's attributes are shown, and those of thousands would fill the memory.
      auto brief = std::make_shared<Description>();
      brief->dimensions = description->dimensions;
      brief->decoding = description->decoding;
      description = std::move(brief);
    }
    return absl::OkStatus();
  };
  std::vector<absl::Status> outcomes(paths.size());
  std::atomic<bool> failed = false;
  ForEachAtOnce(paths.size(), remote_ ? kRemoteFilesAtOnce : 1, [&](size_t i) {
    if (!failed && !(outcomes[i] = find(i)).ok()) failed = true;
  });
  for (size_t i = 0; i < paths.size(); ++i) {
    ABSL_RETURN_IF_ERROR(outcomes[i]);
    AddWarnings(own_warnings[i], warnings);
  }
  return JoinTensors(tensors, paths, named.name(), JoinOptionsOf(named), /*in_place=*/false);
}

}  // namespace sumac::server
