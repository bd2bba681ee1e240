#include "core/sweep/pair_loops.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/sweep/pair_loops.cc"
#include "hwy/cache_control.h"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::sweep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<double>;
using V = hn::Vec<D>;
constexpr D kD;
constexpr int64_t kLanes = hn::MaxLanes(kD);
// Rows are read this many at a time, which keeps as many streams from memory going.
constexpr int64_t kRows = 4;
// A lane takes at most a few hundred additions before its sum is set aside.
constexpr int64_t kBlock = 128 * kLanes;

HWY_INLINE V Load(const double* from) { return hn::LoadU(kD, from); }
HWY_INLINE V Load(const float* from) {
  return hn::PromoteTo(kD, hn::LoadU(hn::Rebind<float, D>(), from));
}

// Addresses past the end are never read, so they are worked out as integers.
HWY_INLINE void Prefetch(const void* at, uintptr_t ahead) {
  hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(at) +
                                              ahead));  // NOLINT(performance-no-int-to-ptr)
}

// With kEach, `w` may be 0. Without it and kSkip, every element counts and `total` is left alone.
template <bool kEach, bool kSkip>
HWY_INLINE void Add(V x, V w, V& sum, V& total) {
  if constexpr (kSkip) {
    const auto number = hn::Eq(x, x);
    x = hn::IfThenElseZero(number, x);
    total = hn::Add(total, hn::IfThenElseZero(number, w));
  } else if constexpr (kEach) {
    total = hn::Add(total, w);
  }
  if constexpr (kEach) x = hn::IfThenZeroElse(hn::Eq(w, hn::Zero(kD)), x);
  sum = hn::MulAdd(x, w, sum);
}

template <bool kSkip>
HWY_INLINE void Add(double x, double w, double& sum, double& total) {
  if (w == 0 || (kSkip && std::isnan(x))) return;
  sum += x * w;
  total += w;
}

// Up to kRows rows. Those that are missing repeat the last.
template <class T>
struct Rows {
  Rows(const Grid<T>& values, const Grid<double>& weights, const Segment& segment, int64_t first) {
    count = std::min(kRows, segment.rows - first);
    for (int64_t r = 0; r < kRows; ++r) {
      const int64_t row = segment.row + first + std::min(r, count - 1);
      x[r] = values.At(row, segment.column);
      w[r] = weights.At(row, segment.column);
    }
  }

  int64_t count;
  const T* x[kRows];
  const double* w[kRows];
};

template <bool kEach, bool kSkip, class T>
void WeighRows(const Grid<T>& values, const Grid<double>& weights, const Segment& segment,
               double* sums, double* totals) {
  const int64_t whole = segment.columns / kLanes * kLanes;
  // Short rows end before a prefetch along them pays, so those that come next are fetched.
  const uintptr_t ahead =
      segment.columns * sizeof(T) <= 4096 ? kRows * values.row_stride * sizeof(T) : 1024;
  for (int64_t first = 0; first < segment.rows; first += kRows) {
    const Rows<T> rows(values, weights, segment, first);
    double sum[kRows] = {};
    double total[kRows] = {};
    for (int64_t start = 0; start < whole; start += kBlock) {
      const int64_t end = std::min(start + kBlock, whole);
      V s[kRows];
      V t[kRows];
      V w[kRows];
      HWY_UNROLL(4)
      for (int64_t r = 0; r < kRows; ++r) {
        s[r] = t[r] = hn::Zero(kD);
        w[r] = hn::Set(kD, *rows.w[r]);
      }
      const auto step = [&](int64_t c) HWY_ATTR {
        HWY_UNROLL(4)
        for (int64_t r = 0; r < kRows; ++r) {
          Add<kEach, kSkip>(Load(rows.x[r] + c), kEach ? Load(rows.w[r] + c) : w[r], s[r], t[r]);
        }
      };
      constexpr int64_t kLine = 64 / sizeof(T);
      int64_t c = start;
      for (; c + kLine <= end; c += kLine) {
        HWY_UNROLL(4)
        for (const T* row : rows.x) Prefetch(row + c, ahead);
        HWY_UNROLL(4)
        for (int64_t i = 0; i < kLine; i += kLanes) step(c + i);
      }
      for (; c < end; c += kLanes) step(c);
      HWY_UNROLL(4)
      for (int64_t r = 0; r < kRows; ++r) {
        sum[r] += hn::ReduceSum(kD, s[r]);
        total[r] += kEach || kSkip ? hn::ReduceSum(kD, t[r])
                                   : *rows.w[r] * static_cast<double>(end - start);
      }
    }
    for (int64_t r = 0; r < rows.count; ++r) {
      for (int64_t c = whole; c < segment.columns; ++c) {
        Add<kSkip>(rows.x[r][c], rows.w[r][kEach ? c : 0], sum[r], total[r]);
      }
      sums[first + r] = kEach || *rows.w[r] != 0 ? sum[r] : 0;
      totals[first + r] = total[r];
    }
  }
}

// For rows that lie end to end, which are read as one stream, and have one weight each. No sum of
// floats overflows a double, so it is weighed only at its end.
template <bool kSkip>
void WeighAdjacentRows(const Grid<float>& values, const Grid<double>& weights,
                       const Segment& segment, double* sums, double* totals) {
  const hn::ScalableTag<float> floats;
  const hn::RebindToSigned<decltype(floats)> integers;
  constexpr int64_t kFloats = 2 * kLanes;
  const int64_t columns = segment.columns;
  for (int64_t r = 0; r < segment.rows; ++r) {
    const float* const x = values.At(segment.row + r, segment.column);
    V a = hn::Zero(kD);
    V b = a;
    V c = a;
    V d = a;
    auto less_numbers = hn::Zero(integers);
    const auto step = [&](int64_t at, V& lower, V& upper) HWY_ATTR {
      auto some = hn::LoadU(floats, x + at);
      if constexpr (kSkip) {
        const auto number = hn::Eq(some, some);
        some = hn::IfThenElseZero(number, some);
        less_numbers =
            hn::Add(less_numbers, hn::BitCast(integers, hn::VecFromMask(floats, number)));
      }
      lower = hn::Add(lower, hn::PromoteLowerTo(kD, some));
      upper = hn::Add(upper, hn::PromoteUpperTo(kD, some));
    };
    int64_t at = 0;
    for (; at + 2 * kFloats <= columns; at += 2 * kFloats) {
      Prefetch(x + at, 2048);
      if constexpr (kFloats * sizeof(float) == 64) Prefetch(x + at + kFloats, 2048);
      step(at, a, b);
      step(at + kFloats, c, d);
    }
    if (at + kFloats <= columns) {
      Prefetch(x + at, 2048);
      step(at, a, b);
      at += kFloats;
    }
    double sum = hn::ReduceSum(kD, hn::Add(hn::Add(a, b), hn::Add(c, d)));
    double count = kSkip ? -hn::ReduceSum(integers, less_numbers) : static_cast<double>(at);
    for (; at < columns; ++at) Add<kSkip>(x[at], 1, sum, count);
    const double weight = *weights.At(segment.row + r, segment.column);
    sums[r] = weight == 0 ? 0 : sum * weight;
    totals[r] = count * weight;
  }
}

template <bool kEach, bool kSkip, int64_t kCount, class T>
void AddRows(const T* const* x, const double* const* weights, int64_t columns, uintptr_t ahead,
             double* HWY_RESTRICT sums, double* HWY_RESTRICT totals) {
  constexpr bool kTotals = kEach || kSkip;
  V w[kCount];
  HWY_UNROLL(4)
  for (int64_t r = 0; r < kCount; ++r) w[r] = hn::Set(kD, *weights[r]);
  const auto step = [&](int64_t c) HWY_ATTR {
    V sum = hn::Zero(kD);
    V total = hn::Zero(kD);
    HWY_UNROLL(4)
    for (int64_t r = 0; r < kCount; ++r) {
      Add<kEach, kSkip>(Load(x[r] + c), kEach ? Load(weights[r] + c) : w[r], sum, total);
    }
    hn::StoreU(hn::Add(Load(sums + c), sum), kD, sums + c);
    if constexpr (kTotals) hn::StoreU(hn::Add(Load(totals + c), total), kD, totals + c);
  };
  constexpr int64_t kLine = 64 / sizeof(T);
  int64_t c = 0;
  for (; c + kLine <= columns; c += kLine) {
    HWY_UNROLL(4)
    for (int64_t r = 0; r < kCount; ++r) Prefetch(x[r] + c, ahead);
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kLine; i += kLanes) step(c + i);
  }
  for (; c + kLanes <= columns; c += kLanes) step(c);
  for (; c < columns; ++c) {
    double sum = 0;
    double total = 0;
    for (int64_t r = 0; r < kCount; ++r) Add<kSkip>(x[r][c], weights[r][kEach ? c : 0], sum, total);
    sums[c] += sum;
    totals[c] += total;
  }
}

template <bool kEach, bool kSkip, class T>
void WeighColumns(const Grid<T>& values, const Grid<double>& weights, const Segment& segment,
                  double* sums, double* totals) {
  std::fill_n(sums, segment.columns, 0);
  std::fill_n(totals, segment.columns, 0);
  const uintptr_t ahead = kRows * values.row_stride * sizeof(T);
  const T* x[kRows];
  const double* w[kRows];
  int64_t count = 0;
  Total total;
  for (int64_t row = segment.row; row < segment.row + segment.rows; ++row) {
    x[count] = values.At(row, segment.column);
    w[count] = weights.At(row, segment.column);
    if (!kEach && *w[count] == 0) continue;
    total = total + Total{*w[count]};
    if (++count < kRows) continue;
    AddRows<kEach, kSkip, kRows>(x, w, segment.columns, ahead, sums, totals);
    count = 0;
  }
  for (int64_t r = 0; r < count; ++r) {
    AddRows<kEach, kSkip, 1>(x + r, w + r, segment.columns, 1024, sums, totals);
  }
  if (!kEach && !kSkip) std::fill_n(totals, segment.columns, total.Value());
}

template <bool kEach, bool kSkip, class T>
constexpr auto* Choose(bool by_rows) {
  return by_rows ? &WeighRows<kEach, kSkip, T> : &WeighColumns<kEach, kSkip, T>;
}

template <class T>
void Weigh(const Grid<T>& values, const Grid<double>& weights, bool skip_nan,
           const Segment& segment, double* sums, double* totals) {
  const bool by_rows = segment.by_rows;
  if constexpr (std::is_same_v<T, float>) {
    if (by_rows && weights.column_stride == 0 && values.row_stride == segment.columns) {
      return (skip_nan ? WeighAdjacentRows<true> : WeighAdjacentRows<false>)(values, weights,
                                                                             segment, sums, totals);
    }
  }
  const auto weigh =
      weights.column_stride != 0
          ? (skip_nan ? Choose<true, true, T>(by_rows) : Choose<true, false, T>(by_rows))
          : (skip_nan ? Choose<false, true, T>(by_rows) : Choose<false, false, T>(by_rows));
  weigh(values, weights, segment, sums, totals);
}

// Total's sum, for both halves of a pair at once.
HWY_INLINE void AddPair(double sum, double total, Pair& pair) {
  const hn::Full128<double> d;
  auto* const parts = reinterpret_cast<double*>(&pair);
  const auto of_sum = hn::LoadU(d, parts);
  const auto of_weight = hn::LoadU(d, parts + 2);
  const auto a = hn::InterleaveLower(d, of_sum, of_weight);
  const auto b = hn::Dup128VecFromValues(d, sum, total);
  const auto rounded = hn::Add(a, b);
  const auto from_b = hn::Sub(rounded, a);
  const auto lost = hn::Add(hn::Sub(a, hn::Sub(rounded, from_b)), hn::Sub(b, from_b));
  const auto error = hn::Add(hn::InterleaveUpper(d, of_sum, of_weight), lost);
  hn::StoreU(hn::InterleaveLower(d, rounded, error), d, parts);
  hn::StoreU(hn::InterleaveUpper(d, rounded, error), d, parts + 2);
}

void AddPairs(const double* HWY_RESTRICT sums, const double* HWY_RESTRICT totals,
              const Segment& given, Pair* HWY_RESTRICT pairs) {
  const Segment segment = given;  // A copy, which no store can change.
  const int64_t count = segment.outputs();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place = segment.places == nullptr ? i * segment.step : segment.places[i];
    if (place >= 0) AddPair(sums[i], totals[i], pairs[segment.first + place]);
  }
}

void FinishPairs(const Pair* HWY_RESTRICT pairs, int64_t count, bool divide,
                 double* HWY_RESTRICT out) {
  for (int64_t i = 0; i < count; ++i) {
    const double weight = pairs[i].weight.Value();
    out[i] = pairs[i].sum.Value() / (divide ? weight : 1);
  }
}

const PairLoops& FindPairs() {
  static constexpr PairLoops kLoops = {&Weigh<float>, &Weigh<double>, &AddPairs, &FinishPairs};
  return kLoops;
}

}  // namespace
}  // namespace sumac::sweep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sumac::sweep {

HWY_EXPORT(FindPairs);
const PairLoops& FindPairLoops() { return HWY_DYNAMIC_DISPATCH(FindPairs)(); }

}  // namespace sumac::sweep
#endif
