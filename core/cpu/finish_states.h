// Makes the results of a plan from states that were folded elsewhere.

#ifndef SUMAC_CORE_CPU_FINISH_STATES_H_
#define SUMAC_CORE_CPU_FINISH_STATES_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "core/plan/plan.h"

namespace sumac::cpu {

// For `count` outputs from `first` on, whose states of each kind begin at `states`. Fails with
// OutOfRange if an integer does not fit.
absl::Status FinishStates(const Plan& plan, std::span<std::byte* const> states, int64_t first,
                          int64_t count, std::span<Tensor> results);

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_FINISH_STATES_H_
