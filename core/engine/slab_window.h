// What a job on slabs reads, and how much of it is under way at once. That never changes a result.

#ifndef SUMAC_CORE_ENGINE_SLAB_WINDOW_H_
#define SUMAC_CORE_ENGINE_SLAB_WINDOW_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/chunks/slab_grid.h"

namespace sumac {

// A tensor of which each slab gets its part.
struct SlabFeed {
  // What a slab has of it.
  Box Of(const Box& slab) const;

  std::shared_ptr<const ChunkSelection> selection;
  // For each of its axes, the grid's; or -1 for one of size 1.
  Shape axes;
  // Where it begins in a slab's buffer.
  int64_t offset = 0;
};

struct SlabCourse {
  // The grid's own selection is its one feed.
  static SlabCourse Of(std::shared_ptr<const SlabGrid> grid);

  void AddFeed(std::shared_ptr<const ChunkSelection> selection, Shape axes);

  std::shared_ptr<const SlabGrid> grid;
  std::vector<SlabFeed> feeds;
  // Of the buffer of a slab.
  int64_t slab_bytes = 0;
  // Whether slabs are so large that all workers share one.
  bool shared = false;
  // Whether a feed waits for a caller to send it.
  bool piped = false;
  // Whether the work on a slab waits for a GPU, and so has no place on a worker.
  bool sink_waits = false;
  // Progress is reported as that of this pass of so many.
  int pass = 0;
  int passes = 1;
};

struct SlabWindow {
  // What the job's sink allocates in a window, results included.
  using SinkMemory = absl::FunctionRef<int64_t(const SlabWindow&)>;

  // As wide as is of use, or as fits in `room` bytes. The narrowest may take more.
  static SlabWindow For(const SlabCourse& course, SinkMemory sink_memory, int threads,
                        int64_t room);

  static int64_t Aligned(int64_t bytes) { return (bytes + 63) / 64 * 64; }
  // Of all the buffers below.
  int64_t buffer_bytes() const {
    return runners * Aligned(scratch_bytes) + slabs * Aligned(slab_bytes) +
           groups * Aligned(group_bytes);
  }

  bool remote = false;
  // Workers; slabs that have a buffer; groups that are being read or wait to be decoded, and of
  // those the ones that are being read.
  int64_t runners = 1;
  int64_t slabs = 1;
  int64_t groups = 1;
  int64_t reads = 1;
  int64_t pieces_in_group = 1;
  // Of the buffer of each runner, slab and group.
  int64_t scratch_bytes = 0;
  int64_t slab_bytes = 0;
  int64_t group_bytes = 0;
  // All that the job allocates, results included.
  int64_t memory_bytes = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SLAB_WINDOW_H_
