#include "server/shared/shared_memory.h"

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/storage/storage.h"
#include "proto/regions.h"

namespace sumac::server {

absl::Status SharedMemory::Open(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<SharedFolder> folder, SharedFolder::At(path));
  path_ = folder->path();
  const std::lock_guard lock(mutex_);
  spaces_[""].folder = std::move(folder);
  return absl::OkStatus();
}

absl::StatusOr<SharedSpace*> SharedMemory::Of(const std::string& space) {
  if (path_.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        kUnreachableRegion, ": the server has none; start it with --shared-memory, or send data"));
  }
  const std::lock_guard lock(mutex_);
  if (const auto found = spaces_.find(space); found != spaces_.end()) return &found->second;
  absl::StatusOr<std::unique_ptr<SharedFolder>> folder = SharedFolder::At(JoinPath(path_, space));
  // A link would give this space another's regions.
  if (!folder.ok() || (*folder)->path() != JoinPath(path_, space)) {
    return absl::FailedPreconditionError(
        absl::StrCat(kUnreachableRegion, ": ",
                     folder.ok() ? "the space's folder is a link" : folder.status().message()));
  }
  spaces_[space].folder = *std::move(folder);
  return &spaces_[space];
}

void SharedMemory::Sweep() {
  std::vector<SharedSpace*> spaces;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [name, space] : spaces_) spaces.push_back(&space);
  }
  for (SharedSpace* const space : spaces) {
    space->folder->Sweep();
    space->names.Sweep(*space->folder);
  }
}

}  // namespace sumac::server
