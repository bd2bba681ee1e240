// What it takes, beside a state, to make an element of a result. Plain data, which a GPU can take.

#ifndef SUMAC_CORE_OPS_FINISHING_H_
#define SUMAC_CORE_OPS_FINISHING_H_

#include <cstdint>

#include "core/tensor/dtype.h"

namespace sumac {

// The steps from a state's own value to an op's, in this order. No state knows an op by name.
struct Ending {
  // By the number of elements.
  bool divide = false;
  // The square root.
  bool root = false;
  // The number of elements less the value.
  bool complement = false;

  bool operator==(const Ending&) const = default;
};

struct Finishing {
  Ending ending;
  DType input_dtype = DType::kFloat32;
  DType dtype = DType::kFloat32;
  // Input elements behind each output, NaNs among them.
  int64_t reduced = 0;
  double ddof = 0;
  // The input's quantization.
  bool quantized = false;
  int32_t zero_point = 0;
  double scale = 1;
  // The result's quantization; a scale of 0 means that it has none.
  int32_t result_zero_point = 0;
  double result_scale = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_FINISHING_H_
