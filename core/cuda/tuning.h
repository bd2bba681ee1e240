// The sizes by which work on a GPU is cut up. Tests shrink them, so that small tensors take the
// paths of large ones. The order of arithmetic depends on them, and never on the GPU.

#ifndef SUMAC_CORE_CUDA_TUNING_H_
#define SUMAC_CORE_CUDA_TUNING_H_

#include <cstdint>

#include "core/cuda/launch.h"

namespace sumac::cuda {

struct Tuning {
  // A multiple of kChunk.
  int64_t fold_threads = kMaxFoldThreads;
  // With its padding, five fit in the shared memory of a multiprocessor of an H100, four in an
  // A100's. At least 64 bytes a thread.
  int64_t tile_bytes = 32 << 10;
  // Reduced axes are split until there are this many blocks: several times what a large GPU holds
  // at once, so that the last of them leave it idle only briefly.
  int64_t wanted_blocks = 4096;
  // A power of two.
  int64_t merge_threads = kMaxMergeThreads;

  // Boxes of a tensor that is on the GPU already.
  int64_t stored_box_bytes = kMaxBoxBytes;
  // Boxes that are copied or gathered first. A job holds two, so that one fills while the other is
  // folded.
  int64_t staged_box_bytes = 16 << 20;
  int64_t gathered_box_bytes = 128 << 20;
  // Bounds the memory for a box's states and results. It counts outputs and not bytes, so that an
  // op's order of arithmetic does not depend on the other ops.
  int64_t box_outputs = 1 << 26;

  // About what a large GPU holds at once. A sweep's outputs are shared out until it has this many,
  // as far as their tables (sweep_launch.h) fit in `table_bytes`, which is under 2 GiB.
  int64_t sweep_threads = 1 << 18;
  int64_t table_bytes = 256 << 20;

  // Results up to this size are written by the kernels straight to a slot. At most `slot_bytes`.
  int64_t direct_bytes = 64 << 10;
  // From this size on they are lent pinned memory, of which a GPU has at most the next.
  int64_t lent_bytes = 1 << 20;
  int64_t all_lent_bytes = 512 << 20;

  // Host threads, each with two streams and a ring of pinned slots.
  int pipelines = 4;
  int slots = 3;
  // Multiples of kChunk. Each piece of a slot may be filled by a thread of its own.
  int64_t slot_bytes = 8 << 20;
  int64_t piece_bytes = 1 << 20;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_TUNING_H_
