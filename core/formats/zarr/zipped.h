// A Zarr store in a zip archive.

#ifndef SUMAC_CORE_FORMATS_ZARR_ZIPPED_H_
#define SUMAC_CORE_FORMATS_ZARR_ZIPPED_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/formats/tensor_names.h"
#include "core/formats/zip_archive.h"
#include "core/storage/storage.h"

namespace sumac {

// The store is the folder that has the archive's own path.
class ZippedZarr final : public Storage {
 public:
  // What the names of the store's members begin with: nothing, or the one folder that was zipped.
  // Absent if the archive holds no store.
  static std::optional<std::string> FindTop(ZipArchive& archive);

  ZippedZarr(std::unique_ptr<ZipArchive> archive, std::string top);

  const std::string& path() const { return archive_->file()->path(); }
  int64_t memory_bytes() const { return archive_->memory_bytes() + names_.memory_bytes(); }

  absl::StatusOr<int64_t> ReadAll(const std::string& path,
                                  std::span<std::byte> room) const override;
  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                size_t most) const override;
  bool remote() const override { return archive_->file()->remote(); }

 private:
  absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path,
                                                   Head head) const override;
  std::string NameOf(const std::string& path) const;
  absl::StatusOr<ZipMember> Locate(const std::string& path) const;

  std::unique_ptr<ZipArchive> archive_;
  std::string top_;
  TensorNames names_;
  // The folders that are arrays or groups, sorted. List gives only these.
  std::vector<std::string> nodes_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_ZARR_ZIPPED_H_
