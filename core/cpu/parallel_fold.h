// Folds a source that can be read anywhere, on several threads at once.

#ifndef SUMAC_CORE_CPU_PARALLEL_FOLD_H_
#define SUMAC_CORE_CPU_PARALLEL_FOLD_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/cpu/tile_folder.h"

namespace sumac::cpu {

// The work is a list of *tasks*, each one part of one patch. *Runners* claim them a few at a time.
// Different runners may advance at once; one runner may move from thread to thread.
class ParallelFold {
 public:
  // There are at most `runners`, and fewer if there is too little to share.
  static absl::StatusOr<std::unique_ptr<ParallelFold>> Create(Plan plan, int runners);
  // What Create allocates.
  static int64_t MemoryNeeded(const Plan& plan, int runners);

  int runners() const { return static_cast<int>(runners_.size()); }

  // Folds about kTurnBytes more. Returns false once nothing is left for this runner.
  absl::StatusOr<bool> Advance(int runner, const Source& source);

  // The share of the work that has been begun.
  double progress() const {
    return static_cast<double>(std::min(next_task_.load(std::memory_order_relaxed), tasks_)) /
           static_cast<double>(std::max<int64_t>(tasks_, 1));
  }

  // After every runner has returned false.
  std::vector<Tensor> TakeResults() { return std::move(results_); }

 private:
  // Aligned, so that threads do not share a cache line.
  struct alignas(64) Runner {
    int64_t task = 0;
    int64_t end_task = 0;
    int64_t steps_done = 0;
  };

  explicit ParallelFold(Plan plan) : folder_(std::move(plan)) {}

  std::byte* States(int64_t slot) { return states_.data() + slot * folder_.patch_state_bytes(); }
  absl::Status EndTask(const Tile& tile, const std::byte* states);

  TileFolder folder_;
  int64_t parts_ = 1;
  int64_t tasks_ = 0;
  int64_t tasks_per_claim_ = 1;
  std::vector<Runner> runners_;
  // Of each runner, or of each task where patches have several parts.
  Buffer states_;
  // For each patch, where they have several.
  std::vector<std::atomic<int64_t>> parts_done_;
  std::vector<Tensor> results_;
  std::atomic<int64_t> next_task_ = 0;
};

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_PARALLEL_FOLD_H_
