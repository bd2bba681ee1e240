// Refuses a sweep that makes no sense.

#ifndef SUMAC_CORE_PLAN_SWEEP_CHECKS_H_
#define SUMAC_CORE_PLAN_SWEEP_CHECKS_H_

#include "absl/status/status.h"
#include "core/plan/operands.h"
#include "core/plan/reduction.h"

namespace sumac {

// Fails with InvalidArgument, naming the field. `input` is that of the decoded values.
absl::Status CheckSweep(const TensorSpec& input, const Reduction& reduction,
                        const Operands<OperandSpec>& operands, bool for_state);

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_SWEEP_CHECKS_H_
