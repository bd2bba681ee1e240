// Launches the kernels of a sweep, box by box. Its layers and its totals are in the GPU's memory.

#ifndef SUMAC_CORE_CUDA_SWEEP_FOLDER_H_
#define SUMAC_CORE_CUDA_SWEEP_FOLDER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "core/cuda/runtime.h"
#include "core/cuda/sweep_launch.h"
#include "core/cuda/tuning.h"
#include "core/plan/sweep_plan.h"
#include "core/tensor/box.h"

namespace sumac::cuda {

// A box of a sweep's input, with its part of each operand.
struct SweepBox {
  sumac::Box box;
  std::array<LayerFormat, Track::kInput + 1> layers;
  // In elements, for each axis of the sweep; 0 where a layer is broadcast.
  std::array<Shape, Track::kInput + 1> strides;
};

// All of its work goes into one queue, and none of its calls waits. For one thread at a time.
class SweepFolder {
 public:
  // Borrows its arguments. The plan has outputs, and no tally of an exact quantile.
  SweepFolder(Runtime& runtime, Queue queue, const SweepPlan& plan, const Tuning& tuning)
      : runtime_(runtime), queue_(queue), plan_(plan), tuning_(tuning) {}

  // Allocates the totals. Call it once, first. `edges` is where the plan's bins are on the GPU.
  absl::Status Start(const double* edges);

  // The most that a box may have, so that no thread's run is long.
  int64_t box_elements() const;
  absl::Status Fold(const SweepBox& box);

  // One tally's states for all outputs, laid out as on the CPU.
  const std::byte* totals(size_t tally) const { return totals_[tally].data(); }
  const std::byte* refusals() const { return refusals_.data(); }

 private:
  // Cuts the box along its axes from `axis` on, until each part has windows of one size.
  absl::Status FoldWindows(const SweepBox& box, sumac::Box part, size_t axis);
  absl::Status FoldPart(const SweepBox& box, const sumac::Box& part);
  absl::Status FoldTally(size_t tally, int64_t first_place, int64_t inner_run, SweepLaunch& launch);
  absl::Status MergeTables(const SweepLaunch& fold, std::byte* totals);
  absl::Status StartStates(const StateType& type, std::byte* states, int64_t count);

  Runtime& runtime_;
  Queue queue_;
  const SweepPlan& plan_;
  const Tuning& tuning_;
  const SweepKernels kernels_ = runtime_.KernelsOfSweep();
  std::vector<TallyFormat> formats_;
  std::vector<Memory> totals_;
  Memory tables_;
  Memory refusals_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_SWEEP_FOLDER_H_
