// The policy that finds the least or greatest element. The args and logsumexp build on it.

#ifndef SUMAC_CORE_CPU_KERNELS_EXTREME_INL_H_
#define SUMAC_CORE_CPU_KERNELS_EXTREME_INL_H_

#include "core/cpu/kernels/loops-inl.h"
#include "core/ops/extremes.h"
#include "core/ops/finish.h"
#include "core/tensor/small_floats.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// The type in which a state holds an element of type T.
template <class T>
using ValueOf =
    std::conditional_t<WideFloat<LaneOf<T>>, double,
                       std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>>;

// Beats, for each lane.
template <End kEnd, class V>
HWY_INLINE auto LanesBeat(V a, V b) {
  if constexpr (WideFloat<hn::TFromV<V>>) {
    return hn::AndNot(kEnd == End::kMin ? hn::Ge(a, b) : hn::Le(a, b), hn::Eq(b, b));
  } else {
    return kEnd == End::kMin ? hn::Lt(a, b) : hn::Gt(a, b);
  }
}

// What is compared of each element.
enum class Key : uint8_t { kValue, kValueUnlessNan, kMagnitude };

template <End kEnd, class T, Key kKey = Key::kValue,
          class L =
              Lanes<std::conditional_t<kKey == Key::kMagnitude, AbsMax, Extreme<kEnd, ValueOf<T>>>,
                    T, LaneOf<T>>>
struct ExtremeLanes : L {
  using Lane = LaneOf<T>;
  using V = typename L::V;
  using Acc = typename L::Acc;

  static constexpr size_t kRowSteps = kManySteps;
  static constexpr size_t kShortRow = L::kExactShortRow;

  static HWY_INLINE V Neutral(const auto&... /*acc*/) {
    return hn::Set(L::kD, kKey == Key::kMagnitude ? Lane{0} : Worst<kEnd, Lane>());
  }
  static HWY_INLINE V Better(V a, V b) {
    const V better = kEnd == End::kMin ? hn::Min(a, b) : hn::Max(a, b);
    if constexpr (WideFloat<Lane> && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
      // These instructions give their second operand if either is NaN, and a mask costs nothing.
      const auto number = hn::Eq(b, b);
      return kEnd == End::kMin ? hn::MaskedMinOr(b, number, b, a)
                               : hn::MaskedMaxOr(b, number, b, a);
    } else if constexpr (WideFloat<Lane>) {
      // Targets differ on NaN; a lane of all ones is one on each of them.
      return hn::Or(better, hn::VecFromMask(L::kD, hn::IsEitherNaN(a, b)));
    } else {
      return better;
    }
  }

  static HWY_INLINE Acc Start(auto... /*x*/) { return {{Neutral()}}; }
  static HWY_INLINE void Add(Acc& acc, V x, size_t /*step*/) {
    if constexpr (kKey == Key::kMagnitude) x = hn::Abs(x);
    if constexpr (kKey == Key::kValueUnlessNan) x = hn::IfThenElse(hn::IsNaN(x), Neutral(), x);
    acc.v[0] = Better(acc.v[0], x);
  }

  static HWY_INLINE L::State Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {spill[0][i]};
  }

  static HWY_INLINE Acc StartRow(const RowBlock<T>& /*row*/) { return Start(); }
  static HWY_INLINE Acc Join(const Acc& a, const Acc& b) { return {{Better(a.v[0], b.v[0])}}; }
  static HWY_INLINE Lane Best(const Acc& acc) {
    const V best = acc.v[0];
    if constexpr (WideFloat<Lane>) {
      if (!hn::AllFalse(L::kD, hn::IsNaN(best))) return static_cast<Lane>(kNan);
    }
    return Across(
        best,
        [](auto a, auto b) HWY_ATTR { return kEnd == End::kMin ? hn::Min(a, b) : hn::Max(a, b); },
        [](auto d, auto x)
            HWY_ATTR { return kEnd == End::kMin ? hn::ReduceMin(d, x) : hn::ReduceMax(d, x); });
  }
  static HWY_INLINE L::State Row(const Acc& acc, const RowBlock<T>& /*row*/,
                                 const L::State& /*so_far*/) {
    return {Best(acc)};
  }

  // Not where the input was widened to T.
  static bool Writes(const Finishing& f) {
    return f.dtype == f.input_dtype && SizeOf(f.dtype) == sizeof(T);
  }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& /*f*/,
                               std::byte* result) {
    if constexpr (HalfFloat<T>) {
      using Format = std::conditional_t<std::is_same_v<T, float16_t>, Float16, Bfloat16>;
      WriteEach<uint16_t>(count, result,
                          [&](size_t i) { return Format::Encode(Canonical(spill[0][i])); });
    } else {
      WriteEach<T>(count, result, [&](size_t i) { return spill[0][i]; });
    }
  }
};

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_EXTREME_INL_H_
