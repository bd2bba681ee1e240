#include "core/cpu/parallel_fold.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace sumac::cpu {
namespace {

int64_t TasksPerClaim(const Plan& plan, const Tiling& tiling) {
  const int64_t tile_bytes = tiling.largest().elements() * SizeOf(plan.input.dtype);
  return std::max<int64_t>(kTurnBytes / tile_bytes / tiling.steps_per_part(), 1);
}

int64_t RunnerCount(const Plan& plan, const Tiling& tiling, int most) {
  const int64_t claims = (tiling.patches() * tiling.parts() - 1) / TasksPerClaim(plan, tiling) + 1;
  return std::clamp<int64_t>(claims, 1, most);
}

int64_t StateSlots(const Tiling& tiling, int64_t runners) {
  return tiling.parts() > 1 ? tiling.patches() * tiling.parts() : runners;
}

}  // namespace

int64_t ParallelFold::MemoryNeeded(const Plan& plan, int runners) {
  const Tiling tiling(plan);
  return plan.result_bytes() + StateSlots(tiling, RunnerCount(plan, tiling, runners)) *
                                   TileFolder::PatchStateBytes(plan, tiling);
}

absl::StatusOr<std::unique_ptr<ParallelFold>> ParallelFold::Create(Plan plan, int runners) {
  std::unique_ptr<ParallelFold> fold(new ParallelFold(std::move(plan)));
  const TileFolder& folder = fold->folder_;
  const Tiling& tiling = folder.tiling();
  fold->parts_ = tiling.parts();
  fold->tasks_ = tiling.patches() * fold->parts_;
  fold->tasks_per_claim_ = TasksPerClaim(folder.plan(), tiling);
  fold->runners_.resize(RunnerCount(folder.plan(), tiling, runners));
  if (fold->parts_ > 1) fold->parts_done_ = std::vector<std::atomic<int64_t>>(tiling.patches());
  ABSL_ASSIGN_OR_RETURN(fold->states_, Buffer::Allocate(StateSlots(tiling, fold->runners()) *
                                                        folder.patch_state_bytes()));
  ABSL_ASSIGN_OR_RETURN(fold->results_, AllocateResults(folder.plan()));
  return fold;
}

absl::StatusOr<bool> ParallelFold::Advance(int runner, const Source& source) {
  const Tiling& tiling = folder_.tiling();
  const int64_t element_size = SizeOf(folder_.plan().input.dtype);
  auto& [task, end_task, steps_done] = runners_[runner];
  for (int64_t bytes = 0; bytes < kTurnBytes;) {
    if (task == end_task) {
      task = std::min(next_task_.fetch_add(tasks_per_claim_, std::memory_order_relaxed), tasks_);
      end_task = std::min(task + tasks_per_claim_, tasks_);
      if (task == end_task) return false;
    }
    const int64_t step = task % parts_ * tiling.steps_per_part() + steps_done;
    const Tile tile = tiling.At(task / parts_, step);
    std::byte* const states = States(parts_ > 1 ? task : runner);
    ABSL_RETURN_IF_ERROR(folder_.Fold(source, 0, tile, states, results_));
    bytes += tile.elements() * element_size;
    if (++steps_done == tiling.steps_per_part() || step + 1 == tiling.steps()) {
      ABSL_RETURN_IF_ERROR(EndTask(tile, states));
      ++task;
      steps_done = 0;
    }
  }
  return true;
}

// Whoever ends the last of a patch's parts merges them all.
absl::Status ParallelFold::EndTask(const Tile& tile, const std::byte* states) {
  if (parts_ == 1) return folder_.Finish(tile, states, results_);
  if (parts_done_[tile.patch].fetch_add(1, std::memory_order_acq_rel) + 1 < parts_) {
    return absl::OkStatus();
  }
  const int64_t first = tile.patch * parts_;
  for (int64_t part = 1; part < parts_; ++part) {
    folder_.Merge(tile, States(first + part), States(first));
  }
  return folder_.Finish(tile, States(first), results_);
}

}  // namespace sumac::cpu
