// One sweep's way through a pipeline: its slabs to the GPU box by box, and its totals back, where
// the CPU's own steps finish them.

#ifndef SUMAC_CORE_CUDA_SWEEP_PASS_H_
#define SUMAC_CORE_CUDA_SWEEP_PASS_H_

#include <bitset>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/cuda/pipeline.h"
#include "core/cuda/sweep_folder.h"
#include "core/sweep/walk.h"

namespace sumac::cuda {

// A box of a sweep's input, of any size, with its part of each operand.
struct SweepSlab {
  sumac::Box box;
  sweep::Layers layers;
  // The others are in host memory.
  std::bitset<Track::kInput + 1> on_gpu;
};

// Lives and dies in the tasks of its pipeline. After a failure it may only be destroyed.
class SweepPass {
 public:
  // `sweep` is the plan's own, or its SweepOfStates. `queued` is when the job came.
  SweepPass(Pipeline& pipeline, Plan plan, std::shared_ptr<const SweepPlan> sweep,
            Clock::time_point queued);
  SweepPass(const SweepPass&) = delete;
  SweepPass& operator=(const SweepPass&) = delete;
  // Waits until the GPU has let go of the layers.
  ~SweepPass();

  // The most host memory that it allocates, results included.
  static int64_t MemoryNeeded(const Plan& plan, const SweepPlan& sweep, const Tuning& tuning);

  absl::Status Start();
  // Each of these is a turn, and gives whether it wants another. The first is for box `index` of a
  // slab, from 0 on. It has copied what it needs of host memory.
  absl::StatusOr<bool> Fold(const SweepSlab& slab, int64_t index);
  absl::StatusOr<bool> Finish();

  Outcome TakeOutcome();

 private:
  Shape BoxShape(const SweepSlab& slab) const;
  absl::Status Stage(const SweepSlab& slab, SweepBox& box);
  absl::Status CheckRefusals();

  Pipeline& pipeline_;
  const Plan plan_;
  const std::shared_ptr<const SweepPlan> sweep_;
  const Clock::time_point queued_;
  const Clock::time_point started_ = Clock::now();
  SweepFolder folder_;
  Memory edges_;
  // What the box at hand has from the host.
  Memory staged_;
  // The tallies of the outputs that are being finished, after `finished_` others.
  Buffer run_;
  int64_t finished_ = 0;
  Refusals refusals_;
  std::vector<Tensor> results_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_SWEEP_PASS_H_
