#include "core/cpu/finish_states.h"

#include <algorithm>

#include "core/cpu/kernels/kernels.h"

namespace sumac::cpu {

absl::Status FinishStates(const Plan& plan, std::span<std::byte* const> states, int64_t first,
                          int64_t count, std::span<Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const ResultPlan& result = plan.results[i];
    const StateKernel kernel = FindStateKernel(plan.states[result.state], plan.dtype());
    std::byte* const out = results[i].data.data();
    if (plan.gives_states) {
      std::copy_n(states[result.state], count * kernel.state_size, out + first * kernel.state_size);
    } else if (!kernel.finish(states[result.state],
                              result.nan_count < 0 ? nullptr : states[result.nan_count], count,
                              result.finishing, out + first * SizeOf(result.spec.dtype))) {
      return DoesNotFitError(result);
    }
  }
  return absl::OkStatus();
}

}  // namespace sumac::cpu
