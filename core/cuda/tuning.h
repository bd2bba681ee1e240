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

  // Host threads, each with two streams and a ring of pinned slots.
  int pipelines = 4;
  int slots = 4;
  // A multiple of kChunk. Long enough that the calls for a slot cost little beside filling it.
  int64_t slot_bytes = 2 << 20;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_TUNING_H_
