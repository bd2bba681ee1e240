// The .safetensors format: a header of JSON, then the elements of each tensor.

#ifndef SUMAC_CORE_FORMATS_SAFETENSORS_H_
#define SUMAC_CORE_FORMATS_SAFETENSORS_H_

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/formats/tensor_table.h"
#include "core/storage/file.h"
#include "core/storage/output_file.h"

namespace sumac {

absl::StatusOr<std::shared_ptr<TensorTable>> OpenSafetensors(
    const std::shared_ptr<const File>& file);

struct SavedTensor {
  std::string name;
  const Tensor* tensor;
};

// Fails with InvalidArgument for a dtype that the format lacks.
absl::Status WriteSafetensors(std::span<const SavedTensor> tensors, OutputFile& file);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_SAFETENSORS_H_
