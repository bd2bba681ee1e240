#include "core/formats/directory.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/formats/directory_cache.h"
#include "core/formats/hdf5/hdf5_file.h"
#include "core/formats/netcdf3.h"
#include "core/formats/npy.h"
#include "core/formats/npz.h"
#include "core/formats/safetensors.h"
#include "core/formats/zarr/zarr_file.h"

namespace sumac {
namespace {

// The size of most directories is not known before they are read, and may be the file's. HDF5 may
// have to wait for another thread.
bool IsQuick(const File& file, Format format) {
  if (format == Format::kHdf5) return false;
  if (format == Format::kNpy || file.size() <= kQuickBytes) return true;
  return format == Format::kSafetensors &&
         LittleEndian(ReadString(file, 0, 8).value_or("")) <= kQuickBytes;
}

absl::StatusOr<Directory> Parse(const std::shared_ptr<const File>& file, Format format) {
  Directory directory = {format};
  if (format == Format::kShardIndex) {
    ABSL_ASSIGN_OR_RETURN(directory.index, ReadShardIndex(*file));
  } else if (format == Format::kZip) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<ZipArchive> archive, ZipArchive::Open(file));
    if (std::optional<std::string> top = ZippedZarr::FindTop(*archive)) {
      directory.zarr = std::make_shared<ZippedZarr>(std::move(archive), *std::move(top));
    } else {
      ABSL_ASSIGN_OR_RETURN(directory.table, OpenNpz(std::move(archive)));
    }
  } else {
    const auto open = format == Format::kNpy       ? OpenNpy
                      : format == Format::kNetcdf3 ? OpenNetcdf3
                      : format == Format::kHdf5    ? OpenHdf5
                                                   : OpenSafetensors;
    ABSL_ASSIGN_OR_RETURN(directory.table, open(file));
  }
  return directory;
}

}  // namespace

absl::StatusOr<Directory> ReadDirectory(const OpenOptions& options, const std::string& path) {
  DirectoryCache* const cache = options.cache;
  ABSL_ASSIGN_OR_RETURN(const auto file, options.storage->OpenFile(path));
  if (std::optional<Directory> known = cache == nullptr ? std::nullopt : cache->Find(*file)) {
    return *std::move(known);
  }
  ABSL_ASSIGN_OR_RETURN(const Format format, DetectFormat(*file));
  if (options.hurry != nullptr) {
    ABSL_RETURN_IF_ERROR(options.hurry->Allow(IsQuick(*file, format)));
  }
  ABSL_ASSIGN_OR_RETURN(Directory directory, Parse(file, format));
  if (cache != nullptr) cache->Add(*file, directory);
  return directory;
}

absl::StatusOr<std::unique_ptr<TensorFile>> FileOf(const Directory& directory,
                                                   const OpenOptions& options) {
  if (directory.table != nullptr) return FileOf(directory.table);
  if (directory.index != nullptr) return FileOf(directory.index, options);
  return OpenZarr({.storage = directory.zarr, .hurry = options.hurry}, directory.zarr->path());
}

}  // namespace sumac
