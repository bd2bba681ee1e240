// NumPy's .npz format: a zip archive of .npy files.

#ifndef SUMAC_CORE_FORMATS_NPZ_H_
#define SUMAC_CORE_FORMATS_NPZ_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/formats/tensor_table.h"
#include "core/formats/zip_archive.h"

namespace sumac {

// Reads the archive's directory. A member is looked at only when it is asked for.
absl::StatusOr<std::shared_ptr<TensorTable>> OpenNpz(std::unique_ptr<ZipArchive> archive);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_NPZ_H_
