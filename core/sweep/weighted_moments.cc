#include "core/sweep/weighted_moments.h"

#include "core/ops/moments.h"
#include "core/sweep/pair_loops.h"

namespace sumac::sweep {
namespace {

// Takes from each element what `amounts` has for its output.
template <class V>
void Subtract(const Grid<V>& values, const V* amounts, const Segment& segment, double* out) {
  const int64_t step = segment.by_rows ? 0 : 1;
  for (int64_t r = 0; r < segment.rows; ++r, out += segment.columns) {
    const V* const row = values.At(r);
    const V* const amount = segment.by_rows ? amounts + r : amounts;
    if constexpr (std::is_floating_point_v<V>) {
      FindLoops().subtract(DType::kFloat64, reinterpret_cast<const std::byte*>(row),
                           reinterpret_cast<const std::byte*>(amount), step, segment.columns,
                           reinterpret_cast<std::byte*>(out));
    } else {
      for (int64_t c = 0; c < segment.columns; ++c) out[c] = Difference(row[c], amount[c * step]);
    }
  }
}

template <class V>
void Fold(Grid<V> values, Grid<double> weights, Segment segment, Arena& arena, Moments<V>* states) {
  values.data = values.At(segment.row, segment.column);
  weights.data = weights.At(segment.row, segment.column);
  segment.row = segment.column = 0;
  const int64_t outputs = segment.outputs();
  const int64_t elements = segment.rows * segment.columns;
  const Arena::Scope scope(arena);
  auto* const pivots = arena.Take<V>(outputs);
  auto* const means = arena.Take<double>(outputs);
  auto* const sums = arena.Take<double>(outputs);
  auto* const totals = arena.Take<double>(outputs);
  auto* const terms = arena.Take<double>(elements);
  auto* const deviations = arena.Take<double>(elements);
  const Grid<double> of_terms = {terms, segment.columns};

  for (int64_t i = 0; i < outputs; ++i) {
    const auto weight = segment.LineOf(weights, i);
    int64_t first = 0;
    while (first < segment.length() && weight[first] == 0) ++first;
    pivots[i] = first < segment.length() ? segment.LineOf(values, i)[first] : 0;
  }
  Subtract(values, pivots, segment, terms);
  FindPairLoops().weigh_doubles(of_terms, weights, false, segment, sums, totals);
  for (int64_t i = 0; i < outputs; ++i) means[i] = totals[i] == 0 ? 0 : sums[i] / totals[i];
  Subtract(of_terms, means, segment, deviations);
  FindLoops().multiply(deviations, deviations, 1, elements, terms);
  FindPairLoops().weigh_doubles(of_terms, weights, false, segment, sums, totals);
  for (int64_t i = 0; i < outputs; ++i) states[i] = {pivots[i], totals[i], means[i], {sums[i]}};
}

}  // namespace

void WeightedMoments(const Plane& values, const Grid<double>& weights, const Segment& segment,
                     Arena& arena, std::byte* states) {
  const auto fold = [&]<class V>(V) {
    Fold(values.As<V>(), weights, segment, arena, reinterpret_cast<Moments<V>*>(states));
  };
  if (values.dtype == DType::kInt64) return fold(int64_t{});
  values.dtype == DType::kUint64 ? fold(uint64_t{}) : fold(double{});
}

}  // namespace sumac::sweep
