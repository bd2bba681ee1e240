// Reduces a source on a pipeline, a box each turn.

#ifndef SUMAC_CORE_CUDA_SOURCE_JOB_H_
#define SUMAC_CORE_CUDA_SOURCE_JOB_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "core/backend/job.h"
#include "core/cuda/pass.h"

namespace sumac::cuda {

class SourceJob {
 public:
  SourceJob(Pipeline& pipeline, PinnedPool& pinned, Plan plan, std::shared_ptr<const Source> source,
            std::shared_ptr<const StopSignal> stop, Done done);

  // A job with its input on the GPU and small results is over sooner than two threads wake. If its
  // pipeline is idle, this runs it on the calling thread for up to about a millisecond. It takes
  // `job`, unless it leaves it untouched.
  static void TryHere(std::unique_ptr<SourceJob>& job);
  // In a task of its pipeline. Posts the next turn, or reports.
  static void TakeTurn(std::unique_ptr<SourceJob> job);

 private:
  absl::Status FoldBox();
  bool has_more() const { return !pass_ || pass_->wanted() > 0; }
  absl::StatusOr<Outcome> End(const absl::Status& so_far);
  static void PostTurn(std::unique_ptr<SourceJob> job);
  static void Report(std::unique_ptr<SourceJob> job, absl::StatusOr<Outcome> outcome);

  Pipeline& pipeline_;
  PinnedPool& pinned_;
  Plan plan_;
  const std::shared_ptr<const Source> source_;
  const std::shared_ptr<const StopSignal> stop_;
  Done done_;
  const InputLocation input_;
  const Clock::time_point queued_ = Clock::now();
  int64_t offset_ = 0;
  // Last, so that it waits for the GPU while the source is still there.
  std::optional<Pass> pass_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_SOURCE_JOB_H_
