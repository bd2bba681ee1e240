// The kernels of variance, std and logsumexp. policy-inl.h says what a policy is.

#include <numbers>

#include "core/cpu/kernels/extreme-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/ops/log_sum_exp.h"
#include "core/ops/moments.h"
#include "core/tensor/small_floats.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

constexpr Ending kRoot = {.root = true};

template <class T>
using PivotOf = std::conditional_t<WideFloat<T>, double, T>;

// Sums the differences from a pivot, and their squares. Where the lanes are 64-bit integers, all
// vectors but the pivots hold the bits of doubles.
template <class T, bool kSkipNan,
          class L = Lanes<Moments<PivotOf<T>>, T, PivotOf<T>, kSkipNan ? 4 : 3>>
struct MomentsLanes : L {
  using Pivot = PivotOf<T>;
  using State = typename L::State;
  using Acc = typename L::Acc;
  using V = typename L::V;
  enum Vector : uint8_t { kPivot, kSum, kSquares, kCount };
  static constexpr hn::ScalableTag<double> kDd{};
  // A column's pivot is its first element, which may cancel five bits of a block this short.
  static constexpr size_t kColumnSteps = sizeof(T) == 8 ? 32 : L::kColumnSteps;
  static constexpr size_t kShortRow = kColumnSteps;
  static constexpr size_t kRowSteps = sizeof(T) == 8 ? L::kRowSteps : 4 * L::kRowSteps;

  static HWY_INLINE auto Doubles(V v) { return hn::BitCast(kDd, v); }
  static HWY_INLINE V Plus(V a, hn::Vec<decltype(kDd)> b) {
    return hn::BitCast(L::kD, sizeof(T) == 4 ? AddAside(Doubles(a), b) : hn::Add(Doubles(a), b));
  }
  // Difference, for each lane.
  static HWY_INLINE auto Differences(V a, V b) {
    if constexpr (WideFloat<T>) {
      return hn::Sub(a, b);
    } else {
      const auto below = hn::Lt(a, b);
      const V distance = hn::IfThenElse(below, hn::Sub(b, a), hn::Sub(a, b));
      const auto size = hn::ConvertTo(kDd, hn::BitCast(hn::ScalableTag<uint64_t>(), distance));
      return hn::IfThenElse(hn::RebindMask(kDd, below), hn::Neg(size), size);
    }
  }

  static HWY_INLINE Acc Start(V x) {
    Acc acc;
    HWY_UNROLL(4)
    for (V& v : acc.v) v = hn::Zero(L::kD);
    acc.v[kPivot] = x;
    return acc;
  }
  static HWY_INLINE void Add(Acc& acc, V x, size_t /*step*/) {
    if constexpr (kSkipNan)
      acc.v[kPivot] = hn::IfThenElse(hn::IsNaN(acc.v[kPivot]), x, acc.v[kPivot]);
    auto difference = Differences(x, acc.v[kPivot]);
    if constexpr (kSkipNan) {
      difference = hn::IfThenZeroElse(hn::IsNaN(x), difference);
      acc.v[kCount] = Plus(acc.v[kCount], hn::IfThenZeroElse(hn::IsNaN(x), hn::Set(kDd, 1)));
    }
    acc.v[kSum] = Plus(acc.v[kSum], difference);
    acc.v[kSquares] =
        hn::BitCast(L::kD, hn::MulAdd(difference, difference, Doubles(acc.v[kSquares])));
  }
  static HWY_INLINE State Column(L::Spill spill, size_t i, const ColumnBlock& block) {
    auto count = static_cast<double>(block.length());
    if constexpr (kSkipNan) count = spill[kCount][i];
    return State::OfBlock(spill[kPivot][i], count, BitsAs<double>(spill[kSum][i]),
                          BitsAs<double>(spill[kSquares][i]));
  }

  static HWY_INLINE Acc StartRow(const RowBlock<T>& row) {
    size_t first = 0;
    while (kSkipNan && first + 1 < row.size && IsNan(ElementAt(row.data, first))) ++first;
    return Start(hn::Set(L::kD, ElementAt(row.data, first)));
  }
  static HWY_INLINE V Neutral(const Acc& acc) {
    return kSkipNan ? hn::BitCast(L::kD, hn::NaN(kDd)) : acc.v[kPivot];
  }
  static HWY_INLINE bool Started(const Acc& acc) {
    return !kSkipNan || !IsNan(hn::GetLane(acc.v[kPivot]));
  }
  // The lanes of a row share their pivot.
  static HWY_INLINE Acc Join(Acc a, const Acc& b) {
    HWY_UNROLL(4)
    for (size_t v = kSum; v < L::kVectors; ++v) a.v[v] = Plus(a.v[v], Doubles(b.v[v]));
    return a;
  }
  static HWY_INLINE State Row(Acc acc, const RowBlock<T>& row, const State& /*so_far*/) {
    for (bool again = false;; again = true) {
      Pivot pivot = hn::GetLane(acc.v[kPivot]);
      auto count = static_cast<double>(row.size);
      if constexpr (kSkipNan) count = SumAcross(acc.v[kCount]);
      const double squares = SumAcross(Doubles(acc.v[kSquares]));
      const State state = State::OfBlock(pivot, count, SumAcross(Doubles(acc.v[kSum])), squares);
      // A pivot so far out that it cancels over four bits gives way to the mean that it found.
      if (again || !(squares > 16 * state.squares.rounded)) return state;
      if constexpr (WideFloat<T>) {
        pivot += state.mean;
      } else {
        // Just short of it, so that rounding cannot carry the pivot out of its type's range.
        pivot = static_cast<Pivot>(pivot + static_cast<__int128>(state.mean * (1 - 0x1p-20)));
      }
      acc = Sweep<MomentsLanes>(row, Start(hn::Set(L::kD, pivot)));
    }
  }

  static bool Writes(const Finishing& f)
    requires(WideFloat<T> && !kSkipNan)
  {
    return f.dtype == kFloatDType<T> && (f.ending == Ending() || f.ending == kRoot);
  }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& f,
                               std::byte* result) {
    if (f.ending.root) return WriteFinished<MomentsLanes, kRoot>(spill, count, f, result);
    WriteFinished<MomentsLanes>(spill, count, f, result);
  }
};

// exp(x) for x <= 0, as a term of a sum that is at least 1. For float32 that allows half the steps
// of Highway's, with an error of 2^-22.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V ExpTerm(D d, V x) {
  if constexpr (std::is_same_v<hn::TFromD<D>, double>) {
    return hn::Exp(d, x);
  } else {
    // Above this no term is subnormal, and below it none counts.
    x = hn::Max(x, hn::Set(d, -80));
    // Adding the shifter rounds x / ln 2 to a whole number, which it leaves in the low bits.
    const V shifter = hn::Set(d, 0x1.8p23F);
    const V shifted = hn::MulAdd(x, hn::Set(d, std::numbers::log2e_v<float>), shifter);
    const V r = hn::NegMulAdd(hn::Sub(shifted, shifter), hn::Set(d, std::numbers::ln2_v<float>), x);
    // The polynomial with the least relative error over |r| <= ln 2 / 2 that is exact at 0.
    V power = hn::Set(d, 0.008290229F);
    HWY_UNROLL(5)
    for (const float factor : {0.041898392F, 0.1666764F, 0.49999145F, 0.9999997F, 1.0F}) {
      power = hn::MulAdd(power, r, hn::Set(d, factor));
    }
    const hn::RebindToUnsigned<D> du;
    return hn::BitCast(
        d, hn::Add(hn::BitCast(du, power), hn::ShiftLeft<23>(hn::BitCast(du, shifted))));
  }
}

// Sums exp(x - max) in the element's own precision, once a first pass has found the max.
template <class T, class L = Lanes<LogSumExp, T, T, 3>>
struct LogSumExpLanes : L {
  using Before = ExtremeLanes<End::kMax, T>;
  using Acc = typename L::Acc;
  // A few terms are added to kRecent, and then that to kSum, which leaves in it what was lost.
  enum Vector : uint8_t { kMax, kRecent, kSum };

  static HWY_INLINE Acc Start(L::V max) { return {{max, hn::Zero(L::kD), hn::Zero(L::kD)}}; }
  static HWY_INLINE void Add(Acc& acc, L::V x, size_t /*step*/) {
    acc.v[kRecent] = hn::Add(acc.v[kRecent], ExpTerm(L::kD, hn::Sub(x, acc.v[kMax])));
  }
  static HWY_INLINE void Settle(Acc& acc) {
    const auto sum = hn::Add(acc.v[kSum], acc.v[kRecent]);
    acc.v[kRecent] = hn::Sub(acc.v[kRecent], hn::Sub(sum, acc.v[kSum]));
    acc.v[kSum] = sum;
  }
  static HWY_INLINE L::V Neutral(const Acc& /*acc*/) { return Before::Neutral(); }
  // The lanes of a row share their max.
  static HWY_INLINE Acc Join(const Acc& a, const Acc& b) {
    return {{a.v[kMax], hn::Add(a.v[kRecent], b.v[kRecent]), hn::Add(a.v[kSum], b.v[kSum])}};
  }
  static HWY_INLINE LogSumExp Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {spill[kMax][i], double{spill[kSum][i]} + spill[kRecent][i]};
  }
};

template <class T, class L = ExtremeLanes<End::kMax, T>>
struct LogSumExpRows : L {
  using State = LogSumExp;
  using Terms = LogSumExpLanes<T>;

  static HWY_INLINE LogSumExp Row(const L::Acc& best, const RowBlock<T>& row,
                                  const LogSumExp& /*so_far*/) {
    const T max = L::Best(best);
    if (!IsFinite(max)) return {max, 0};
    auto acc = Terms::Start(hn::Set(L::kD, max));
    size_t i = 0;
    for (; i + 4 * L::kLanes <= row.size; i += 4 * L::kLanes) {
      // This pass leaves memory idle, so it fetches the next block.
      HWY_UNROLL(4)
      for (size_t j = i; j < i + 4 * L::kLanes; j += L::kLanes) {
        if ((j - i) % L::kLine == 0) PrefetchAt(row.data + j, row.size * sizeof(T));
        Terms::Add(acc, hn::LoadU(L::kD, row.data + j), 0);
      }
      Terms::Settle(acc);
    }
    for (; i + L::kLanes <= row.size; i += L::kLanes)
      Terms::Add(acc, hn::LoadU(L::kD, row.data + i), 0);
    if (i < row.size)
      Terms::Add(acc, LoadLast(L::kD, row.data, row.size, row.size - i, L::Neutral()), 0);
    return {max, SumAcross(hn::Add(acc.v[Terms::kSum], acc.v[Terms::kRecent]))};
  }
};

}  // namespace

FoldKernel FindStatisticKernel(StateKind kind, DType dtype, bool skip_nan) {
  return VisitElement(dtype, [=]<class T>(std::type_identity<T>) -> FoldKernel {
    if constexpr (WideFloat<T>) {
      if (kind == StateKind::kLogSumExp) return KernelOf<LogSumExpLanes<T>, LogSumExpRows<T>>();
      if (kind == StateKind::kMoments && skip_nan) return KernelOf<MomentsLanes<T, true>>();
    }
    if constexpr (WideFloat<T> || sizeof(T) == 8) {
      if (kind == StateKind::kMoments) return KernelOf<MomentsLanes<T, false>>();
    }
    return {};
  });
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
