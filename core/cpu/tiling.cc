#include "core/cpu/tiling.h"

#include <algorithm>
#include <bit>

#include "core/cpu/kernels/kernels.h"
#include "core/tensor/box.h"

namespace sumac::cpu {
namespace {

// The widest vector. A kernel wants at least this much of a column's row at a time.
constexpr int64_t kVectorBytes = 64;
// A row kernel is quicker than transposing from here up; a complex one, from a vector up.
constexpr int64_t kLeastRowBytes = 20;
// Panels up to this size share a call of a kernel, if enough of them follow each other to pay for
// it. Those of tiny rows cost it the most.
constexpr int64_t kMostBatchedBytes = 2048;
constexpr int64_t kLeastBatchBytes = 512;
constexpr int64_t kLeastTinyBatchBytes = 2048;
constexpr int64_t kTinyRowBytes = 16;
// Their states, if any, stay in L2.
constexpr int64_t kBatchedOutputs = 8192;
// Below this many elements, calling a kernel for each panel costs more than gathering them.
constexpr int64_t kSmallPanel = 64;

// Each quarter is a run long enough for the hardware's prefetcher, and a second op finds the whole
// in L2.
constexpr int64_t kTileBytes = 256 << 10;
// Narrow rows are stacked up to the larger width, if that leaves enough of them to reach the
// smaller and to pay for merging a state for each column.
constexpr int64_t kMostStackedBytes = 2048;
constexpr int64_t kLeastStackedBytes = 256;
constexpr int64_t kLeastStackedRows = 32;
// The tile, its regrouped copy and its states share L1.
constexpr int64_t kRegroupedTileBytes = 4 << 10;
// Columns go in strips, as many rows at a time as fill this: about an L2, and rows enough that
// merging accumulators into states costs little.
constexpr int64_t kStripTileBytes = 512 << 10;
constexpr int64_t kMostStripRows = 128;
// A stream holds a band of whole rows, so very wide ones go fewer at a time.
constexpr int64_t kBandBytes = 32 << 20;
constexpr int64_t kLeastStripRows = 8;
constexpr int64_t kLeastBytesPerColumn = 32;

// Enough patches times parts to keep the largest machines evenly busy.
constexpr int64_t kWantedTasks = 512;
// A part is worth waking a thread for, and reads far more than the states that it leaves to merge.
constexpr int64_t kLeastPartBytes = 256 << 10;
constexpr int64_t kLeastPartBytesPerOutput = 512;
constexpr int64_t kMostPartStates = 1 << 18;

// An extent near `most` that cuts `size` evenly, in whole vectors where it is long enough.
int64_t EvenExtent(int64_t size, int64_t most, int64_t lanes) {
  if (size <= most) return size;
  const int64_t extent = DivideUp(size, DivideUp(size, std::max<int64_t>(most, 1)));
  return most < lanes ? extent : std::min(size, DivideUp(extent, lanes) * lanes);
}

// The rows that a tile takes at a time, however wide they are. A few more leave none over.
int64_t LeastStripRows(int64_t rows, int64_t element_size) {
  const int64_t least = std::max(kLeastStripRows, kLeastBytesPerColumn / element_size);
  const int64_t steps = std::max<int64_t>(rows / least, 1);
  return std::clamp(DivideUp(rows, steps), least, least + kLeastStripRows / 2);
}

// Rows that go in strips anyway go in narrower ones, down to half, if a tile then takes all of them
// and leaves no states to merge.
int64_t StripBytes(int64_t rows, int64_t row_bytes) {
  if (row_bytes <= kStripBytes || row_bytes > kBandBytes / rows) return kStripBytes;
  const int64_t fitting = kStripTileBytes / rows / kVectorBytes * kVectorBytes;
  return fitting < kStripBytes / 2 ? kStripBytes : std::min(fitting, kStripBytes);
}

}  // namespace

Tiling::Tiling(const Plan& plan) {
  for (const Dimension& dim : plan.dims) {
    axes_.push_back({std::max<int64_t>(dim.size, 1), dim.reduced});
  }
  const int64_t element_size = SizeOf(plan.dtype());
  ChooseLayout(plan.dtype());
  ChooseExtents(element_size);
  for (Axis& axis : axes_) {
    axis.tiles = DivideUp(axis.size, axis.extent);
    (axis.reduced ? steps_ : patches_) *= axis.tiles;
  }
  largest_ = At(0, 0);
  ChooseParts(element_size);
  if (plan.outputs == 0) patches_ = 0;
}

bool Tiling::SuitsBatches(DType dtype) const {
  if (axes_.size() < 3) return false;
  const auto axis = axes_.rbegin();
  const int64_t row_bytes = axis[0].size * SizeOf(dtype);
  const int64_t panel_bytes = axis[1].size * row_bytes;
  // Rows need a kernel that joins lanes, and a few elements to join.
  if (axis->reduced && (IsComplex(dtype) || row_bytes < kTinyRowBytes / 2)) return false;
  return std::max(axis[0].size, axis[1].size) <= kMostPanelSide &&
         panel_bytes <= kMostBatchedBytes &&
         axis[2].size * panel_bytes >=
             (row_bytes < kTinyRowBytes ? kLeastTinyBatchBytes : kLeastBatchBytes);
}

void Tiling::ChooseLayout(DType dtype) {
  const int64_t element_size = SizeOf(dtype);
  const Axis& inner = axes_.back();
  const int64_t rows = axes_[axes_.size() - 2].size;
  const int64_t row_bytes = inner.size * element_size;
  const auto ways = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::min(kMostStackedBytes / row_bytes, rows / kLeastStackedRows)));
  const bool narrow =
      row_bytes < (inner.reduced && !IsComplex(dtype) ? kLeastRowBytes : kVectorBytes);
  const bool tall = rows * element_size >= kVectorBytes;
  if (SuitsBatches(dtype)) {
    layout_ = Layout::kBatched;
  } else if (!inner.reduced && ways >= 4 && ways * row_bytes >= kLeastStackedBytes) {
    layout_ = Layout::kStacked;
    ways_ = ways;
  } else if (axes_.size() > 2 && (rows * inner.size < kSmallPanel || (narrow && !tall))) {
    layout_ = Layout::kGathered;
  } else if (narrow && tall) {
    layout_ = Layout::kTransposed;
  }
}

void Tiling::ChooseExtents(int64_t element_size) {
  const int64_t lanes = kVectorBytes / element_size;
  int64_t room = (regrouped() ? kRegroupedTileBytes : kTileBytes) / element_size;
  auto axis = axes_.rbegin();
  if (layout_ == Layout::kBatched) {
    if (!axis->reduced) room = std::min(room, kBatchedOutputs * axis[1].size);
  } else if (layout_ == Layout::kStacked) {
    Axis& columns = *axis++;
    Axis& rows = *axis++;
    columns.extent = columns.size;
    rows.extent = EvenExtent(rows.size, kMostStripRows * ways_, ways_);
    if (rows.extent < rows.size) return;
    room /= columns.size * rows.size;
  } else if (layout_ == Layout::kDirect && !axis->reduced) {
    Axis& columns = *axis++;
    Axis& rows = *axis++;
    const int64_t least = LeastStripRows(rows.size, element_size);
    const int64_t strip = StripBytes(rows.size, columns.size * element_size);
    columns.extent = EvenExtent(columns.size, strip / element_size, lanes);
    const int64_t fitting =
        std::min(kStripTileBytes / columns.extent, kBandBytes / columns.size) / element_size;
    const int64_t in_band = std::clamp(fitting, least, kMostStripRows);
    const bool whole_rows = columns.extent == columns.size;
    const int64_t most = std::max(in_band, whole_rows ? room / columns.size : 0);
    rows.extent = EvenExtent(rows.size, most, most > 2 * kLeastStripRows ? 4 : 1);
    if (!whole_rows || rows.extent < rows.size) return;
    room /= columns.size * rows.size;
  }
  // Whole dimensions from the last on, and a piece of the first that does not fit.
  for (; axis != axes_.rend(); ++axis) {
    axis->extent = EvenExtent(axis->size, room, lanes);
    if (axis->extent < axis->size) return;
    room /= axis->size;
  }
}

void Tiling::ChooseParts(int64_t element_size) {
  const int64_t part_bytes = std::max(kLeastPartBytes, largest_.outputs * kLeastPartBytesPerOutput);
  const int64_t parts = std::min({DivideUp(kWantedTasks, patches_),
                                  steps_ / DivideUp(part_bytes, largest_.elements() * element_size),
                                  kMostPartStates / largest_.outputs / patches_});
  steps_per_part_ = DivideUp(steps_, std::max<int64_t>(parts, 1));
}

Tile Tiling::At(int64_t patch, int64_t step) const {
  Tile tile = {.patch = patch, .step = step};
  int64_t stride = 1;
  int64_t output_stride = 1;
  int64_t index_stride = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    int64_t start = 0;
    if (axis->tiles > 1) {
      int64_t& rest = axis->reduced ? step : patch;
      start = rest % axis->tiles * axis->extent;
      rest /= axis->tiles;
    }
    const int64_t extent = std::min(axis->extent, axis->size - start);
    int64_t& own_stride = axis->reduced ? index_stride : output_stride;
    tile.offset += start * stride;
    (axis->reduced ? tile.first_index : tile.first_output) += start * own_stride;
    (axis->reduced ? tile.reduced : tile.outputs) *= extent;
    if (axis == axes_.rbegin()) tile.columns = extent;
    if (axis == axes_.rbegin() + 1) tile.rows = extent;
    stride *= axis->size;
    own_stride *= axis->size;
  }
  return tile;
}

Tile Tiling::InOrder(int64_t index) const {
  int64_t patch = 0;
  int64_t step = 0;
  int64_t patch_stride = 1;
  int64_t step_stride = 1;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    int64_t& stride = axis->reduced ? step_stride : patch_stride;
    (axis->reduced ? step : patch) += index % axis->tiles * stride;
    index /= axis->tiles;
    stride *= axis->tiles;
  }
  return At(patch, step);
}

int64_t Tiling::LivePatches() const {
  int64_t live = 1;
  bool revisited = false;
  for (const Axis& axis : axes_) {
    revisited |= axis.reduced && axis.tiles > 1;
    if (revisited && !axis.reduced) live *= axis.tiles;
  }
  return live;
}

}  // namespace sumac::cpu
