// The one folder whose files callers may name as shared memory.

#ifndef SUMAC_SERVER_SHARED_SHARED_FOLDER_H_
#define SUMAC_SERVER_SHARED_SHARED_FOLDER_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/shared/region.h"

namespace sumac::server {

// Thread-safe. It keeps the regions that were used last mapped, because mapping their pages anew
// takes longer than reducing them.
class SharedFolder {
 public:
  static constexpr size_t kMostKept = 256;

  // Makes the folder, for its owner alone, if it is missing. Fails with InvalidArgument.
  static absl::StatusOr<std::unique_ptr<SharedFolder>> At(const std::string& path);

  // Absolute.
  const std::string& path() const { return path_; }

  // Fails as Region::Open does, and with PermissionDenied for a name that is not just an entry's.
  absl::StatusOr<std::shared_ptr<const Region>> Open(const std::string& name, bool writable);
  bool Has(const std::string& name) const;

  // Lets go of the regions that have been deleted, and deletes those whose callers have died.
  void Sweep();

 private:
  using Regions = std::list<std::shared_ptr<const Region>>;

  SharedFolder(Descriptor folder, std::string path);

  bool IsCurrent(const Region& region) const;
  void DeleteIfAbandoned(const std::string& name) const;

  const Descriptor folder_;
  const std::string path_;
  std::mutex mutex_;
  // The one that was used last is first.
  Regions kept_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_SHARED_FOLDER_H_
