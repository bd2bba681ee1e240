// One reduction's way through a pipeline: its input to the GPU box by box, and its results back.

#ifndef SUMAC_CORE_CUDA_PASS_H_
#define SUMAC_CORE_CUDA_PASS_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/cuda/box_reducer.h"
#include "core/cuda/pinned_pool.h"
#include "core/cuda/pipeline.h"
#include "core/cuda/store.h"
#include "core/plan/plan.h"

namespace sumac::cuda {

// Lives and dies in the tasks of its pipeline. After a failure it may only be destroyed.
class Pass {
 public:
  // What `input` points to must outlive the pass. `queued` is when the job came.
  Pass(Pipeline& pipeline, PinnedPool& pinned, Plan plan, InputLocation input,
       Clock::time_point queued);
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  // Waits until the GPU has let go of the pass's input and results.
  ~Pass();

  absl::Status Start();

  // The bytes that the box at hand lacks; 0 once all of the input has been folded.
  int64_t wanted() const { return next_box_ < boxes().count() ? box_.bytes - filled_ : 0; }
  // Takes the next `bytes` of a host input, cut anywhere.
  absl::Status Feed(int64_t bytes, Pipeline::Fill fill);
  // Folds the next box of an input on the GPU.
  absl::Status FoldNext();

  // Waits for the results, once nothing is wanted.
  absl::StatusOr<Outcome> Finish();

 private:
  const Boxes& boxes() const { return reducer_.boxes(); }
  absl::Status AllocateResults();
  absl::Status Fold(const std::byte* input);
  absl::Status Download(size_t result);

  Pipeline& pipeline_;
  PinnedPool& pinned_;
  Plan plan_;
  const InputLocation input_;
  const Clock::time_point queued_;
  const Clock::time_point started_ = Clock::now();
  BoxReducer reducer_;
  std::vector<Tensor> results_;
  // For a plan that gives states: those of each result, as the kernels carry them.
  std::vector<Buffer> carried_;
  // Those that lie in pinned memory.
  std::bitset<kMaxTargets> lent_;
  // The reducer's block. A small one is in a slot, and all of it comes to the host; else only its
  // misfits do.
  Memory block_;
  std::vector<std::byte> block_on_host_;
  bool direct_ = false;
  // Boxes take turns in these, unless they are read in place.
  std::vector<Memory> buffers_;
  int64_t next_box_ = 0;
  Box box_;
  int64_t filled_ = 0;
  bool settled_ = false;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_PASS_H_
