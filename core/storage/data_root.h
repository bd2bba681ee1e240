// The one folder whose files a server may read.

#ifndef SUMAC_CORE_STORAGE_DATA_ROOT_H_
#define SUMAC_CORE_STORAGE_DATA_ROOT_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/storage/file.h"

namespace sumac {

// Movable and thread-safe.
class DataRoot {
 public:
  // Fails, naming the cause, unless `path` is a folder.
  static absl::StatusOr<DataRoot> Open(const std::string& path);

  // Opens the regular file at `path`, relative to the root. Links are followed while they stay
  // under the root, and nothing outside it is looked at, however links change meanwhile. Fails with
  // PermissionDenied for a path that leads out, and otherwise as File::Open does.
  absl::StatusOr<std::shared_ptr<const File>> OpenFile(const std::string& path) const;
  // The same for a folder, so that it can be listed.
  absl::StatusOr<Descriptor> OpenFolder(const std::string& path) const;

 private:
  DataRoot(Descriptor folder, std::filesystem::path given, std::filesystem::path real);

  Descriptor folder_;
  // The root's absolute path, as it was given and with its links resolved.
  std::filesystem::path given_;
  std::filesystem::path real_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_DATA_ROOT_H_
