// The .safetensors format: a header of JSON, then the elements of each tensor.

#ifndef SUMAC_CORE_FORMATS_SAFETENSORS_H_
#define SUMAC_CORE_FORMATS_SAFETENSORS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/formats/tensor_table.h"
#include "core/storage/file.h"

namespace sumac {

absl::StatusOr<std::shared_ptr<TensorTable>> OpenSafetensors(
    const std::shared_ptr<const File>& file);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_SAFETENSORS_H_
