// Saves a tensor as a .npy file.

#ifndef SUMAC_CORE_FORMATS_NPY_WRITER_H_
#define SUMAC_CORE_FORMATS_NPY_WRITER_H_

#include "absl/status/status.h"
#include "core/storage/output_file.h"
#include "core/tensor/tensor.h"

namespace sumac {

// NumPy has no bfloat16 and no 8-bit floats, so those are widened to float32, which is exact. A
// quantized tensor is saved as its codes.
absl::Status WriteNpy(const Tensor& tensor, OutputFile& file);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_NPY_WRITER_H_
