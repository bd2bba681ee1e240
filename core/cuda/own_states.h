// Turns the states that kernels carry (kernels/carriers.h) into those that the CPU would have made.

#ifndef SUMAC_CORE_CUDA_OWN_STATES_H_
#define SUMAC_CORE_CUDA_OWN_STATES_H_

#include <cstddef>
#include <cstdint>

#include "core/cuda/launch.h"

namespace sumac::cuda {

// Runs on the host. `own` has room for `count` states of the type that VisitState gives.
void ToOwnStates(const ElementFormat& format, const std::byte* carried, int64_t count,
                 std::byte* own);

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_OWN_STATES_H_
