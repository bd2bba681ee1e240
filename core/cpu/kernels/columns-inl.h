// The inner loop over the columns of one panel, written once for all states.

#ifndef SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_
#define SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_

#include <algorithm>
#include <cstring>

#include "core/cpu/kernels/spill-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// Up to kRuns rows of a block, `gap` apart from `step` on.
struct Pass {
  size_t step;
  size_t gap;
  size_t count;
  // From one of them to the next: in elements, and in bytes for their prefetches.
  size_t stride;
  size_t wanted_stride;
};

// Adds a cache line of each row to the first accumulators of `spill`.
template <class P>
HWY_INLINE void AddLine(const typename P::Element* line, const Pass& pass, uintptr_t wanted,
                        typename P::Spill spill) {
  // As many accumulators as the registers hold.
  constexpr size_t kAccs = std::min<size_t>(P::kLine / P::kLanes, P::kVectors <= 2 ? 4 : 2);
  HWY_UNROLL(1)
  for (size_t i = 0; i < P::kLine; i += kAccs * P::kLanes) {
    typename P::Acc accs[kAccs];
    HWY_UNROLL(4)
    for (size_t a = 0; a < kAccs; ++a) {
      const size_t at = i + a * P::kLanes;
      if (HWY_LIKELY(pass.step != 0)) {
        accs[a] = LoadAcc<P>(spill, at);
      } else if constexpr (HasBefore<P>) {
        accs[a] = P::Start(hn::Load(P::kD, spill[0] + at));
      } else {
        accs[a] = P::Start(LoadAs(P::kD, line + at));
      }
    }
    HWY_UNROLL(4)
    for (size_t r = 0; r < kRuns; ++r) {
      if (r != 0 && HWY_UNLIKELY(r == pass.count)) break;
      PrefetchAt(nullptr, wanted + r * pass.wanted_stride);
      HWY_UNROLL(4)
      for (size_t a = 0; a < kAccs; ++a) {
        P::Add(accs[a], LoadAs(P::kD, line + r * pass.stride + i + a * P::kLanes),
               pass.step + r * pass.gap);
      }
    }
    HWY_UNROLL(4)
    for (size_t a = 0; a < kAccs; ++a) {
      P::Settle(accs[a]);
      StoreAcc<P>(accs[a], spill, i + a * P::kLanes);
    }
  }
}

// Adds `count` rows, `gap` apart from `step` on, to the accumulators of a strip. Where the width is
// no multiple of a cache line, the last line overlaps the one before it, and has accumulators of
// its own. The rows of the next pass are `next_pass` further down.
template <class P>
HWY_INLINE void AddRows(const ColumnBlock& block, size_t step, size_t gap, size_t count,
                        size_t width, size_t next_pass, typename P::Spill spill) {
  const size_t stride = gap * block.stride;
  const auto* rows = P::Values(block.data) + step * block.stride;
  // Short rows that follow each other are a single run, which memory delivers best in its order.
  const size_t pass_bytes = kRuns * stride * sizeof(*rows);
  const bool one_run = stride == width && pass_bytes < kLargePanelBytes;
  const Pass pass = {step, gap, count, stride, one_run ? kCacheLine : stride * sizeof(*rows)};
  const size_t wanted_across = one_run ? count * kCacheLine : kCacheLine;
  uintptr_t wanted = reinterpret_cast<uintptr_t>(rows) + block.ahead + (one_run ? pass_bytes : 0);
  // What lies beyond the strip is not wanted yet, so there the prefetches turn to the next pass.
  const size_t whole = width / P::kLine * P::kLine;
  const size_t skip = one_run || next_pass == 0 ? 0 : next_pass * block.stride - width;
  const size_t turn =
      skip == 0 ? whole
                : std::min(whole, (width - block.ahead / sizeof(*rows)) / P::kLine * P::kLine);
  for (size_t slot = 0; slot < width;) {
    if (slot == turn) wanted += skip * sizeof(*rows);
    const size_t end = slot < turn ? turn : std::max(whole, slot + 1);
    const auto* line = rows + std::min(slot, width - P::kLine);
    HWY_UNROLL(1)
    do {
      AddLine<P>(line, pass, wanted, spill.From(slot));
      line += P::kLine;
      wanted += wanted_across;
      slot += P::kLine;
    } while (slot < end);
  }
}

template <class P>
HWY_INLINE void AddPasses(const ColumnBlock& block, size_t width, Passes passes,
                          typename P::Spill spill) {
  const bool in_order = P::kInOrder || !passes.large;
  const size_t all = PassesOver(block.rows);
  const size_t gap = in_order ? 1 : all;
  const size_t advance = in_order ? kRuns : 1;
  for (size_t pass = passes.first; pass < passes.end; ++pass) {
    const size_t step = pass * advance;
    size_t count = kRuns;
    while (step + (count - 1) * gap >= block.rows) --count;
    AddRows<P>(block, step, gap, count, width, pass + 1 < all ? advance : 0, spill);
  }
}

// Accumulates the first `width` values of each row of `source`. The last pass readies them for
// Drain.
template <class P, class T = typename P::Element>
void AddBlock(const ColumnBlock& source, size_t width, const Passes& passes, std::byte* room) {
  const auto spill = P::Spill::At(room);
  // Field by field: wider loads would wait for the caller's last stores.
  ColumnBlock block = {source.data, source.rows, source.stride, source.first_index, source.ahead};
  alignas(kCacheLine) std::byte padded[P::kColumnSteps * kCacheLine];
  if (HWY_UNLIKELY(width < P::kLine)) {
    PadRows(block.data, block.rows, block.stride * sizeof(T), width * sizeof(T), padded);
    block.data = padded;
    block.stride = width = P::kLine;
  }
  const size_t all = PassesOver(block.rows);
  if constexpr (HasBefore<P>) {
    if (passes.first == 0) {
      AddPasses<typename P::Before>(block, width, {0, all, passes.large}, {spill.lanes});
    }
  }
  AddPasses<P>(block, width, passes, spill);
  if (const size_t extra = width % P::kLine; extra != 0 && passes.end == all) {
    for (size_t v = 0; v < P::kVectors; ++v) {
      std::memmove(spill[v] + width - P::kLine, spill[v] + width - extra,
                   P::kLine * sizeof(*spill[0]));
    }
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_
