// The inner loop over the columns of one panel, written once for all states.

#if defined(SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_
#undef SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_
#else
#define SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_
#endif

#include <algorithm>
#include <cstring>

#include "core/cpu/kernels/spill-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// Adds `count` rows, `gap` apart from `step` on, to the accumulators of a strip, a cache line of
// each at a time. Where the width is no multiple of that, the last line overlaps the one before it,
// and has accumulators of its own.
template <class P>
HWY_INLINE void AddRows(const typename P::Block& block, size_t step, size_t gap, size_t count,
                        size_t width, typename P::Spill spill) {
  // As many accumulators as the registers hold.
  constexpr size_t kAccs = std::min<size_t>(P::kLine / P::kLanes, P::kVectors <= 2 ? 4 : 2);
  const size_t stride = gap * block.stride;
  const auto* rows = block.data + step * block.stride;
  const auto* last = rows + width - P::kLine;
  // Short rows that follow each other are a single run, which memory delivers best in its order.
  const size_t pass_bytes = kRuns * stride * sizeof(*rows);
  const bool one_run = stride == width && pass_bytes < kLargePanelBytes;
  const size_t wanted_down = one_run ? kCacheLine : stride * sizeof(*rows);
  const size_t wanted_across = one_run ? count * kCacheLine : kCacheLine;
  uintptr_t wanted = reinterpret_cast<uintptr_t>(rows) + block.ahead + (one_run ? pass_bytes : 0);
  for (size_t slot = 0; slot < width; slot += P::kLine, wanted += wanted_across) {
    HWY_UNROLL(1)
    for (size_t i = 0; i < P::kLine; i += kAccs * P::kLanes) {
      const auto* from = std::min(rows + slot, last) + i;
      typename P::Acc accs[kAccs];
      HWY_UNROLL(4)
      for (size_t a = 0; a < kAccs; ++a) {
        const size_t at = slot + i + a * P::kLanes;
        if (step != 0) {
          accs[a] = LoadAcc<P>(spill, at);
        } else if constexpr (HasBefore<P>) {
          accs[a] = P::Start(hn::Load(P::kD, spill[0] + at));
        } else {
          accs[a] = P::Start(LoadAs(P::kD, from + a * P::kLanes));
        }
      }
      HWY_UNROLL(1)
      for (size_t r = 0; r < count; ++r) {
        PrefetchAt(nullptr, wanted + r * wanted_down);
        HWY_UNROLL(4)
        for (size_t a = 0; a < kAccs; ++a) {
          P::Add(accs[a], LoadAs(P::kD, from + a * P::kLanes), step + r * gap);
        }
        from += stride;
      }
      HWY_UNROLL(4)
      for (size_t a = 0; a < kAccs; ++a) {
        P::Settle(accs[a]);
        StoreAcc<P>(accs[a], spill, slot + i + a * P::kLanes);
      }
    }
  }
}

template <class P>
HWY_INLINE void AddAllRows(const typename P::Block& block, size_t width, typename P::Spill spill) {
  // Rows from distant quarters make long runs of memory, if there is enough of it.
  const bool in_order = P::kInOrder || block.rows * width * sizeof(*block.data) < kLargePanelBytes;
  const size_t passes = (block.rows + kRuns - 1) / kRuns;
  const size_t gap = in_order ? 1 : passes;
  for (size_t pass = 0; pass < passes; ++pass) {
    const size_t step = in_order ? pass * kRuns : pass;
    size_t count = kRuns;
    while (step + (count - 1) * gap >= block.rows) --count;
    AddRows<P>(block, step, gap, count, width, spill);
  }
}

// Accumulates the first `width` values of each row of `block`.
template <class P, class T = typename P::Element>
HWY_NOINLINE void AddBlock(typename P::Block block, size_t width, typename P::Spill spill) {
  T padded[P::kColumnSteps][P::kLine];
  if (HWY_UNLIKELY(width < P::kLine)) {
    for (size_t r = 0; r < block.rows; ++r) {
      std::memset(static_cast<void*>(padded[r]), 0, sizeof(padded[r]));
      std::memcpy(padded[r], block.data + r * block.stride, width * sizeof(T));
    }
    block.data = &padded[0][0];
    block.stride = width = P::kLine;
  }
  if constexpr (HasBefore<P>) AddAllRows<typename P::Before>(block, width, {spill.lanes});
  AddAllRows<P>(block, width, spill);
  if (const size_t extra = width % P::kLine; extra != 0) {
    for (size_t v = 0; v < P::kVectors; ++v) {
      std::memmove(spill[v] + width - P::kLine, spill[v] + width - extra,
                   P::kLine * sizeof(*spill[0]));
    }
  }
}

template <class P>
void FoldStrips(const Matrix& matrix, int64_t first_index, const Sink& sink) {
  const size_t size = matrix.columns * P::kParts;
  const size_t stride = matrix.stride * P::kParts;
  const size_t rows = matrix.rows;
  const auto* data = reinterpret_cast<const typename P::Element*>(matrix.data);
  // Short strips of a few wide rows keep memory busy while they are drained.
  const size_t strip = rows <= kRuns && stride >= 256 * P::kLine ? 8 * P::kLine : P::kStrip;
  typename P::Spill::Room room;
  const typename P::Spill spill = {room.lanes};
  Sink to = sink;
  for (size_t row = 0; row < rows; row += P::kColumnSteps, to.fresh = false) {
    for (size_t column = 0; column < size; column += strip) {
      const size_t width = std::min(strip, size - column);
      const typename P::Block block = {data + row * stride + column,
                                       std::min(P::kColumnSteps, rows - row), stride,
                                       first_index + static_cast<int64_t>(row), matrix.ahead};
      AddBlock<P>(block, width, spill);
      Drain<P>(spill, width / P::kParts, block, to, column / P::kParts);
    }
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_COLUMNS_INL_H_
