// What the outer loops ask of the inner ones.
//
// Inner loops hold vectors, so they are compiled for each state, dtype and SIMD target: some three
// hundred times. The outer loops of outer_loops.cc only cut a matrix into short blocks, and are
// compiled once. Between the two, the accumulators of a run of outputs lie in memory: the *spill*.

#ifndef SUMAC_CORE_CPU_KERNELS_INNER_LOOPS_H_
#define SUMAC_CORE_CPU_KERNELS_INNER_LOOPS_H_

#include <cstddef>
#include <cstdint>

#include "core/cpu/kernels/kernels.h"

namespace sumac::cpu {

inline constexpr size_t kCacheLine = 64;

// The runs of memory that a loop reads at once. A core keeps more requests in flight for several
// distant runs than for one, and so reads a fifth faster.
inline constexpr size_t kRuns = 4;

// The most bytes in a state, and in a spill.
inline constexpr size_t kMostStateBytes = 48;
inline constexpr size_t kMostSpillBytes = 8 * (kStripBytes + kCacheLine);

// The outputs of each run in a batch: few enough that prefetches keep memory busy during a drain.
inline constexpr size_t kRunOutputs = 64;
inline constexpr size_t kMostRunOutputs = 256;

// The most rows of a tiny panel.
inline constexpr size_t kTinyRows = 4;

// Some rows of some columns. Here and below, sizes count values: a complex element is two.
struct ColumnBlock {
  const std::byte* data = nullptr;
  size_t rows = 0;
  size_t stride = 0;
  int64_t first_index = 0;
  uintptr_t ahead = 0;
  // From one panel to the next, or 0 if there is one. Each then has `stride` columns.
  size_t panel_size = 0;
  // A column may go on in further pieces of as many rows, this far apart.
  size_t pieces = 1;
  size_t piece_stride = 0;

  size_t length() const { return rows * pieces; }
  // Where a column starts.
  size_t Top(size_t column) const {
    return panel_size == 0 ? column : column / stride * panel_size + column % stride;
  }
};

// Some of the passes over a block, each of which adds kRuns of its rows.
struct Passes {
  size_t first;
  size_t end;
  // Whether the block is large enough that rows from distant quarters make long runs of memory.
  bool large;
};

constexpr size_t PassesOver(size_t rows) { return (rows + kRuns - 1) / kRuns; }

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

// `count` sets of `runs` rows each, at most kRuns.
struct RunSets {
  const std::byte* data;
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

// The sizes of one policy (policy-inl.h), and its loops.
struct InnerLoops {
  using AddBatch = void (*)(const ColumnBlock& block, const Batch& batch, std::byte* spill);

  // In bytes: a value of the input, one lane of an accumulator, and a state.
  size_t value_size;
  size_t lane_size;
  size_t state_size;
  // In a vector, and in a cache line.
  size_t lanes;
  size_t line;
  bool complex;
  // The most rows in a ColumnBlock, and the longest row that is folded like a column; 0 if none is.
  size_t column_steps;
  size_t short_row;

  // Folds long rows into their states.
  void (*fold_run_sets)(const RunSets& sets, bool fresh, std::byte* states);
  // Merges `count` states, in their order, into one.
  void (*merge_pieces)(const std::byte* pieces, size_t count, bool fresh, std::byte* state);

  // These fill a spill: from `width` columns of one panel, from small or tiny panels, and from
  // short rows, each of which is a panel of one column.
  void (*add_block)(const ColumnBlock& block, size_t width, const Passes& passes, std::byte* spill);
  AddBatch add_panels;
  AddBatch add_tiny_panels;
  AddBatch add_short_rows;

  // Takes `count` outputs of a spill to those of `sink` from `first` on.
  void (*drain)(std::byte* spill, size_t count, const ColumnBlock& block, const Sink& sink,
                size_t first);
  // Whether a drain can write that result itself. Null if it can write none.
  bool (*writes)(const Finishing& finishing);
};

// Copies rows that are narrower than a cache line into one line each, with zeros after them.
void PadRows(const std::byte* data, size_t rows, size_t stride_bytes, size_t row_bytes,
             std::byte* lines);

// Finds the blocks that belong at `data` and every `gap` bytes after it. Returns the first, and
// gives how far the others are from that.
const std::byte* FindRuns(LazyCopy& lazy, const std::byte* data, size_t gap, size_t runs,
                          size_t bytes, uintptr_t (&offsets)[kRuns]);

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_KERNELS_INNER_LOOPS_H_
