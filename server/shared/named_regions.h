// The names that Triton's clients register for parts of regions.

#ifndef SUMAC_SERVER_SHARED_NAMED_REGIONS_H_
#define SUMAC_SERVER_SHARED_NAMED_REGIONS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/shared/shared_folder.h"

namespace sumac::server {

struct NamedRegion {
  // A POSIX name: that of the region, perhaps after slashes.
  std::string key;
  int64_t offset = 0;
  int64_t size = 0;

  std::string region() const;
};

// Thread-safe. It holds no region open, so that each call finds its file as it then is.
class NamedRegions {
 public:
  static constexpr size_t kMostNames = 4096;
  static constexpr size_t kMostNameBytes = 255;

  // Fails with AlreadyExists, ResourceExhausted, or as opening those bytes of `folder` does.
  absl::Status Register(SharedFolder& folder, const std::string& name, const NamedRegion& named);
  // An empty name means all. One that is not registered is no fault.
  void Unregister(const std::string& name);

  // Fails with NotFound.
  absl::StatusOr<NamedRegion> Find(const std::string& name) const;
  std::map<std::string, NamedRegion> All() const;

  // Forgets the names whose files are gone.
  void Sweep(const SharedFolder& folder);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, NamedRegion> names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_NAMED_REGIONS_H_
