// Finds the runs that a box has within a row-major tensor.

#ifndef SUMAC_CORE_ENGINE_BOX_RUNS_H_
#define SUMAC_CORE_ENGINE_BOX_RUNS_H_

#include <algorithm>
#include <cstdint>

#include "core/chunks/slab_grid.h"

namespace sumac {

// Calls `take(in_box, in_whole, count)` for each run among the box's elements [begin, end), all
// counted in row-major order.
template <class Take>
void ForEachRun(const Box& box, const Shape& whole, int64_t begin, int64_t end, Take take) {
  int64_t run = 1;
  for (size_t axis = whole.size(); axis-- > 0;) {
    run *= box.shape[axis];
    if (box.shape[axis] != whole[axis]) break;
  }
  while (begin < end) {
    int64_t in_whole = 0;
    int64_t rest = begin;
    int64_t stride = 1;
    for (size_t axis = whole.size(); axis-- > 0; stride *= whole[axis]) {
      in_whole += (box.origin[axis] + rest % box.shape[axis]) * stride;
      rest /= box.shape[axis];
    }
    const int64_t count = std::min(run - begin % run, end - begin);
    take(begin, in_whole, count);
    begin += count;
  }
}

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_BOX_RUNS_H_
