// The inner loop over long rows, written once for all states.

#if defined(SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_
#undef SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_
#else
#define SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_
#endif

#include <algorithm>

#include "core/cpu/kernels/policy-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// Folds all of `block` into `acc`. For a second look at a block that is in cache.
template <class P>
HWY_INLINE typename P::Acc Sweep(const RowBlock<typename P::Element>& block, typename P::Acc acc) {
  size_t i = 0;
  for (; i + P::kLanes <= block.size; i += P::kLanes) P::Add(acc, LoadAs(P::kD, block.data + i), 0);
  if (i < block.size) {
    P::Add(acc, LoadLast(P::kD, block.data, block.size, block.size - i, P::Neutral(acc)), 0);
  }
  return acc;
}

// Folds `size` values from each of the runs at `run_offsets` bytes from `data` into its own
// accumulator.
template <class P, class T = typename P::Element>
HWY_INLINE void SweepRuns(const T* data, const uintptr_t (&run_offsets)[kRuns], size_t size,
                          uintptr_t ahead, typename P::Acc (&accs)[kRuns]) {
  const uintptr_t offsets[kRuns] = {0, run_offsets[1], run_offsets[2], run_offsets[3]};
  constexpr size_t kChunk = 4 * P::kLanes;
  const T* const vectors_end = data + size / P::kLanes * P::kLanes;
  const T* from = data;
  // Where a vector costs next to nothing, the loop around it would cost as much again.
  if constexpr (P::kVectors == 1) {
    HWY_UNROLL(1)
    for (const T* const end = data + size / kChunk * kChunk; from != end; from += kChunk) {
      HWY_UNROLL(4)
      for (size_t i = 0; i < kChunk; i += P::kLanes) {
        if (i % P::kLine == 0) PrefetchRuns(Moved(from + i, ahead), offsets, kCacheLine);
        AddToRuns<P>(from + i, offsets, 0, accs);
      }
      SettleRuns<P>(accs);
    }
  }
  while (from != vectors_end) {
    PrefetchRuns(Moved(from, ahead), offsets, kChunk * sizeof(T));
    const T* const end = from + std::min<size_t>(kChunk, vectors_end - from);
    HWY_UNROLL(1)
    for (; from != end; from += P::kLanes) AddToRuns<P>(from, offsets, 0, accs);
    SettleRuns<P>(accs);
  }
  if (size % P::kLanes == 0) return;
  HWY_UNROLL(4)
  for (size_t r = 0; r < kRuns; ++r) {
    P::Add(accs[r],
           LoadLast(P::kD, Moved(data, offsets[r]), size, size % P::kLanes, P::Neutral(accs[r])),
           0);
  }
}

// `count` sets of `runs` rows each, at most kRuns.
template <class T>
struct RunSets {
  const T* data;
  size_t count;
  size_t runs;
  size_t size;
  size_t stride;
  // Of the first element of the first row, and how much more it is for each next row.
  int64_t first_index;
  int64_t index_stride;
  uintptr_t ahead;
  LazyCopy* lazy;
};

// Finds the blocks that belong at `data` and every `gap` bytes after it, and returns the first.
template <class T>
HWY_NOINLINE const T* FindRuns(LazyCopy& lazy, const T* data, size_t gap, size_t runs, size_t bytes,
                               uintptr_t* offsets) {
  const auto* at = reinterpret_cast<const std::byte*>(data);
  const std::byte* first = lazy.Find(at, bytes);
  for (size_t r = 1; r < kRuns; ++r) {
    offsets[r] = r >= runs ? 0
                           : reinterpret_cast<uintptr_t>(lazy.Find(at + r * gap, bytes)) -
                                 reinterpret_cast<uintptr_t>(first);
  }
  return reinterpret_cast<const T*>(first);
}

template <class P, class T = typename P::Element, class State = typename P::State>
HWY_NOINLINE void FoldRunSets(const RunSets<T> sets, bool fresh, State* HWY_RESTRICT states) {
  constexpr size_t kBlock = std::min(P::kRowSteps * P::kLanes, kRowBlockBytes / sizeof(T));
  // Rows from distant quarters make long runs of memory, if there is enough of it.
  const bool in_order = sets.count * sets.runs * sets.size * sizeof(T) < kLargePanelBytes;
  const size_t gap = in_order ? 1 : sets.count;
  const size_t gap_bytes = gap * sets.stride * sizeof(T);
  uintptr_t offsets[kRuns] = {0, gap_bytes, 2 * gap_bytes, 3 * gap_bytes};
  RepeatFirst(offsets, sets.runs);
  for (size_t set = 0, first_row = 0; set < sets.count; ++set, first_row += in_order ? kRuns : 1) {
    for (size_t i = 0; i < sets.size; i += kBlock) {
      const size_t size = std::min(kBlock, sets.size - i);
      const T* data = sets.data + first_row * sets.stride + i;
      if (sets.lazy != nullptr)
        data = FindRuns(*sets.lazy, data, gap_bytes, sets.runs, size * sizeof(T), offsets);
      typename P::Acc accs[kRuns];
      HWY_UNROLL(4)
      for (size_t r = 0; r < kRuns; ++r) accs[r] = P::StartRow({Moved(data, offsets[r]), size, 0});
      SweepRuns<P>(data, offsets, size, sets.ahead, accs);
      // A copy, so that the accumulators themselves can live in registers.
      const typename P::Acc ended[kRuns] = {accs[0], accs[1], accs[2], accs[3]};
      const bool first = fresh && i == 0;
      HWY_UNROLL(1)
      for (size_t r = 0, row = first_row; r < sets.runs; ++r, row += gap) {
        const auto index = static_cast<int64_t>(sets.first_index + row * sets.index_stride + i);
        const State so_far = first ? State::Start() : states[row];
        const State block = P::Row(ended[r], {Moved(data, offsets[r]), size, index}, so_far);
        states[row] = first ? block : State::Merge(so_far, block);
      }
    }
  }
}

// Takes kRuns rows together. Those left over are cut in quarters, if they are long.
template <class P>
void FoldLongRows(const Matrix& matrix, int64_t first_index, const Sink& sink) {
  using State = typename P::State;
  const size_t size = matrix.columns * P::kParts;
  const size_t stride = matrix.stride * P::kParts;
  const size_t rows = matrix.rows;
  const uintptr_t ahead = matrix.ahead;
  LazyCopy* const lazy = matrix.lazy;
  const auto* data = reinterpret_cast<const typename P::Element*>(matrix.data);
  auto* states = reinterpret_cast<State*>(sink.data);
  const bool fresh = sink.fresh;
  size_t row = rows / kRuns * kRuns;
  if (row != 0) {
    FoldRunSets<P>({data, rows / kRuns, kRuns, size, stride, first_index, 0, ahead, lazy}, fresh,
                   states);
  }
  const size_t quarter = size / (kRuns * P::kLanes) * P::kLanes;
  if (row < rows && quarter < 16 * P::kLanes) {
    return FoldRunSets<P>(
        {data + row * stride, 1, rows - row, size, stride, first_index, 0, ahead, lazy}, fresh,
        states + row);
  }
  for (; row < rows; ++row) {
    const auto* from = data + row * stride;
    const auto length = static_cast<int64_t>(quarter);
    State pieces[kRuns + 1];
    FoldRunSets<P>({from, 1, kRuns, quarter, quarter, first_index, length, ahead, lazy}, true,
                   pieces);
    const size_t rest = size - kRuns * quarter;
    FoldRunSets<P>(
        {from + size - rest, 1, 1, rest, 0, first_index + int64_t{kRuns} * length, 0, 0, lazy},
        true, pieces + kRuns);
    if (fresh) states[row] = State::Start();
    HWY_UNROLL(1)
    for (size_t i = 0; i < kRuns + (rest != 0); ++i)
      states[row] = State::Merge(states[row], pieces[i]);
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_
