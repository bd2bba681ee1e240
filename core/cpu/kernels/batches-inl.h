// The outer loop over many small panels. It hands them to an inner loop in batches, and drains each
// batch. A short row counts as a panel of one column.

#if defined(SUMAC_CORE_CPU_KERNELS_BATCHES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SUMAC_CORE_CPU_KERNELS_BATCHES_INL_H_
#undef SUMAC_CORE_CPU_KERNELS_BATCHES_INL_H_
#else
#define SUMAC_CORE_CPU_KERNELS_BATCHES_INL_H_
#endif

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/cpu/kernels/spill-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

// The outputs of each run in a batch: few enough that prefetches keep memory busy during a drain.
inline constexpr size_t kRunOutputs = 64;
inline constexpr size_t kMostRunOutputs = 256;

// The panels of each run in a batch. A few more are taken if a drain then has only whole vectors.
template <class P>
size_t PanelsInRun(size_t width) {
  const size_t least = std::max<size_t>(kRunOutputs / width, 1);
  const size_t unit = P::kLine / std::gcd(P::kLine, width);
  return unit * width > kMostRunOutputs ? least : (least + unit - 1) / unit * unit;
}

// `count` sets of kRuns panels, which an inner loop takes side by side.
struct Batch {
  size_t count;
  // In bytes: from one set to the next, and from the first panel of a set to each.
  size_t step;
  uintptr_t offsets[kRuns];
  // The panels in the last set.
  size_t last_panels;
  // How far apart the runs go in the spill; or 0 if panels follow each other, there as in memory.
  size_t segment;
};

// Folds that many `panels`, of which `block` is the first.
template <class P, auto kAdd, class T = typename P::Element>
HWY_INLINE void FoldBatches(typename P::Block block, size_t panels, const Sink& sink,
                            size_t first_output, typename P::Spill spill) {
  const size_t stride = block.panel_size;
  const size_t width = block.stride;
  const size_t bytes = stride * sizeof(T);
  const size_t outputs = width / P::kParts;
  const size_t most = PanelsInRun<P>(width);
  // Panels from distant quarters make long runs of memory, if there is enough of it.
  const bool in_order = panels * bytes < kLargePanelBytes;
  const size_t runs = in_order ? 1 : kRuns;
  const size_t length = (panels + runs - 1) / runs;
  Batch batch = {.step = in_order ? kRuns * bytes : bytes,
                 .segment = in_order ? 0 : most * width + P::kLanes};
  // The last run ends with the panels, and so may repeat some.
  const auto start = [&](size_t r) { return in_order ? r : std::min(r * length, panels - length); };
  for (size_t r = 0; r < kRuns; ++r) batch.offsets[r] = start(r) * bytes;
  // In a single run, what is wanted next lies beyond all that a set reads.
  if (in_order) {
    block.ahead += block.pieces > 1 ? block.pieces * block.piece_stride * sizeof(T) : batch.step;
  }

  const T* const data = block.data;
  for (size_t done = 0, count = 0; done < length; done += count) {
    count = std::min(in_order ? kRuns * most : most, length - done);
    batch.count = in_order ? (count + kRuns - 1) / kRuns : count;
    batch.last_panels = in_order ? (count - 1) % kRuns + 1 : kRuns;
    block.data = data + done * stride;
    kAdd(block, batch, spill);
    HWY_UNROLL(1)
    for (size_t r = 0; r < runs; ++r) {
      const size_t panel = start(r) + done;
      const size_t repeated = std::min(std::max(r * length, panel) - panel, count);
      block.data = data + (panel + repeated) * stride;
      Drain<P>(spill.From(r * batch.segment + repeated * width), (count - repeated) * outputs,
               block, sink, first_output + (panel + repeated) * outputs);
    }
  }
}

// How many of `count` things that lie `stride` apart end at least `beyond` before the last one
// does.
inline size_t FarFromEnd(size_t count, size_t stride, size_t beyond) {
  return beyond == 0 ? count : count - std::min(count, (beyond - 1) / stride + 1);
}

// How far past a row of `size` the inner loops read, since they load whole vectors.
template <class P>
size_t ReadBeyond(size_t size) {
  return P::kLanes - std::min(size, P::kLanes);
}

// The last panels are copied, if the inner loop kAdd must not read `beyond` them.
template <class P, auto kAdd, class T = typename P::Element>
HWY_NOINLINE void FoldInBatches(typename P::Block block, size_t panels, size_t beyond,
                                const Sink& sink) {
  const size_t stride = block.panel_size;
  typename P::Spill::Room room;
  T copy[(kMostPanelSide + 2) * P::kLanes];
  const size_t in_place = FarFromEnd(panels, stride, beyond);
  for (size_t done = 0, count = 0; done < panels; done += count) {
    count = done < in_place ? in_place : panels - in_place;
    if (done == in_place) {
      const size_t size = (count - 1) * stride + block.rows * block.stride;
      std::memcpy(copy, block.data + done * stride, size * sizeof(T));
      std::memset(static_cast<void*>(copy + size), 0, P::kLanes * sizeof(T));
      block.data = copy;
    }
    FoldBatches<P, kAdd>(block, count, sink, done * block.stride / P::kParts, {room.lanes});
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_BATCHES_INL_H_
