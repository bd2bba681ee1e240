// The inner loop over rows of a few vectors. It joins the lanes of many rows at once, so that each
// ends up in one lane, like a column.

#ifndef SUMAC_CORE_CPU_KERNELS_SHORT_ROWS_INL_H_
#define SUMAC_CORE_CPU_KERNELS_SHORT_ROWS_INL_H_

#include <algorithm>

#include "core/cpu/kernels/spill-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// Joins each even unit of kBytes with the next one. Those of `a` fill the lower half of the result.
template <class P, size_t kBytes, class Acc = typename P::Acc>
HWY_INLINE Acc JoinUnits(const Acc& a, const Acc& b) {
  Acc even;
  Acc odd;
  HWY_UNROLL(4)
  for (size_t v = 0; v < P::kVectors; ++v) {
    if constexpr (2 * kBytes == P::kD.MaxBytes()) {
      even.v[v] = hn::ConcatLowerLower(P::kD, b.v[v], a.v[v]);
      odd.v[v] = hn::ConcatUpperUpper(P::kD, b.v[v], a.v[v]);
    } else {
      const hn::ScalableTag<hwy::UnsignedFromSize<kBytes>> units;
      const auto lower = hn::BitCast(units, a.v[v]);
      const auto upper = hn::BitCast(units, b.v[v]);
      even.v[v] = hn::BitCast(P::kD, hn::ConcatEven(units, upper, lower));
      odd.v[v] = hn::BitCast(P::kD, hn::ConcatOdd(units, upper, lower));
    }
  }
  return P::Join(even, odd);
}

// The lanes that each row has when it is spilled.
template <class P>
inline constexpr size_t kSpilledLanes = std::max<size_t>(P::kLanes / kRuns, 1);

// Spills the accumulators of kRuns rows. Shuffles of larger units are quicker.
template <class P>
HWY_INLINE void SpillRows(const typename P::Acc (&accs)[kRuns], typename P::Spill spill,
                          size_t row) {
  constexpr size_t kBytes = P::kD.MaxBytes();
  const auto lower = JoinUnits<P, kBytes / 2>(accs[0], accs[1]);
  const auto upper = JoinUnits<P, kBytes / 2>(accs[2], accs[3]);
  if constexpr (P::kLanes >= kRuns) {
    StoreAcc<P>(JoinUnits<P, std::min<size_t>(kBytes / 4, 8)>(lower, upper), spill,
                row * kSpilledLanes<P>);
  } else {
    StoreAcc<P>(lower, spill, row);
    StoreAcc<P>(upper, spill, row + P::kLanes);
  }
}

// Joins what lanes each of `count` spilled rows still has.
template <class P>
HWY_INLINE void JoinSpilled(typename P::Spill spill, size_t count) {
  for (size_t lanes = kSpilledLanes<P>; lanes > 1; lanes /= 2) {
    const size_t last = (count * lanes - 1) / P::kLanes * P::kLanes;
    HWY_UNROLL(1)
    for (size_t i = 0; i <= last; i += 2 * P::kLanes) {
      const auto next = LoadAcc<P>(spill, std::min(i + P::kLanes, last));
      StoreAcc<P>(JoinUnits<P, sizeof(*spill[0])>(LoadAcc<P>(spill, i), next), spill, i / 2);
    }
  }
}

// Deals `count` sets of kRuns lanes out to their runs, which lie `segment` apart.
template <class Lane>
HWY_NOINLINE void Deal(const Lane* sets, size_t count, Lane* runs, size_t segment) {
  const hn::CappedTag<Lane, 32 / sizeof(Lane)> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    hn::Vec<decltype(d)> v[kRuns];
    hn::LoadInterleaved4(d, sets + kRuns * i, v[0], v[1], v[2], v[3]);
    HWY_UNROLL(4)
    for (size_t r = 0; r < kRuns; ++r) hn::StoreU(v[r], d, runs + r * segment + i);
  }
}

// Adds kRuns rows like `block`'s, and prefetches as much from `wanted` on. The last vector of a
// piece overlaps the one before it, or else reads on, and its `spare` lanes do not count. A tiny
// piece has at most two vectors.
template <class P, bool kTiny, class T = typename P::Element>
HWY_INLINE void AddAlong(const T* from, const uintptr_t (&offsets)[kRuns], const ColumnBlock& block,
                         hn::Mask<typename P::D> spare, const T* wanted, size_t step,
                         typename P::Acc (&accs)[kRuns]) {
  const size_t last = block.rows - std::min(block.rows, P::kLanes);
  size_t index = 0;
  do {
    if constexpr (kTiny) {
      PrefetchRuns(wanted, offsets, kCacheLine);
      if (last != 0) {
        if (P::kLanes == P::kLine) PrefetchRuns(Moved(wanted, kCacheLine), offsets, kCacheLine);
        AddToRuns<P>(from, offsets, index, accs);
      }
    } else {
      for (size_t i = 0;;) {
        PrefetchRuns(Moved(wanted, i * sizeof(T)), offsets, 4 * P::kLanes * sizeof(T));
        HWY_UNROLL(1)
        for (const size_t end = std::min(i + 4 * P::kLanes, last); i < end; i += P::kLanes) {
          AddToRuns<P>(from + i, offsets, index + i, accs);
        }
        if (i >= last) break;
        SettleRuns<P>(accs);
      }
    }
    HWY_UNROLL(4)
    for (size_t r = 0; r < kRuns; ++r) {
      const auto x = LoadAs(P::kD, Moved(from + last, offsets[r]));
      P::Add(accs[r], hn::IfThenElse(spare, P::Neutral(accs[r]), x), index + last);
      P::Settle(accs[r]);
    }
    from = Moved(from, block.piece_stride * sizeof(T));
    wanted = Moved(wanted, step);
    index += block.rows;
  } while (index != block.length());
}

template <class P, class T = typename P::Element>
HWY_INLINE typename P::Acc StartPieces(const T* from, const ColumnBlock& block) {
  auto acc = P::StartRow({from, block.rows, 0});
  for (size_t piece = 1; piece < block.pieces && !P::Started(acc); ++piece) {
    acc = P::StartRow({from + piece * block.piece_stride, block.rows, 0});
  }
  return acc;
}

// Spills the rows of each set, one after another.
template <class P, bool kTiny, class T = typename P::Element>
HWY_NOINLINE void AddSets(const ColumnBlock block, const Batch batch, typename P::Spill sets) {
  const size_t size = block.rows;
  const auto spare =
      size < P::kLanes ? hn::Not(hn::FirstN(P::kD, size)) : hn::FirstN(P::kD, -size % P::kLanes);
  uintptr_t offsets[kRuns] = {0, batch.offsets[1], batch.offsets[2], batch.offsets[3]};
  const T* first = P::Values(block.data);
  const T* wanted = Moved(first, block.ahead);
  for (size_t set = 0; set < batch.count; ++set, first = Moved(first, batch.step)) {
    if (HWY_UNLIKELY(set + 1 == batch.count)) RepeatFirst(offsets, batch.last_panels);
    typename P::Acc accs[kRuns];
    if constexpr (HasBefore<P>) {
      using Before = typename P::Before;
      typename Before::Acc before[kRuns];
      for (auto& acc : before) acc = Before::Start();
      AddAlong<Before, kTiny>(first, offsets, block, spare, first, 0, before);
      HWY_UNROLL(4)
      for (size_t r = 0; r < kRuns; ++r)
        accs[r] = P::Start(hn::Set(P::kD, Before::Best(before[r])));
    } else {
      HWY_UNROLL(4)
      for (size_t r = 0; r < kRuns; ++r) accs[r] = StartPieces<P>(Moved(first, offsets[r]), block);
    }
    AddAlong<P, kTiny>(first, offsets, block, spare, wanted, batch.step, accs);
    wanted = Moved(wanted, block.pieces * batch.step);
    HWY_UNROLL(4)
    for (auto& acc : accs) P::EndRow(acc);
    SpillRows<P>(accs, sets, kRuns * set);
  }
}

// Leaves each row in one lane of `spill`. To `block`, a row is a panel of one column.
template <class P>
void AddShortRows(const ColumnBlock& block, const Batch& batch, std::byte* room) {
  const auto spill = P::Spill::At(room);
  constexpr size_t kDealt = kRuns * (kRunOutputs + P::kLanes);
  static_assert(P::kParts == 1 && kDealt + kRunOutputs * kRuns * kSpilledLanes<P> <= P::kStrip);
  const auto sets = spill.From(batch.segment == 0 ? 0 : kDealt);
  (block.rows <= 2 * P::kLanes ? AddSets<P, true> : AddSets<P, false>)(block, batch, sets);
  if constexpr (kSpilledLanes<P> > 1) JoinSpilled<P>(sets, kRuns * batch.count);
  for (size_t v = 0; v < P::kVectors && batch.segment != 0; ++v) {
    Deal(sets[v], batch.count, spill[v], batch.segment);
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_SHORT_ROWS_INL_H_
