// Counts how often each number occurs in a line of a sheet.

#ifndef SUMAC_CORE_SWEEP_COUNT_LINE_H_
#define SUMAC_CORE_SWEEP_COUNT_LINE_H_

#include <algorithm>
#include <cstdint>

#include "core/sweep/grid.h"

namespace sumac::sweep {

// Each number is below `width`, or is -1 and then counts for nothing.
inline void CountLine(Segment::Line<int32_t> line, int64_t length, int64_t width, int64_t* counts) {
  constexpr int64_t kTables = 4;
  constexpr int64_t kMostWidth = 2048;
  int64_t done = 0;
  if (line.stride == 1 && width <= kMostWidth && length >= 2 * width + 64) {
    // Neighbours are often alike, and each would wait for the other's counter. So they take turns
    // at several tables, whose odd length keeps them apart in the cache.
    uint32_t tables[kTables][kMostWidth + 33];
    for (uint32_t* table : tables) std::fill_n(table, width + 1, 0);
    for (; done + kTables <= length; done += kTables) {
      const int32_t* const numbers = line.data + done;
      ++tables[0][int64_t{numbers[0]} + 1];
      ++tables[1][int64_t{numbers[1]} + 1];
      ++tables[2][int64_t{numbers[2]} + 1];
      ++tables[3][int64_t{numbers[3]} + 1];
    }
    for (int64_t i = 1; i <= width; ++i) {
      counts[i - 1] += tables[0][i] + tables[1][i] + tables[2][i] + tables[3][i];
    }
  }
  for (; done < length; ++done) counts[std::max(line[done], 0)] += line[done] >= 0 ? 1 : 0;
}

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_COUNT_LINE_H_
