// A *policy* says how vectors accumulate a short block of one state. It derives from Lanes, and the
// loops of loops-inl.h call these:
//   Add(acc, x, step)         folds in the vector that is `step` elements along its row or column
//   Settle(acc)               tidies up, after at most six Adds
//   Start(x)                  an accumulator for columns whose first vector is x
//   Column(spill, i, block)   the state of column i
//   StartRow(block)           an accumulator for a block of one row
//   Neutral(acc)              a vector that Add would change nothing by
//   Row(acc, block, so_far)   the state of that block, which follows those in `so_far`
// and, if it has them:
//   Before                    a policy whose pass over columns comes first, and gives Start its x
//   Join(a, b)                merges lane by lane, which makes a column of each short row
//   Started(acc)              false if StartRow should try the next piece of a short row
//   EndRow(acc)               readies the accumulator of a short row for Join
//   Writes(finishing)         whether Write can make that result
//   Write(spill, count, finishing, result)   what Column and the state's own finish would give

#ifndef SUMAC_CORE_CPU_KERNELS_POLICY_INL_H_
#define SUMAC_CORE_CPU_KERNELS_POLICY_INL_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/cpu/kernels/inner_loops.h"
#include "core/cpu/kernels/load-inl.h"
#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// For kRowSteps, where an accumulator is exact or has digits to spare.
inline constexpr size_t kManySteps = kRowBlockBytes;

// A run of one row, at any alignment.
template <class T>
struct RowBlock {
  const T* data;
  size_t size;
  int64_t first_index;
};

template <class T>
HWY_INLINE T ElementAt(const T* data, size_t i) {
  T element;
  std::memcpy(&element, static_cast<const void*>(data + i), sizeof(T));
  return element;
}

// The accumulators of a run of outputs, one in each lane: `spill[v][i]` is vector v's for output i.
template <class Lane, size_t kVectors, size_t kLength>
struct Spill {
  static_assert(kVectors * kLength * sizeof(Lane) <= kMostSpillBytes);

  static HWY_INLINE Spill At(std::byte* room) { return {reinterpret_cast<Lane*>(room)}; }
  HWY_INLINE Lane* operator[](size_t v) const { return lanes + v * kLength; }
  HWY_INLINE Spill From(size_t i) const { return {lanes + i}; }

  Lane* lanes;
};

// Elements of type T (or pairs of them, if complex) accumulate in `kVectorCount` vectors of Lane.
template <class StateType, class T, class Lane, size_t kVectorCount = 1, bool kComplex = false>
struct Lanes {
  using State = StateType;
  using Element = T;
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;

  static constexpr D kD{};
  static constexpr size_t kLanes = hn::MaxLanes(D());
  static constexpr size_t kVectors = kVectorCount;
  static constexpr size_t kParts = kComplex ? 2 : 1;
  // The vectors in a block. Few enough that rounding errors stay within the bounds of the narrowest
  // accumulators: float32 for 16-bit floats, float64 for float64.
  static constexpr size_t kColumnSteps = 128;
  static constexpr size_t kRowSteps = kColumnSteps;
  // The elements in a row that is folded like a column, since a state for each costs more.
  static constexpr size_t kShortRow = kColumnSteps;
  // The same for a state that has no rounding errors to bound.
  static constexpr size_t kExactShortRow = std::max(kColumnSteps, 16 * kLanes);
  // The columns that are folded side by side.
  static constexpr size_t kStrip = kStripBytes / sizeof(T);
  static constexpr size_t kLine = kCacheLine / sizeof(T);
  // Whether Add needs the rows of a column in their order.
  static constexpr bool kInOrder = false;

  struct Acc {
    V v[kVectors];
  };
  // A strip, and one line more.
  using Spill = HWY_NAMESPACE::Spill<Lane, kVectors, kStrip + kLine>;

  static HWY_INLINE const T* Values(const std::byte* data) {
    return reinterpret_cast<const T*>(data);
  }

  static HWY_INLINE V Neutral(const Acc& /*acc*/) { return hn::Zero(kD); }
  static HWY_INLINE void Settle(Acc& /*acc*/) {}
  static HWY_INLINE bool Started(const Acc& /*acc*/) { return true; }
  static HWY_INLINE void EndRow(Acc& /*acc*/) {}
};

template <class P>
concept HasBefore = requires { typename P::Before; };
template <class P>
concept HasJoin = requires(typename P::Acc acc) { P::Join(acc, acc); };
template <class P>
concept HasWrite = requires(Finishing f) { P::Writes(f); };

// As an integer, because the address may lie in another fragment, or past the tensor.
template <class T>
HWY_INLINE const T* Moved(const T* base, uintptr_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const T*>(reinterpret_cast<uintptr_t>(base) + bytes);
}

HWY_INLINE void PrefetchAt(const void* base, uintptr_t bytes) {
  hwy::Prefetch(Moved(static_cast<const char*>(base), bytes));
}

// Prefetches `bytes` of each run.
HWY_INLINE void PrefetchRuns(const void* first, const uintptr_t (&offsets)[kRuns], size_t bytes) {
  for (size_t line = 0; line < bytes; line += kCacheLine) {
    HWY_UNROLL(4)
    for (const uintptr_t offset : offsets) PrefetchAt(first, offset + line);
  }
}

// Adds a vector of each run to its accumulator.
template <class P>
HWY_INLINE void AddToRuns(const typename P::Element* first, const uintptr_t (&offsets)[kRuns],
                          size_t step, typename P::Acc (&accs)[kRuns]) {
  HWY_UNROLL(4)
  for (size_t r = 0; r < kRuns; ++r) P::Add(accs[r], LoadAs(P::kD, Moved(first, offsets[r])), step);
}

template <class P>
HWY_INLINE void SettleRuns(typename P::Acc (&accs)[kRuns]) {
  HWY_UNROLL(4)
  for (auto& acc : accs) P::Settle(acc);
}

// Has the runs that are missing, from `present` on, repeat the first one.
HWY_INLINE void RepeatFirst(uintptr_t (&offsets)[kRuns], size_t present) {
  HWY_UNROLL(4)
  for (size_t r = 1; r < kRuns; ++r) offsets[r] = r < present ? offsets[r] : 0;
}

// Joins all lanes of `v` into one. By halves, since moving lanes between 16-byte blocks is slow.
template <class V, class Join, class Reduce>
HWY_INLINE auto Across(V v, Join join, Reduce reduce) {
  const hn::DFromV<V> d;
  if constexpr (d.MaxBytes() > 16) {
    const hn::Half<decltype(d)> half;
    return Across(join(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), join, reduce);
  } else {
    return reduce(d, v);
  }
}

template <class V>
HWY_INLINE hn::TFromV<V> SumAcross(V v) {
  return Across(
      v, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); },
      [](auto d, auto x) HWY_ATTR { return hn::ReduceSum(d, x); });
}

// a + b. Multiplying units do it where they can, since conversions keep the adding ones busy.
template <class V>
HWY_INLINE V AddAside(V a, V b) {
#if HWY_NATIVE_FMA && HWY_ARCH_X86
  V one = hn::Set(hn::DFromV<V>(), 1);
  asm("" : "+v"(one.raw));  // Or the compiler would see that this is a sum.
  return hn::MulAdd(b, one, a);
#else
  return hn::Add(a, b);
#endif
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_POLICY_INL_H_
