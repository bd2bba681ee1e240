#include "server/access/grant.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/storage/confined.h"
#include "server/telemetry/log.h"

namespace sumac::server {

absl::Status Grant::CheckMayCall(Audience audience) const {
  if (audience == Audience::kContributorsToo || !caller_->contribute_only) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("the caller ", caller_->name, " may only add sent tensors to accumulators"));
}

absl::StatusOr<std::shared_ptr<Stored>> Grant::Begin(const std::string& name, StoredSize size,
                                                     bool overwrite) const {
  ABSL_RETURN_IF_ERROR(CheckMayCall(Audience::kMembers));
  return runtime_.store.Begin(caller_, name, size, overwrite);
}

absl::Status Grant::Publish(const std::shared_ptr<Stored>& entry, Clock::duration ttl,
                            bool overwrite) const {
  ABSL_RETURN_IF_ERROR(runtime_.store.Publish(entry, ttl, overwrite));
  if (caller_->name.empty()) return absl::OkStatus();
  LogLine(Level::kInfo, "put")
      .With("caller", caller_->name)
      .With("space", caller_->space)
      .With("name", entry->name)
      .With("kind", entry->kind() == Stored::kTensor ? "tensor" : "accumulator");
  return absl::OkStatus();
}

absl::Status Grant::Delete(std::string_view name, std::string_view version) const {
  ABSL_RETURN_IF_ERROR(CheckMayCall(Audience::kMembers));
  ABSL_RETURN_IF_ERROR(runtime_.store.Delete(caller_->space, name, version));
  if (caller_->name.empty()) return absl::OkStatus();
  LogLine(Level::kInfo, "deleted")
      .With("caller", caller_->name)
      .With("space", caller_->space)
      .With("name", name);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Stored>> Grant::FindTensor(std::string_view name,
                                                                std::string_view version) const {
  ABSL_RETURN_IF_ERROR(CheckMayCall(Audience::kMembers));
  ABSL_ASSIGN_OR_RETURN(auto found, runtime_.store.Find(caller_->space, name, version));
  if (found->kind() == Stored::kTensor) return found;
  return absl::NotFoundError(absl::StrCat("no stored tensor has the name '", name,
                                          "', which is an accumulator's; ask for its result"));
}

absl::StatusOr<std::shared_ptr<const Stored>> Grant::FindAccumulator(
    std::string_view name, std::string_view version) const {
  auto found = runtime_.store.Find(caller_->space, name, version);
  if (found.ok() && (*found)->kind() == Stored::kAccumulator) return found;
  return absl::NotFoundError(absl::StrCat(
      "no accumulator has the name '", name, version.empty() ? "" : "' and the version '", version,
      "'; it may have expired, have been replaced or lost in a restart, or be on another replica"));
}

absl::StatusOr<std::vector<std::shared_ptr<const Stored>>> Grant::List(Stored::Kind kind,
                                                                       std::string_view after,
                                                                       size_t count) const {
  ABSL_RETURN_IF_ERROR(CheckMayCall(Audience::kMembers));
  return runtime_.store.List(caller_->space, kind, after, count);
}

AllowedPaths Grant::AllowedIn(const Storage& storage) const {
  AllowedPaths allowed;
  for (const std::string& path : caller_->paths.value_or(std::vector<std::string>())) {
    const absl::StatusOr<Mounts::Location> top = runtime_.mounts.Find(path);
    if (top.ok() && top->storage.get() == &storage) allowed.Add(top->path);
  }
  return allowed;
}

absl::StatusOr<Mounts::Location> Grant::FindFile(std::string_view path) const {
  ABSL_RETURN_IF_ERROR(CheckMayCall(Audience::kMembers));
  absl::StatusOr<Mounts::Location> location = runtime_.mounts.Find(path);
  if (!caller_->paths) return location;
  AllowedPaths allowed = location.ok() ? AllowedIn(*location->storage) : AllowedPaths();
  if (allowed.empty()) return AllowedPaths::Refusal(path);
  location->storage = Confine(location->storage, std::move(allowed));
  return location;
}

std::vector<std::string> Grant::MountNames() const {
  std::vector<std::string> names = runtime_.mounts.names();
  names.emplace_back();
  std::erase_if(names, [this](const std::string& name) {
    return !FindFile(name.empty() ? "." : name + ":").ok();
  });
  return names;
}

absl::StatusOr<SharedSpace*> Grant::SharedMemory() const {
  ABSL_RETURN_IF_ERROR(CheckMayCall(Audience::kMembers));
  return runtime_.shared_memory.Of(caller_->space);
}

}  // namespace sumac::server
