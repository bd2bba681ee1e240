// The classic netCDF format, with offsets of 32 or 64 bits, and with counts of 64 bits (CDF-5).

#ifndef SUMAC_CORE_FORMATS_NETCDF3_H_
#define SUMAC_CORE_FORMATS_NETCDF3_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/formats/tensor_table.h"
#include "core/storage/file.h"

namespace sumac {

absl::StatusOr<std::shared_ptr<TensorTable>> OpenNetcdf3(const std::shared_ptr<const File>& file);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_NETCDF3_H_
