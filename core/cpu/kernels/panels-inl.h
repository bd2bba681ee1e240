// The inner loop over the columns of many small panels, as in [N, 3, 3], written once for all
// states.

#ifndef SUMAC_CORE_CPU_KERNELS_PANELS_INL_H_
#define SUMAC_CORE_CPU_KERNELS_PANELS_INL_H_

#include <algorithm>

#include "core/cpu/kernels/spill-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// Adds a vector from each row of kRuns panels. Meanwhile it prefetches from `wanted` on, in order,
// since a row of one panel may hold several vectors. A tiny panel fits in a cache line, and has at
// most kTinyRows rows of one vector.
template <class P, bool kTiny, class T = typename P::Element>
HWY_INLINE void AddDown(const T* from, const uintptr_t (&offsets)[kRuns], size_t rows, size_t width,
                        const T* wanted, typename P::Acc (&accs)[kRuns]) {
  if constexpr (kTiny) {
    PrefetchRuns(wanted, offsets, kCacheLine);
    HWY_UNROLL(1)
    for (size_t row = 0; row < rows; ++row, from += width) AddToRuns<P>(from, offsets, row, accs);
    return SettleRuns<P>(accs);
  }
  const size_t advance = std::min(width, P::kLanes) * sizeof(T);
  for (size_t row = 0; row < rows;) {
    PrefetchRuns(Moved(wanted, row * advance), offsets, 4 * P::kLanes * sizeof(T));
    HWY_UNROLL(1)
    for (const size_t end = std::min(row + 4, rows); row < end; ++row, from += width) {
      AddToRuns<P>(from, offsets, row, accs);
    }
    SettleRuns<P>(accs);
  }
}

// The last vector of a row overlaps the one before it. Where a row is narrower than a vector, the
// spare lanes read on, and the next panels overwrite them in the spill.
template <class P, bool kTiny, class T = typename P::Element>
void AddPanelSets(const ColumnBlock& given_block, const Batch& given_batch, std::byte* room) {
  // Copies, which no store can change.
  const ColumnBlock block = given_block;
  const Batch batch = given_batch;
  auto spill = P::Spill::At(room);
  const size_t width = block.stride;
  const size_t last = width - std::min(width, P::kLanes);
  const size_t gap = batch.segment == 0 ? width : batch.segment;
  const size_t set_width = batch.segment == 0 ? kRuns * width : width;
  uintptr_t offsets[kRuns] = {0, batch.offsets[1], batch.offsets[2], batch.offsets[3]};
  const T* top = P::Values(block.data);
  for (size_t left = batch.count; left != 0; --left) {
    if (HWY_UNLIKELY(left == 1)) RepeatFirst(offsets, batch.last_panels);
    for (size_t next = 0; next < (kTiny ? 1 : width); next += P::kLanes) {
      const size_t column = std::min(next, last);
      const T* const wanted = Moved(top, block.ahead + column * block.rows * sizeof(T));
      typename P::Acc accs[kRuns];
      if constexpr (HasBefore<P>) {
        typename P::Before::Acc before[kRuns];
        for (auto& acc : before) acc = P::Before::Start();
        AddDown<typename P::Before, kTiny>(top + column, offsets, block.rows, width, top, before);
        for (size_t r = 0; r < kRuns; ++r) accs[r] = P::Start(before[r].v[0]);
      } else {
        HWY_UNROLL(4)
        for (size_t r = 0; r < kRuns; ++r) {
          accs[r] = P::Start(LoadAs(P::kD, Moved(top + column, offsets[r])));
        }
      }
      AddDown<P, kTiny>(top + column, offsets, block.rows, width, wanted, accs);
      // Whole vectors would often straddle two cache lines, which costs a store the most.
      constexpr hn::CappedTag<hn::TFromD<typename P::D>, 16 / sizeof(*spill[0])> kLowest;
      if (kTiny && width <= hn::MaxLanes(kLowest)) {
        HWY_UNROLL(4)
        for (size_t r = 0; r < kRuns; ++r) StoreAcc<P>(accs[r], spill, r * gap, kLowest);
      } else {
        HWY_UNROLL(4)
        for (size_t r = 0; r < kRuns; ++r) StoreAcc<P>(accs[r], spill, r * gap + column);
      }
    }
    top = Moved(top, batch.step);
    spill = spill.From(set_width);
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_PANELS_INL_H_
