// Refuses a sweep that makes no sense.

#ifndef SUMAC_CORE_PLAN_SWEEP_CHECKS_H_
#define SUMAC_CORE_PLAN_SWEEP_CHECKS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/plan/operands.h"
#include "core/plan/reduction.h"

namespace sumac {

// Fails with InvalidArgument, naming the field. `input` is that of the decoded values.
absl::Status CheckSweep(const TensorSpec& input, const Reduction& reduction,
                        const Operands<OperandSpec>& operands, bool for_state);

// The InvalidArgument errors for what is found only among the elements.
absl::Status BadWeightError(double weight);
absl::Status BadLabelError(double label, int64_t groups);

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_SWEEP_CHECKS_H_
