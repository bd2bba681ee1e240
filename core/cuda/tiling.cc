#include "core/cuda/tiling.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/tensor/box.h"

namespace sumac::cuda {
namespace {

// Shorter rows would be mostly the elements before their first and after their last whole chunk.
constexpr int64_t kLeastBytesForChunks = 64;
// Rows whose length is a multiple of this start in few of shared memory's banks, unless padded.
constexpr int64_t kConflictingBytes = 32;
// A lane with fewer elements than this in a tile costs more to merge than it saves.
constexpr int64_t kLeastPerLane = 4;

// The size of each piece when `size` is cut evenly into pieces of at most `most`; a multiple of
// `unit` if that takes no more of them.
int64_t EvenPiece(int64_t size, int64_t most, int64_t unit = 1) {
  most = std::max<int64_t>(most, 1);
  if (size <= most) return size;
  if (most < unit) unit = 1;
  return DivideUp(DivideUp(size, DivideUp(size, most / unit * unit)), unit) * unit;
}

// The least pitch that keeps segments of `bytes` from sharing a chunk, and is `stride` modulo one.
int64_t PitchFor(int64_t bytes, int64_t stride) {
  const int64_t least = bytes + kChunk - 1;
  return least + ((stride - least) & (kChunk - 1));
}

// Tiling in numbers that are easier to work with.
class Tiler {
 public:
  Tiler(std::span<const Dimension> dims, uint32_t skew, const FoldTraits& fold,
        const Tuning& tuning)
      : fold_(fold), tuning_(tuning), size_(fold.element_bytes), threads_(tuning.fold_threads) {
    t_.skew = skew;
    TakeDims(dims);
    ChooseTile();
    LayOutSegments();
    SeatThreads();
    SplitSteps();
  }

  const Tiling& tiling() const { return t_; }

 private:
  void TakeDims(std::span<const Dimension> dims) {
    const auto take = [&](bool reduced) -> uint32_t {
      if (dims.empty() || dims.back().reduced != reduced) return 1;
      const int64_t size = dims.back().size;
      dims = dims.first(dims.size() - 1);
      return static_cast<uint32_t>(size);
    };
    t_.box.width = take(false);
    t_.box.depth = take(true);
    t_.box.batch = take(false);
    t_.box.outer = take(true);
    t_.depth_stride = t_.box.width * size_;
    t_.batch_stride = t_.box.depth * t_.depth_stride;
    t_.outer_stride = t_.box.batch * t_.batch_stride;
    int64_t stride = int64_t{t_.box.outer} * t_.outer_stride;
    for (; !dims.empty(); dims = dims.first(dims.size() - 1)) {
      const auto [size, reduced] = dims.back();
      FarDims& far = reduced ? t_.far_reduced : t_.far_kept;
      far.size[far.rank] = Divisor::Of(size);
      far.stride[far.rank++] = stride;
      (reduced ? far_reduced_ : far_kept_) *= size;
      stride *= size;
    }
    t_.outputs = far_kept_ * t_.box.batch * t_.box.width;
  }

  // How many segments a tile takes: its budget of elements, with an eighth more for padding.
  int64_t SegmentsThatFit(int64_t bytes, int64_t pitch) const {
    return std::min(tuning_.tile_bytes / bytes,
                    (tuning_.tile_bytes + tuning_.tile_bytes / 8) / pitch);
  }

  // Grows the tile from its innermost dimension outwards. It takes several of `batch` only when it
  // has all of `depth` and `width`, and several of `outer` only when it has all of `depth`.
  void ChooseTile() {
    const Extents& box = t_.box;
    Extents& tile = t_.tile;
    // Only without further steps can a thread be done with an output, and take another.
    const bool one_step = box.outer == 1 && far_reduced_ == 1;
    const int64_t columns_that_fit = tuning_.tile_bytes / (box.depth * size_);
    int64_t widest = threads_;
    if (one_step && columns_that_fit >= 2 * threads_) {
      widest = box.width <= columns_that_fit ? box.width : columns_that_fit / threads_ * threads_;
    }
    tile.width = EvenPiece(box.width, widest, widest > threads_ ? threads_ : 2 * kChunk / size_);

    const bool cut_by_depth = tile.width < box.width;
    const int64_t line_bytes = tile.width * size_;
    t_.depth_pitch = cut_by_depth ? PitchFor(line_bytes, t_.depth_stride) : t_.depth_stride;
    // Whole chunks for each of a row's lanes.
    const int64_t depth_unit = box.width == 1 ? threads_ * kChunk / size_ : 1;
    tile.depth = EvenPiece(box.depth, SegmentsThatFit(line_bytes, t_.depth_pitch), depth_unit);
    if (tile.depth < box.depth && tile.width > threads_) {
      // The padding did not leave room for all of the depth after all.
      tile.width = EvenPiece(box.width, threads_, 2 * kChunk / size_);
      t_.depth_pitch = PitchFor(tile.width * size_, t_.depth_stride);
      tile.depth = EvenPiece(box.depth, SegmentsThatFit(tile.width * size_, t_.depth_pitch));
    }
    t_.cut = tile.width < box.width ? Cut::kDepth : Cut::kNowhere;
    t_.batch_pitch = tile.depth * t_.depth_pitch;
    if (tile.depth < box.depth) return;

    if (t_.cut == Cut::kNowhere && box.batch > 1) {
      const bool pad = t_.batch_stride % kConflictingBytes == 0 && tile.width < kChunk * 2 &&
                       t_.batch_stride * 16 <= tuning_.tile_bytes;
      if (pad) t_.batch_pitch = PitchFor(t_.batch_stride, t_.batch_stride);
      int64_t most = SegmentsThatFit(t_.batch_stride, t_.batch_pitch);
      if (!one_step || most * tile.width < 2 * threads_)
        most = std::min(most, threads_ / tile.width);
      tile.batch = EvenPiece(box.batch, most, tile.width == 1 && most > threads_ ? threads_ : 1);
      if (pad) t_.cut = Cut::kBatch;
    }
    t_.many_outputs = int64_t{tile.batch} * tile.width > threads_;

    const int64_t slab_bytes = int64_t{tile.batch} * t_.batch_pitch;
    const bool contiguous = t_.cut == Cut::kNowhere && tile.batch == box.batch;
    t_.outer_pitch = contiguous ? slab_bytes : PitchFor(slab_bytes, t_.outer_stride);
    tile.outer = EvenPiece(box.outer, SegmentsThatFit(slab_bytes, t_.outer_pitch));
    if (t_.cut == Cut::kNowhere && tile.outer > 1 && !contiguous) t_.cut = Cut::kOuter;
  }

  void LayOutSegments() {
    const Extents& tile = t_.tile;
    int64_t bytes = int64_t{tile.batch} * t_.batch_pitch;
    int64_t segments = tile.outer;
    t_.segment_stride = t_.outer_stride;
    t_.segment_pitch = t_.outer_pitch;
    if (t_.cut == Cut::kBatch) {
      bytes = t_.segment_stride = t_.batch_stride;
      t_.segment_pitch = t_.batch_pitch;
      segments = tile.batch;
    } else if (t_.cut == Cut::kDepth) {
      bytes = tile.width * size_;
      t_.segment_stride = t_.depth_stride;
      t_.segment_pitch = t_.depth_pitch;
      segments = tile.depth;
    }
    const bool aligned = (t_.skew | bytes | t_.segment_stride) % kChunk == 0;
    t_.most_lead = aligned ? 0 : kChunk - size_;
    const int64_t chunk_lanes = EvenPiece(DivideUp(bytes + t_.most_lead, kChunk), threads_);
    const int64_t segment_lanes = std::min(segments, threads_ / chunk_lanes);
    t_.chunk_lanes = Divisor::Of(chunk_lanes);
    t_.segment_lanes = Divisor::Of(segment_lanes);
    t_.copy_outer_lanes = threads_ / (chunk_lanes * segment_lanes);
    const int64_t extent =
        int64_t{tile.outer - 1} * t_.outer_pitch + int64_t{tile.batch} * t_.batch_pitch;
    const int64_t states = t_.many_outputs ? 0 : threads_ * fold_.state_bytes;
    t_.grid.threads = threads_;
    t_.grid.shared_bytes = std::max(DivideUp(extent + kChunk - 1, kChunk) * kChunk, states);
  }

  void SeatThreads() {
    const Extents& tile = t_.tile;
    const int64_t lanes = std::max<int64_t>(threads_ / (int64_t{tile.batch} * tile.width), 1);
    t_.outer_lanes = EvenPiece(tile.outer, lanes);
    const int64_t depth_lanes =
        std::clamp<int64_t>(tile.depth / kLeastPerLane, 1, lanes / t_.outer_lanes);
    t_.width = Divisor::Of(tile.width);
    t_.batch = Divisor::Of(tile.batch);
    t_.depth_lanes = Divisor::Of(depth_lanes);
    const bool aligned = (t_.skew | t_.batch_stride) % kChunk == 0;
    t_.by_chunks = t_.box.width == 1 && (aligned || tile.depth * size_ >= kLeastBytesForChunks);
  }

  void SplitSteps() {
    const Extents& box = t_.box;
    const Extents& tile = t_.tile;
    t_.outer_tiles = Divisor::Of(DivideUp(box.outer, tile.outer));
    t_.batch_tiles = Divisor::Of(DivideUp(box.batch, tile.batch));
    t_.depth_tiles = Divisor::Of(DivideUp(box.depth, tile.depth));
    t_.width_tiles = Divisor::Of(DivideUp(box.width, tile.width));
    const int64_t patches = far_kept_ * t_.batch_tiles.value * t_.width_tiles.value;
    const int64_t steps = far_reduced_ * t_.outer_tiles.value * t_.depth_tiles.value;
    const int64_t per_step =
        DivideUp(tile.outer, t_.outer_lanes) * DivideUp(tile.depth, t_.depth_lanes.value);
    // Half of the wanted blocks are enough to do without partial states.
    const int64_t wanted = std::max<int64_t>(tuning_.wanted_blocks / patches, 1);
    const int64_t steps_each =
        std::min(DivideUp(steps, wanted), std::max<int64_t>(fold_.longest_run / per_step, 1));
    t_.patches = Divisor::Of(patches);
    t_.steps = steps;
    t_.splits = DivideUp(steps, steps_each);
    t_.grid.blocks = patches * t_.splits;
  }

  const FoldTraits& fold_;
  const Tuning& tuning_;
  const int64_t size_;
  const int64_t threads_;
  int64_t far_kept_ = 1;
  int64_t far_reduced_ = 1;
  Tiling t_;
};

}  // namespace

Tiling PlanTiling(std::span<const Dimension> dims, uint32_t skew, const FoldTraits& fold,
                  const Tuning& tuning) {
  return Tiler(dims, skew, fold, tuning).tiling();
}

MergeLaunch PlanMerge(int64_t splits, int64_t outputs, int64_t state_bytes, const Tuning& tuning) {
  const int64_t threads = tuning.merge_threads;
  // As many lanes as have a pair to merge, while the blocks still run all at once.
  const auto most_lanes = std::min({splits / 2, threads, tuning.wanted_blocks * 32 / outputs});
  const auto lanes = static_cast<int64_t>(std::bit_floor(std::max<uint64_t>(most_lanes, 1)));
  MergeLaunch launch;
  launch.splits = splits;
  launch.outputs = outputs;
  launch.outputs_per_block = Divisor::Of(threads / lanes);
  launch.grid.blocks = DivideUp(outputs, threads / lanes);
  launch.grid.threads = threads;
  launch.grid.shared_bytes = threads * state_bytes;
  return launch;
}

GatherLaunch PlanGather(const std::byte* base, const StridedLayout& layout, int64_t element_bytes,
                        int64_t offset, int64_t bytes, const Tuning& tuning) {
  // Sizes and strides in bytes, innermost first, with neighbours merged where no gap parts them.
  absl::InlinedVector<std::pair<uint64_t, uint64_t>, 6> dims = {{element_bytes, 1}};
  for (size_t i = layout.shape.size(); i-- > 0;) {
    if (layout.shape[i] == 1) continue;
    const uint64_t stride = layout.strides[i] * element_bytes;
    if (stride == dims.back().first * dims.back().second) {
      dims.back().first *= layout.shape[i];
    } else {
      dims.emplace_back(layout.shape[i], stride);
    }
  }
  GatherLaunch launch;
  launch.input = base + layout.offset * element_bytes;
  uint64_t all =
      kChunk | offset | bytes | reinterpret_cast<uintptr_t>(launch.input) | dims[0].first;
  for (size_t i = 1; i < dims.size(); ++i) all |= dims[i].second;
  launch.unit_bytes = 1U << std::countr_zero(all);
  dims[0] = {dims[0].first / launch.unit_bytes, launch.unit_bytes};
  for (const auto& [size, stride] : dims) {
    if (size == 1 && dims.size() > 1) continue;
    launch.size[launch.rank] = size;
    launch.stride[launch.rank++] = stride;
  }
  launch.first = offset / launch.unit_bytes;
  launch.count = bytes / launch.unit_bytes;
  launch.grid.threads = tuning.fold_threads;
  launch.grid.blocks = DivideUp(launch.count, tuning.fold_threads);
  return launch;
}

}  // namespace sumac::cuda
