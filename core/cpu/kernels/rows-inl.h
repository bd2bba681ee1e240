// The inner loop over long rows, written once for all states.

#ifndef SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_
#define SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_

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

template <class P, class T = typename P::Element, class State = typename P::State>
void FoldRunSets(const RunSets& given, bool fresh, std::byte* state_bytes) {
  const RunSets sets = given;  // A copy, which no store can change.
  State* HWY_RESTRICT states = reinterpret_cast<State*>(state_bytes);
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
      const std::byte* start = sets.data + (first_row * sets.stride + i) * sizeof(T);
      if (sets.lazy != nullptr) {
        start = FindRuns(*sets.lazy, start, gap_bytes, sets.runs, size * sizeof(T), offsets);
      }
      const T* const data = P::Values(start);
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

template <class State>
void MergePieces(const std::byte* pieces, size_t count, bool fresh, std::byte* state_bytes) {
  State& state = *reinterpret_cast<State*>(state_bytes);
  if (fresh) state = State::Start();
  for (size_t i = 0; i < count; ++i) {
    state = State::Merge(state, reinterpret_cast<const State*>(pieces)[i]);
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_ROWS_INL_H_
