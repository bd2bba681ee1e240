// A sweep on a GPU, which other threads give its slabs. It runs in the tasks of one pipeline.

#ifndef SUMAC_CORE_CUDA_SWEEP_H_
#define SUMAC_CORE_CUDA_SWEEP_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "core/backend/job.h"
#include "core/cuda/pipeline.h"
#include "core/cuda/sweep_pass.h"

namespace sumac::cuda {

// Thread-safe, and no call blocks. Its arguments are SweepPass's.
class Sweep : public std::enable_shared_from_this<Sweep> {
 public:
  Sweep(Pipeline& pipeline, Plan plan, std::shared_ptr<const SweepPlan> sweep,
        std::shared_ptr<const StopSignal> stop)
      : pipeline_(pipeline),
        plan_(std::move(plan)),
        sweep_(std::move(sweep)),
        stop_(std::move(stop)) {}

  // Its layers on the host must stay until `folded`, and those on the GPU until Close reports.
  // Slabs that share outputs give the same bits only if each waits for the one before it.
  void Fold(SweepSlab slab, Stream::Folded folded) {
    FoldFrom(0, std::move(slab), std::move(folded));
  }
  // Must be called, once all slabs are folded or, with the cause in `so_far`, given up.
  void Close(absl::Status so_far, Done done);

 private:
  void FoldFrom(int64_t box, SweepSlab slab, Stream::Folded folded);
  // Takes a turn of the pass, unless the sweep has failed. Gives whether it wants another.
  bool Try(absl::FunctionRef<absl::StatusOr<bool>()> turn);

  Pipeline& pipeline_;
  const Clock::time_point queued_ = Clock::now();
  // The rest is for the pipeline's tasks.
  Plan plan_;
  const std::shared_ptr<const SweepPlan> sweep_;
  const std::shared_ptr<const StopSignal> stop_;
  absl::Status status_;
  std::optional<SweepPass> pass_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_SWEEP_H_
