// Cuts a matrix into the short blocks that inner loops take. inner_loops.h defines the words.

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/cpu/kernels/inner_loops.h"

namespace sumac::cpu {
namespace {

struct alignas(kCacheLine) Spill {
  std::byte lanes[kMostSpillBytes];
};

size_t ValuesIn(const InnerLoops& loops, size_t elements) { return elements << loops.complex; }
size_t ElementsIn(const InnerLoops& loops, size_t values) { return values >> loops.complex; }

// Takes kRuns rows together. Those left over are cut in quarters, if they are long.
void FoldLongRows(const InnerLoops& loops, const Matrix& matrix, int64_t first_index,
                  const Sink& sink) {
  const size_t size = ValuesIn(loops, matrix.columns);
  const size_t stride = ValuesIn(loops, matrix.stride);
  const size_t rows = matrix.rows;
  const uintptr_t ahead = matrix.ahead;
  LazyCopy* const lazy = matrix.lazy;
  const auto start = [&](size_t row) { return matrix.data + row * stride * loops.value_size; };
  const auto state = [&](size_t row) { return sink.data + row * loops.state_size; };
  size_t row = rows / kRuns * kRuns;
  if (row != 0) {
    loops.fold_run_sets({start(0), rows / kRuns, kRuns, size, stride, first_index, 0, ahead, lazy},
                        sink.fresh, state(0));
  }
  const size_t quarter = size / kRuns & -loops.lanes;
  if (row < rows && quarter < 16 * loops.lanes) {
    return loops.fold_run_sets(
        {start(row), 1, rows - row, size, stride, first_index, 0, ahead, lazy}, sink.fresh,
        state(row));
  }
  const auto length = static_cast<int64_t>(quarter);
  const size_t rest = size - kRuns * quarter;
  for (; row < rows; ++row) {
    alignas(kCacheLine) std::byte pieces[(kRuns + 1) * kMostStateBytes];
    loops.fold_run_sets({start(row), 1, kRuns, quarter, quarter, first_index, length, ahead, lazy},
                        true, pieces);
    loops.fold_run_sets({start(row) + (size - rest) * loops.value_size, 1, 1, rest, 0,
                         first_index + int64_t{kRuns} * length, 0, 0, lazy},
                        true, pieces + kRuns * loops.state_size);
    loops.merge_pieces(pieces, kRuns + (rest != 0), sink.fresh, state(row));
  }
}

Passes AllPasses(const InnerLoops& loops, size_t rows, size_t width) {
  return {0, PassesOver(rows), rows * width * loops.value_size >= kLargePanelBytes};
}

// Memory would stand idle while a whole strip is drained. So the last pass over a wide one goes in
// pieces, each of which is drained while the next is fetched.
void FoldStrip(const InnerLoops& loops, ColumnBlock block, size_t width, std::byte* spill,
               const Sink& sink, size_t column) {
  const size_t most = 8 * loops.line;
  Passes passes = AllPasses(loops, block.rows, width);
  const size_t all = passes.end;
  const bool in_pieces = block.stride >= 256 * loops.line;
  if (in_pieces && all > 1 && width >= 2 * most) {
    loops.add_block(block, width, {0, all - 1, passes.large}, spill);
    passes.first = all - 1;
  }
  for (size_t done = 0, piece = 0; done < width; done += piece) {
    piece = in_pieces && width - done >= 2 * most ? most : width - done;
    std::byte* const part = passes.first == 0 ? spill : spill + done * loops.lane_size;
    loops.add_block(block, piece, passes, part);
    loops.drain(part, ElementsIn(loops, piece), block, sink, ElementsIn(loops, column + done));
    block.data += piece * loops.value_size;
  }
}

void FoldStrips(const InnerLoops& loops, const Matrix& matrix, int64_t first_index,
                const Sink& given) {
  const size_t size = ValuesIn(loops, matrix.columns);
  const size_t stride = ValuesIn(loops, matrix.stride);
  const size_t rows = matrix.rows;
  const size_t strip = kStripBytes / kCacheLine * loops.line;
  Spill spill;
  // A small matrix is one block, and the loops below would cost a tenth of it.
  if (rows <= loops.column_steps && std::max(size, stride) < strip) {
    const ColumnBlock block = {matrix.data, rows, stride, first_index, matrix.ahead};
    loops.add_block(block, size, AllPasses(loops, rows, size), spill.lanes);
    return loops.drain(spill.lanes, matrix.columns, block, given, 0);
  }
  Sink sink = given;
  for (size_t row = 0; row < rows; row += loops.column_steps, sink.fresh = false) {
    for (size_t column = 0; column < size; column += strip) {
      const ColumnBlock block = {matrix.data + (row * stride + column) * loops.value_size,
                                 std::min(loops.column_steps, rows - row), stride,
                                 first_index + static_cast<int64_t>(row), matrix.ahead};
      FoldStrip(loops, block, std::min(strip, size - column), spill.lanes, sink, column);
    }
  }
}

// The panels of each run in a batch. A few more are taken if a drain then has only whole vectors.
size_t PanelsInRun(const InnerLoops& loops, size_t width) {
  const size_t least = std::max<size_t>(kRunOutputs / width, 1);
  const size_t unit = loops.line >> std::countr_zero(width | loops.line);
  return unit * width > kMostRunOutputs ? least : (least + unit - 1) & -unit;
}

// Hands that many `panels`, of which `block` is the first, to `add` in batches, and drains each.
void FoldBatches(const InnerLoops& loops, InnerLoops::AddBatch add, ColumnBlock block,
                 size_t panels, const Sink& sink, size_t first_output) {
  const size_t width = block.stride;
  const size_t bytes = block.panel_size * loops.value_size;
  const size_t outputs = ElementsIn(loops, width);
  const size_t most = PanelsInRun(loops, width);
  // Panels from distant quarters make long runs of memory, if there is enough of it.
  const bool in_order = panels * bytes < kLargePanelBytes;
  const size_t runs = in_order ? 1 : kRuns;
  const size_t length = in_order ? panels : (panels + kRuns - 1) / kRuns;
  Batch batch = {.step = in_order ? kRuns * bytes : bytes,
                 .segment = in_order ? 0 : most * width + loops.lanes};
  // The last run ends with the panels, and so may repeat some.
  const auto start = [&](size_t r) { return in_order ? r : std::min(r * length, panels - length); };
  for (size_t r = 0; r < kRuns; ++r) batch.offsets[r] = start(r) * bytes;
  // In a single run, what is wanted next lies beyond all that a set reads.
  if (in_order) {
    block.ahead +=
        block.pieces > 1 ? block.pieces * block.piece_stride * loops.value_size : batch.step;
  }

  Spill spill;
  const std::byte* const data = block.data;
  for (size_t done = 0, count = 0; done < length; done += count) {
    count = std::min(in_order ? kRuns * most : most, length - done);
    batch.count = in_order ? (count + kRuns - 1) / kRuns : count;
    batch.last_panels = in_order ? (count - 1) % kRuns + 1 : kRuns;
    block.data = data + done * bytes;
    add(block, batch, spill.lanes);
    for (size_t r = 0; r < runs; ++r) {
      const size_t panel = start(r) + done;
      const size_t repeated = std::min(std::max(r * length, panel) - panel, count);
      block.data = data + (panel + repeated) * bytes;
      loops.drain(spill.lanes + (r * batch.segment + repeated * width) * loops.lane_size,
                  (count - repeated) * outputs, block, sink,
                  first_output + (panel + repeated) * outputs);
    }
  }
}

// How many of `count` things that lie `stride` apart end at least `beyond` before the last does.
size_t FarFromEnd(size_t count, size_t stride, size_t beyond) {
  return beyond == 0 ? count : count - std::min(count, (beyond - 1) / stride + 1);
}

// How far past a row of `size` the inner loops read, since they load whole vectors.
size_t ReadBeyond(const InnerLoops& loops, size_t size) {
  return loops.lanes - std::min(size, loops.lanes);
}

// The last panels are copied, if `add` must not read `beyond` them.
void FoldInBatches(const InnerLoops& loops, InnerLoops::AddBatch add, ColumnBlock block,
                   size_t panels, size_t beyond, const Sink& sink) {
  const size_t stride = block.panel_size;
  const size_t in_place = FarFromEnd(panels, stride, beyond);
  if (in_place != 0) FoldBatches(loops, add, block, in_place, sink, 0);
  if (in_place == panels) return;
  alignas(kCacheLine) std::byte copy[(kMostPanelSide + 2) * kCacheLine];
  const size_t count = panels - in_place;
  const size_t bytes = ((count - 1) * stride + block.rows * block.stride) * loops.value_size;
  std::memcpy(copy, block.data + in_place * stride * loops.value_size, bytes);
  std::memset(copy + bytes, 0, kCacheLine);
  block.data = copy;
  FoldBatches(loops, add, block, count, sink, ElementsIn(loops, in_place * block.stride));
}

void FoldPanels(const InnerLoops& loops, const Matrix& matrix, int64_t first_index, Sink sink) {
  const size_t width = ValuesIn(loops, matrix.columns);
  const size_t rows = matrix.rows;
  const bool tiny = width <= loops.lanes && rows <= kTinyRows && rows * width <= loops.line;
  for (size_t row = 0; row < rows; row += loops.column_steps, sink.fresh = false) {
    FoldInBatches(
        loops, tiny ? loops.add_tiny_panels : loops.add_panels,
        {matrix.data + row * width * loops.value_size, std::min(loops.column_steps, rows - row),
         width, first_index + static_cast<int64_t>(row), matrix.ahead, rows * width},
        matrix.panels, ReadBeyond(loops, width), sink);
  }
}

void FoldShortRows(const InnerLoops& loops, const Matrix& matrix, int64_t first_index, Sink sink) {
  const size_t size = matrix.columns;
  const size_t stride = matrix.stride;
  const size_t panels = matrix.panels;
  const size_t panel_size = matrix.rows * stride;
  const size_t beyond = ReadBeyond(loops, size);
  // The rows of several panels are the pieces of one, if they can be read in place.
  const size_t in_place = FarFromEnd(panels, panel_size, beyond);
  for (size_t panel = 0, pieces = 1; panel < panels; panel += pieces, sink.fresh = false) {
    pieces = panel + 1 < in_place ? std::min(loops.short_row / size, in_place - panel) : 1;
    const auto index = first_index + static_cast<int64_t>(panel * size);
    FoldInBatches(loops, loops.add_short_rows,
                  {matrix.data + panel * panel_size * loops.value_size, size, 1, index,
                   matrix.ahead, stride, pieces, panel_size},
                  matrix.rows, panel < in_place ? 0 : beyond, sink);
  }
}

}  // namespace

void PadRows(const std::byte* data, size_t rows, size_t stride_bytes, size_t row_bytes,
             std::byte* lines) {
  for (size_t r = 0; r < rows; ++r) {
    std::memset(lines + r * kCacheLine, 0, kCacheLine);
    std::memcpy(lines + r * kCacheLine, data + r * stride_bytes, row_bytes);
  }
}

const std::byte* FindRuns(LazyCopy& lazy, const std::byte* data, size_t gap, size_t runs,
                          size_t bytes, uintptr_t (&offsets)[kRuns]) {
  const std::byte* first = lazy.Find(data, bytes);
  for (size_t r = 1; r < kRuns; ++r) {
    offsets[r] = r >= runs ? 0
                           : reinterpret_cast<uintptr_t>(lazy.Find(data + r * gap, bytes)) -
                                 reinterpret_cast<uintptr_t>(first);
  }
  return first;
}

void FoldKernel::Rows(const Matrix& matrix, int64_t first_index, const Sink& sink) const {
  if (static_cast<size_t>(matrix.columns) <= loops->short_row) {
    return FoldShortRows(*loops, matrix, first_index, sink);
  }
  Matrix panel = matrix;
  Sink to = sink;
  for (int64_t i = 0; i < matrix.panels; ++i, to.fresh = false) {
    FoldLongRows(*loops, panel, first_index + i * matrix.columns, to);
    panel.data += ValuesIn(*loops, matrix.rows * matrix.stride) * loops->value_size;
  }
}

void FoldKernel::Columns(const Matrix& matrix, int64_t first_index, const Sink& sink) const {
  if (matrix.panels > 1) return FoldPanels(*loops, matrix, first_index, sink);
  FoldStrips(*loops, matrix, first_index, sink);
}

bool FoldKernel::Writes(const Finishing& finishing, bool by_rows) const {
  if (loops == nullptr || loops->writes == nullptr) return false;
  const size_t most = by_rows ? loops->short_row : loops->column_steps;
  return static_cast<size_t>(finishing.reduced) <= most && loops->writes(finishing);
}

}  // namespace sumac::cpu
