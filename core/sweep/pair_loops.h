// The loops of sums and means: each weighs its elements and leaves some out as it reads them.

#ifndef SUMAC_CORE_SWEEP_PAIR_LOOPS_H_
#define SUMAC_CORE_SWEEP_PAIR_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "core/ops/sums.h"
#include "core/sweep/grid.h"

namespace sumac::sweep {

// See Tally::kValuePairs.
struct Pair {
  Total sum;
  Total weight;
};
static_assert(sizeof(Pair) == sizeof(ComplexSum));

// The most rows and columns that keep the bounds of docs/semantics.md.
inline constexpr int64_t kMostPairRows = 1024;
inline constexpr int64_t kMostPairColumns = 32 << 10;

template <class T>
using WeighFn = void (*)(const Grid<T>& values, const Grid<double>& weights, bool skip_nan,
                         const Segment& segment, double* sums, double* totals);

struct PairLoops {
  // For each output of the segment: the sum of its values times their weights, and the total of
  // those weights. An element whose weight is 0 counts for nothing, whatever it holds.
  WeighFn<float> weigh_floats;
  WeighFn<double> weigh_doubles;
  // Adds those to their places among `pairs`.
  void (*add)(const double* sums, const double* totals, const Segment& segment, Pair* pairs);
  // Gives each sum, or with `divide` each mean.
  void (*finish)(const Pair* pairs, int64_t count, bool divide, double* out);
};

const PairLoops& FindPairLoops();

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_PAIR_LOOPS_H_
