// HDF5, and netCDF-4, which is HDF5 with conventions for dimensions.

#ifndef SUMAC_CORE_FORMATS_HDF5_HDF5_FILE_H_
#define SUMAC_CORE_FORMATS_HDF5_HDF5_FILE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/formats/tensor_table.h"
#include "core/storage/file.h"

namespace sumac {

// It may wait for other threads that read such files.
absl::StatusOr<std::shared_ptr<TensorTable>> OpenHdf5(const std::shared_ptr<const File>& file);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_HDF5_HDF5_FILE_H_
