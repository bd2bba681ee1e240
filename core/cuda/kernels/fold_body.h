// The kernel that reads the input, for every shape. Tiling (launch.h) says how it covers a box.

#ifndef SUMAC_CORE_CUDA_KERNELS_FOLD_BODY_H_
#define SUMAC_CORE_CUDA_KERNELS_FOLD_BODY_H_

#include <cstddef>
#include <cstdint>

#include "core/cuda/kernels/block.h"
#include "core/cuda/kernels/carriers.h"
#include "core/cuda/launch.h"

namespace sumac::cuda {

// One tile of a box. Those at the far edges are smaller than Tiling::tile.
struct Tile {
  Extents size;
  // Of its first element: the bytes from the launch's input, the output, and the index there.
  uint32_t offset = 0;
  uint32_t output = 0;
  uint32_t index = 0;
};

SUMAC_HD_INLINE uint32_t OffsetOf(const FarDims& dims, uint32_t index) {
  uint32_t offset = 0;
  SUMAC_NO_UNROLL
  for (uint32_t i = 0; i < dims.rank; ++i) offset += dims.size[i].Take(index) * dims.stride[i];
  return offset;
}

// Sets what the tiles of a patch have in common.
SUMAC_HD_INLINE Tile LocatePatch(const Tiling& t, uint32_t patch, uint32_t element_bytes) {
  const uint32_t width = t.width_tiles.Take(patch) * t.tile.width;
  const uint32_t batch = t.batch_tiles.Take(patch) * t.tile.batch;
  Tile tile;
  tile.size.width = Min(t.tile.width, t.box.width - width);
  tile.size.batch = Min(t.tile.batch, t.box.batch - batch);
  tile.offset =
      t.skew + OffsetOf(t.far_kept, patch) + batch * t.batch_stride + width * element_bytes;
  tile.output = (patch * t.box.batch + batch) * t.box.width + width;
  return tile;
}

SUMAC_HD_INLINE Tile LocateStep(const Tiling& t, Tile tile, uint32_t step) {
  const uint32_t depth = t.depth_tiles.Take(step) * t.tile.depth;
  const uint32_t outer = t.outer_tiles.Take(step) * t.tile.outer;
  tile.size.depth = Min(t.tile.depth, t.box.depth - depth);
  tile.size.outer = Min(t.tile.outer, t.box.outer - outer);
  tile.offset += OffsetOf(t.far_reduced, step) + outer * t.outer_stride + depth * t.depth_stride;
  tile.index = (step * t.box.outer + outer) * t.box.depth + depth;
  return tile;
}

// One thread's share of copying the segments, of `bytes` each, of a tile that starts `lead` bytes
// after `from`. The thread keeps to one place within them, which leaves the inner loop little to
// do.
SUMAC_HD_INLINE void CopySegments(const Tiling& t, const Extents& size, uint32_t lead,
                                  uint32_t bytes, const std::byte* from, std::byte* shared,
                                  uint32_t thread) {
  const uint32_t chunk_lane = t.chunk_lanes.Take(thread);
  const uint32_t segment_lane = t.segment_lanes.Take(thread);
  if (thread >= t.copy_outer_lanes) return;
  const uint32_t outers = t.cut == Cut::kOuter ? 1 : size.outer;
  uint32_t segments = t.cut == Cut::kDepth ? size.depth : size.batch;
  if (t.cut == Cut::kOuter) segments = size.outer;
  const uint32_t lanes = t.segment_lanes.value;
  SUMAC_NO_UNROLL
  for (uint32_t at = chunk_lane * kChunk; at < bytes + t.most_lead;
       at += t.chunk_lanes.value * kChunk) {
    SUMAC_NO_UNROLL
    for (uint32_t outer = thread; outer < outers; outer += t.copy_outer_lanes) {
      uint32_t source = lead + at + outer * t.outer_stride + segment_lane * t.segment_stride;
      uint32_t target = lead + at + outer * t.outer_pitch + segment_lane * t.segment_pitch;
      SUMAC_NO_UNROLL
      for (uint32_t segment = segment_lane; segment < segments; segment += lanes) {
        const uint32_t before = source % kChunk;
        if (at < before + bytes) StartCopy(shared + (target - before), from + (source - before));
        source += lanes * t.segment_stride;
        target += lanes * t.segment_pitch;
      }
    }
  }
}

// One thread's share of copying a tile. Its first element lands `tile.offset % kChunk` bytes in.
SUMAC_HD_INLINE void CopyTile(const Tiling& t, const Tile& tile, uint32_t element_bytes,
                              const std::byte* input, std::byte* shared, uint32_t thread) {
  const uint32_t lead = tile.offset % kChunk;
  const std::byte* from = input + (tile.offset - lead);
  uint32_t bytes = tile.size.width * element_bytes;
  if (t.cut < Cut::kDepth) bytes *= tile.size.depth;
  if (t.cut < Cut::kBatch) bytes *= tile.size.batch;
  if (t.cut == Cut::kNowhere) {
    const uint32_t end = lead + bytes * tile.size.outer;
    SUMAC_NO_UNROLL
    for (uint32_t at = thread * kChunk; at < end; at += t.grid.threads * kChunk) {
      StartCopy(shared + at, from + at);
    }
  } else {
    CopySegments(t, tile.size, lead, bytes, from, shared, thread);
  }
  FinishCopies();
}

// Some of the `count` elements that lie along the depth from byte `start` of shared memory.
struct Share {
  uint32_t start;
  uint32_t count;
  uint32_t index;  // Of the first of them all.
  uint32_t lane;
  uint32_t lanes;
};

template <bool kMayTakeChunks, class Fold>
SUMAC_HD_INLINE void FoldShare(const FoldLaunch& launch, const std::byte* shared,
                               const Share& share, Fold& fold) {
  using Bits = typename Fold::Bits;
  constexpr uint32_t kSize = sizeof(Bits);
  constexpr uint32_t kPerChunk = kChunk / kSize;
  // Enough loads at once to hide the latency of shared memory.
  constexpr uint32_t kBatch = kSize == 1 ? 8 : 4;
  const std::byte* first = shared + share.start;
  const uint32_t pitch = launch.tiling.depth_pitch;
  uint32_t i = share.lane;
  if constexpr (Fold::kLight && kMayTakeChunks && kPerChunk > 1) {
    if (launch.tiling.by_chunks) {
      const uint32_t head = Min(share.count, (0 - share.start) % kChunk / kSize);
      const uint32_t tail = head + (share.count - head) / kPerChunk * kPerChunk;
      SUMAC_NO_UNROLL
      for (; i < head; i += share.lanes) {
        fold.Add(Load<Bits>(first + i * kSize), share.index + i, launch.format);
      }
      SUMAC_NO_UNROLL
      for (i = head + share.lane * kPerChunk; i < tail; i += share.lanes * kPerChunk) {
        const auto chunk = Load<Chunk<Bits>>(first + i * kSize);
        SUMAC_UNROLL
        for (uint32_t j = 0; j < kPerChunk; ++j) {
          fold.Add(chunk.items[j], share.index + i + j, launch.format);
        }
      }
      i = tail + share.lane;
    }
  }
  const uint32_t hop = share.lanes * pitch;
  const std::byte* next = first + i * pitch;
  if constexpr (Fold::kLight) {
    SUMAC_NO_UNROLL
    for (; i + (kBatch - 1) * share.lanes < share.count; i += kBatch * share.lanes) {
      SUMAC_UNROLL
      for (uint32_t j = 0; j < kBatch; ++j) {
        fold.Add(Load<Bits>(next + j * hop), share.index + i + j * share.lanes, launch.format);
      }
      next += kBatch * hop;
    }
  }
  SUMAC_NO_UNROLL
  for (; i < share.count; i += share.lanes, next += hop) {
    fold.Add(Load<Bits>(next), share.index + i, launch.format);
  }
}

template <class Fold>
struct FoldBody {
  using Launch = FoldLaunch;
  using State = typename Fold::State;
  static constexpr uint32_t kThreads = kMaxFoldThreads;
  // A block either copies or folds, so it takes several to keep the memory busy.
  static constexpr uint32_t kResident = 5;
  static constexpr uint32_t kSize = sizeof(typename Fold::Bits);

  template <class Block>
  SUMAC_HD_INLINE static void Run(const FoldLaunch& launch, Block& block) {
    uint32_t split = block.index();
    const Tile patch = LocatePatch(launch.tiling, launch.tiling.patches.Take(split), kSize);
    if (launch.tiling.many_outputs) {
      FoldManyOutputs(launch, patch, block);
    } else {
      FoldInLanes(launch, patch, split, block);
    }
  }

 private:
  // Where a thread works in each tile.
  struct Seat {
    uint32_t width;
    uint32_t depth_lane;
    uint32_t batch;
    uint32_t outer_lane;
  };

  SUMAC_HD_INLINE static Seat SeatOf(const Tiling& t, uint32_t thread) {
    return {t.width.Take(thread), t.depth_lanes.Take(thread), t.batch.Take(thread), thread};
  }

  SUMAC_HD_INLINE static void Emit(const FoldLaunch& launch, const State& state, uint32_t split,
                                   uint32_t output) {
    if (launch.partials == nullptr) {
      FinishPlain(state, launch.format, launch.target, output);
    } else {
      static_cast<State*>(launch.partials)[split * launch.tiling.outputs + output] = state;
    }
  }

  template <class Block>
  SUMAC_HD_INLINE static void FoldManyOutputs(const FoldLaunch& launch, Tile tile, Block& block) {
    const Tiling& t = launch.tiling;
    tile.size.depth = t.box.depth;
    block.Each(
        [&](uint32_t thread) { CopyTile(t, tile, kSize, launch.input, block.shared(), thread); });
    block.Last([&](uint32_t thread) {
      SUMAC_NO_UNROLL
      for (uint32_t i = thread; i < tile.size.batch * tile.size.width; i += t.grid.threads) {
        uint32_t batch = i;
        const uint32_t width = t.width.Take(batch);
        const uint32_t start = tile.offset % kChunk + batch * t.batch_pitch + width * kSize;
        Fold fold;
        FoldShare<(kSize < 4)>(launch, block.shared(), {start, t.box.depth, 0, 0, 1}, fold);
        Emit(launch, fold.Close(launch.first_index, launch.format), 0, tile.output + i);
      }
    });
  }

  template <class Block>
  SUMAC_HD_INLINE static void FoldInLanes(const FoldLaunch& launch, const Tile& patch,
                                          uint32_t split, Block& block) {
    const Tiling& t = launch.tiling;
    typename Block::template PerThread<Fold> folds;
    SUMAC_NO_UNROLL
    for (uint32_t step = split; step < t.steps; step += t.splits) {
      const Tile tile = LocateStep(t, patch, step);
      block.Each(
          [&](uint32_t thread) { CopyTile(t, tile, kSize, launch.input, block.shared(), thread); });
      block.Each([&](uint32_t thread) {
        const Seat seat = SeatOf(t, thread);
        if (seat.width >= tile.size.width || seat.batch >= tile.size.batch ||
            seat.outer_lane >= t.outer_lanes) {
          return;
        }
        const uint32_t start =
            tile.offset % kChunk + seat.batch * t.batch_pitch + seat.width * kSize;
        SUMAC_NO_UNROLL
        for (uint32_t outer = seat.outer_lane; outer < tile.size.outer; outer += t.outer_lanes) {
          const Share share = {start + outer * t.outer_pitch, tile.size.depth,
                               tile.index + outer * t.box.depth, seat.depth_lane,
                               t.depth_lanes.value};
          FoldShare<true>(launch, block.shared(), share, folds[thread]);
        }
      });
    }

    // The states take the place of the last tile.
    auto* states = reinterpret_cast<State*>(block.shared());
    const uint32_t columns = t.batch.value * t.width.value;
    block.Each([&](uint32_t thread) {
      const Seat seat = SeatOf(t, thread);
      if (seat.outer_lane >= t.outer_lanes) return;
      const uint32_t lane = seat.outer_lane * t.depth_lanes.value + seat.depth_lane;
      states[lane * columns + seat.batch * t.width.value + seat.width] =
          folds[thread].Close(launch.first_index, launch.format);
    });
    MergeLanes(states, t.outer_lanes * t.depth_lanes.value, columns, block);
    block.Last([&](uint32_t thread) {
      if (thread >= patch.size.batch * patch.size.width) return;
      Emit(launch, states[thread], split, patch.output + thread);
    });
  }
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_FOLD_BODY_H_
