// The constants with which one kernel serves several kinds of state and dtypes.

#ifndef SUMAC_CORE_CUDA_ELEMENT_FORMAT_H_
#define SUMAC_CORE_CUDA_ELEMENT_FORMAT_H_

#include <cstdint>

#include "core/cuda/launch.h"
#include "core/plan/plan.h"

namespace sumac::cuda {

// For the fold that kernels/table.h gives `kind` on the plan's input.
ElementFormat MakeElementFormat(StateKind kind, const Plan& plan);

// The most elements that a thread may fold before it makes a state of them.
int64_t LongestRun(StateKind kind);

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_ELEMENT_FORMAT_H_
