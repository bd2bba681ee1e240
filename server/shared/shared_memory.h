// All of a server's shared memory: the folder of --shared-memory, or a subfolder for each space.

#ifndef SUMAC_SERVER_SHARED_SHARED_MEMORY_H_
#define SUMAC_SERVER_SHARED_SHARED_MEMORY_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/shared/named_regions.h"
#include "server/shared/shared_folder.h"

namespace sumac::server {

struct SharedSpace {
  std::unique_ptr<SharedFolder> folder;
  NamedRegions names;
};

// Thread-safe, once it has been opened.
class SharedMemory {
 public:
  // Fails as SharedFolder::At does. Without this call there is none.
  absl::Status Open(const std::string& path);
  // Absolute; empty if there is none.
  const std::string& path() const { return path_; }

  // The empty name is for the folder itself. The result lives as long as this. Fails with
  // FailedPrecondition if there is no shared memory.
  absl::StatusOr<SharedSpace*> Of(const std::string& space);

  // Frees what callers have left behind.
  void Sweep();

 private:
  std::string path_;
  std::mutex mutex_;
  std::map<std::string, SharedSpace> spaces_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_SHARED_MEMORY_H_
