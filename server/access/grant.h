// The one way from a call to what callers keep on the server: stored tensors, accumulators, files
// and shared memory. It shows each caller only their own, so a handler has nothing to check.

#ifndef SUMAC_SERVER_ACCESS_GRANT_H_
#define SUMAC_SERVER_ACCESS_GRANT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/allowed_paths.h"
#include "server/access/caller.h"
#include "server/runtime.h"

namespace sumac::server {

// Which callers an RPC is for.
enum class Audience : uint8_t { kMembers, kContributorsToo };

// Thread-safe. What the caller may not do is PermissionDenied. Otherwise each method is as that of
// the store, the mounts or the shared memory.
class Grant {
 public:
  Grant(Runtime& runtime, std::shared_ptr<const Caller> caller)
      : runtime_(runtime), caller_(std::move(caller)) {}

  const Caller& caller() const { return *caller_; }
  absl::Status CheckMayCall(Audience audience) const;

  absl::StatusOr<std::shared_ptr<Stored>> Begin(const std::string& name, StoredSize size,
                                                bool overwrite) const;
  absl::Status Publish(const std::shared_ptr<Stored>& entry, Clock::duration ttl,
                       bool overwrite) const;
  absl::Status Delete(std::string_view name, std::string_view version) const;
  absl::StatusOr<std::shared_ptr<const Stored>> FindTensor(std::string_view name,
                                                           std::string_view version) const;
  absl::StatusOr<std::shared_ptr<const Stored>> FindAccumulator(std::string_view name,
                                                                std::string_view version) const;
  absl::StatusOr<std::vector<std::shared_ptr<const Stored>>> List(Stored::Kind kind,
                                                                  std::string_view after,
                                                                  size_t count) const;

  absl::StatusOr<Mounts::Location> FindFile(std::string_view path) const;
  // Of those in which the caller may read anything. The empty name is the data root's.
  std::vector<std::string> MountNames() const;

  absl::StatusOr<SharedSpace*> SharedMemory() const;

 private:
  AllowedPaths AllowedIn(const Storage& storage) const;

  Runtime& runtime_;
  std::shared_ptr<const Caller> caller_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ACCESS_GRANT_H_
