// A Zarr array, or the arrays in a group and the groups under it.

#ifndef SUMAC_CORE_FORMATS_ZARR_ZARR_FILE_H_
#define SUMAC_CORE_FORMATS_ZARR_ZARR_FILE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/formats/tensor_file.h"

namespace sumac {

// Fails with NotFound if the folder `path` is no Zarr array or group. An array's metadata is read
// anew each time that it is found. Consolidated metadata, which may be stale, only gives the names
// where the storage cannot list.
absl::StatusOr<std::unique_ptr<TensorFile>> OpenZarr(const OpenOptions& options,
                                                     const std::string& path);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_ZARR_ZARR_FILE_H_
