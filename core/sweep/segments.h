// Finds the outputs that the elements of a sheet go to.

#ifndef SUMAC_CORE_SWEEP_SEGMENTS_H_
#define SUMAC_CORE_SWEEP_SEGMENTS_H_

#include <cstdint>
#include <vector>

#include "core/sweep/sheet.h"

namespace sumac::sweep {

// Cuts a sheet wherever its labels demand it. The states of a group are `group_stride` after those
// of the group before it. Fails as Sheet::ReadLabels does.
absl::Status FindSegments(const SweepPlan& plan, Sheet& sheet, int64_t group_stride, Arena& arena,
                          std::vector<Segment>& segments);

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_SEGMENTS_H_
