// The loops of an elementwise mean over many contributions.

#ifndef SUMAC_CORE_STATES_WEIGHTED_SUMS_H_
#define SUMAC_CORE_STATES_WEIGHTED_SUMS_H_

#include <cstddef>
#include <span>

#include "core/tensor/dtype.h"

namespace sumac {

// Adds `weight` times each of the elements, which are aligned floats of up to 32 bits. A weight of
// 0 leaves them out, whatever they hold.
void AddWeighted(DType dtype, const std::byte* elements, double weight, std::span<double> sums);

// Rounds each quotient once.
void Divide(std::span<const double> sums, double divisor, float* out);

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_WEIGHTED_SUMS_H_
