// All that a server may read: its data root, and its mounts.

#ifndef SUMAC_CORE_STORAGE_MOUNTS_H_
#define SUMAC_CORE_STORAGE_MOUNTS_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/http_client.h"
#include "core/storage/storage.h"

namespace sumac {

// Thread-safe, once it is const.
class Mounts {
 public:
  // Both fail with InvalidArgument. `mount` is NAME=URL or NAME=FOLDER.
  absl::Status SetDataRoot(const std::string& folder);
  absl::Status Add(std::string_view mount);

  struct Location {
    std::shared_ptr<const Storage> storage;
    std::string path;
  };
  // "NAME:PATH" is under that mount, and any other path under the data root. Fails with
  // FailedPrecondition if that is needed and there is none.
  absl::StatusOr<Location> Find(std::string_view path) const;

  // Sorted.
  std::vector<std::string> names() const;
  // Of the mounts that are remote.
  const std::vector<std::pair<std::string, const Traffic*>>& traffic() const { return traffic_; }

 private:
  std::shared_ptr<const Storage> data_root_;
  std::map<std::string, std::shared_ptr<const Storage>, std::less<>> mounts_;
  std::vector<std::pair<std::string, const Traffic*>> traffic_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_MOUNTS_H_
