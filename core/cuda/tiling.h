// Plans the launches of the kernels. Touches no elements, and no GPU.

#ifndef SUMAC_CORE_CUDA_TILING_H_
#define SUMAC_CORE_CUDA_TILING_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/cuda/launch.h"
#include "core/cuda/tuning.h"
#include "core/plan/plan.h"
#include "core/tensor/slice.h"

namespace sumac::cuda {

// What a tiling must know of the fold that it is for.
struct FoldTraits {
  int64_t element_bytes = 0;
  int64_t state_bytes = 0;
  int64_t longest_run = 0;
};

// For a box with elements, the first of which lies `skew` bytes into a chunk.
Tiling PlanTiling(std::span<const Dimension> dims, uint32_t skew, const FoldTraits& fold,
                  const Tuning& tuning);

// Sets all but the format, the addresses and the targets.
MergeLaunch PlanMerge(int64_t splits, int64_t outputs, int64_t state_bytes, const Tuning& tuning);

// The launch that gathers `bytes`, from `offset` on, of what `layout` selects of the tensor at
// `base`. The caller sets `out`, to an address aligned to a chunk.
GatherLaunch PlanGather(const std::byte* base, const StridedLayout& layout, int64_t element_bytes,
                        int64_t offset, int64_t bytes, const Tuning& tuning);

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_TILING_H_
