// The state of a variance whose elements have weights. Its count is their total.

#ifndef SUMAC_CORE_SWEEP_WEIGHTED_MOMENTS_H_
#define SUMAC_CORE_SWEEP_WEIGHTED_MOMENTS_H_

#include <cstddef>

#include "core/sweep/sheet.h"

namespace sumac::sweep {

// Writes a Moments for each output of the segment. `values` are float64, int64 or uint64, and a
// weight of 0 leaves one out.
void WeightedMoments(const Plane& values, const Grid<double>& weights, const Segment& segment,
                     Arena& arena, std::byte* states);

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_WEIGHTED_MOMENTS_H_
