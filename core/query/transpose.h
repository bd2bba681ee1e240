// Turns Fortran order into row-major order.

#ifndef SUMAC_CORE_QUERY_TRANSPOSE_H_
#define SUMAC_CORE_QUERY_TRANSPOSE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/tensor/slice.h"
#include "core/tensor/tensor.h"

namespace sumac {

// Whether reversing the axes of `shape` moves any element.
bool OrderMatters(const Shape& shape);

// NumPy's `tensor.T`, copied.
absl::Status Transpose(Tensor& tensor);

// The same on demand, as a sequential source that holds one band of the result at a time. Each band
// is one pass over `tensor` in rising order, so a sequential `tensor` must be able to start over.
TensorView TransposedView(TensorView tensor);

// The most that such a view allocates.
int64_t TransposedViewMemory(const TensorSpec& spec);

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_TRANSPOSE_H_
