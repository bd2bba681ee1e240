// Launches the kernels of a plan, box by box. The GPU can reach its input and its results.

#ifndef SUMAC_CORE_CUDA_BOX_REDUCER_H_
#define SUMAC_CORE_CUDA_BOX_REDUCER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "core/cuda/boxes.h"
#include "core/cuda/runtime.h"
#include "core/cuda/tuning.h"
#include "core/plan/plan.h"

namespace sumac::cuda {

// All of its work goes into one queue, and none of its calls waits. For one thread at a time.
class BoxReducer {
 public:
  // Borrows its arguments. No box has more than `box_bytes`.
  BoxReducer(Runtime& runtime, Queue queue, const Plan& plan, const Tuning& tuning,
             int64_t box_bytes);

  const Boxes& boxes() const { return boxes_; }

  // Allocates. Call it once, first.
  absl::Status Start();

  // A *block* of this size has a byte for each result, which is set to 1 if an integer does not
  // fit; and from `offset(i)` on, result `i` for the outputs that the latest box has closed.
  int64_t block_bytes() const { return offsets_.back(); }
  int64_t offset(size_t i) const { return offsets_[i]; }
  bool may_misfit() const;

  // Folds the next box, whose elements are at `input`. A plan that gives states needs no block.
  absl::Status Fold(const Box& box, const std::byte* input, std::byte* block);

  // For such a plan: the states of the latest box's outputs, as the kernels carry them.
  const std::byte* states(size_t i, const Box& box) const;
  // Of a result, or of those states, for each output.
  int64_t output_bytes(size_t i) const;

 private:
  struct Folded {
    StateKernels kernels;
    ElementFormat format;
    // The states of the open outputs, where a later box or another state's finish needs them.
    Memory kept;
  };

  absl::Status FoldState(int state, const Box& box, const std::byte* input, std::byte* block);
  Target TargetOf(size_t result, const Box& box, std::byte* block) const;

  Runtime& runtime_;
  Queue queue_;
  const Plan& plan_;
  const Tuning& tuning_;
  Boxes boxes_;
  // The state that counts skipped NaNs, or -1.
  int nan_count_ = -1;
  std::vector<Folded> states_;
  absl::InlinedVector<int64_t, 4> offsets_ = {kMaxTargets};
  Memory partials_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_BOX_REDUCER_H_
