#include "server/shared/named_regions.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/storage/messages.h"

namespace sumac::server {

std::string NamedRegion::region() const {
  return key.substr(std::min(key.find_first_not_of('/'), key.size()));
}

absl::Status NamedRegions::Register(SharedFolder& folder, const std::string& name,
                                    const NamedRegion& named) {
  if (name.empty() || std::max(name.size(), named.key.size()) > kMostNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("name and key must each have from 1 to ", kMostNameBytes, " bytes"));
  }
  ABSL_ASSIGN_OR_RETURN(const auto region, folder.Open(named.region(), /*writable=*/false));
  ABSL_RETURN_IF_ERROR(region->CheckRange("byte_size", named.offset, named.size));
  const std::lock_guard lock(mutex_);
  if (names_.contains(name)) {
    return absl::AlreadyExistsError(
        absl::StrCat(Quoted(name), " is registered already; unregister it first"));
  }
  if (names_.size() == kMostNames) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMostNames, " regions are registered, which is the most; unregister some"));
  }
  names_.emplace(name, named);
  return absl::OkStatus();
}

void NamedRegions::Unregister(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (name.empty()) names_.clear();
  names_.erase(name);
}

absl::StatusOr<NamedRegion> NamedRegions::Find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = names_.find(name); found != names_.end()) return found->second;
  return absl::NotFoundError(absl::StrCat("no region is registered as ", Quoted(name),
                                          "; a name lasts only as long as its file"));
}

std::map<std::string, NamedRegion> NamedRegions::All() const {
  const std::lock_guard lock(mutex_);
  return names_;
}

void NamedRegions::Sweep(const SharedFolder& folder) {
  const std::lock_guard lock(mutex_);
  std::erase_if(names_, [&](const auto& entry) { return !folder.Has(entry.second.region()); });
}

}  // namespace sumac::server
