// A folder whose files a server may read, and out of which no path leads.

#ifndef SUMAC_CORE_STORAGE_DATA_ROOT_H_
#define SUMAC_CORE_STORAGE_DATA_ROOT_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/allowed_paths.h"
#include "core/storage/storage.h"

namespace sumac {

// Links are followed while they stay under the root, and nothing outside it is looked at, however
// links change meanwhile. A path that leads out is PermissionDenied.
class DataRoot final : public Storage {
 public:
  // Fails, naming the cause, unless `path` is a folder.
  static absl::StatusOr<std::shared_ptr<const DataRoot>> At(const std::string& path);

  // The same folder, in which nothing but `allowed` and the way to it is looked at.
  std::shared_ptr<const DataRoot> Within(AllowedPaths allowed) const;

  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                size_t most) const override;

 private:
  absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path,
                                                   Head head) const override;

  DataRoot(Descriptor folder, std::filesystem::path given, std::filesystem::path real);

  std::shared_ptr<const Descriptor> folder_;
  // The root's absolute path, as it was given and with its links resolved.
  std::filesystem::path given_;
  std::filesystem::path real_;
  std::optional<AllowedPaths> allowed_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_DATA_ROOT_H_
