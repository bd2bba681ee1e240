// Launches the kernels of a plan, box by box. Its input and its results are in the GPU's memory.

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

  // Folds the next box, whose elements are at `input`.
  absl::Status Fold(const Box& box, const std::byte* input);

  // Result `i` for the outputs that the latest box has closed, and its size for each of them.
  // States are those that the kernels carry.
  const std::byte* results(size_t i, const Box& box) const;
  int64_t output_bytes(size_t i) const;
  // A byte for each result, which is 1 once an integer has not fitted. Null if all must fit.
  const std::byte* misfits() const { return misfits_.data(); }

 private:
  struct Folded {
    StateKernels kernels;
    ElementFormat format;
    // The states of the open outputs, where a later box or another state's finish needs them.
    Memory kept;
  };

  absl::Status FoldState(int state, const Box& box, const std::byte* input);
  Target TargetOf(size_t result, const Box& box) const;
  absl::Status Grow(Memory& memory, int64_t bytes);

  Runtime& runtime_;
  Queue queue_;
  const Plan& plan_;
  const Tuning& tuning_;
  Boxes boxes_;
  // The state that counts skipped NaNs, or -1.
  int nan_count_ = -1;
  std::vector<Folded> states_;
  std::vector<Memory> results_;
  Memory partials_;
  Memory misfits_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_BOX_REDUCER_H_
