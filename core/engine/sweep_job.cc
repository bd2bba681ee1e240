#include "core/engine/sweep_job.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "core/engine/memory_budget.h"
#include "core/engine/preload.h"
#include "core/engine/sweep_sink.h"

namespace sumac {
namespace {

SlabWindow WindowFor(const Plan& plan, const SweepLayout& layout, const SlabRunner& runner) {
  return runner.WindowFor(layout.course, [&](const SlabWindow& window) {
    return SweepSinkMemory(*plan.sweep, layout, window);
  });
}

class SweepJob {
 public:
  SweepJob(ResolvedQuery query, SlabRunner& runner, std::shared_ptr<const StopSignal> stop,
           Done done)
      : work_{std::move(query.plan), *query.sweep},
        runner_(runner),
        stop_(std::move(stop)),
        done_(std::move(done)) {}

  static void Start(std::unique_ptr<SweepJob> job) {
    SweepJob& self = *job;
    const absl::Status allocated = self.Allocate();
    if (!allocated.ok()) return Report(std::move(job), allocated);
    Preload(self.work_.layout, self.work_.query, self.copies_, self.runner_, self.stop_,
            [job = std::move(job)](const absl::Status& loaded) mutable {
              Proceed(std::move(job), loaded);
            });
  }

 private:
  absl::Status Allocate() {
    ABSL_ASSIGN_OR_RETURN(work_.results, AllocateResults(work_.plan));
    if (work_.plan.outputs == 0) return absl::OkStatus();
    work_.layout = SweepLayout::For(*work_.plan.sweep, work_.query, runner_.job_memory());
    passes_ = work_.plan.sweep->passes;
    ABSL_ASSIGN_OR_RETURN(work_.search, sweep::DigitSearch::Create(*work_.plan.sweep));
    return absl::OkStatus();
  }

  // Begins the next pass, which owns the job until it has ended; or reports.
  static void Proceed(std::unique_ptr<SweepJob> job, const absl::Status& so_far) {
    SweepJob& self = *job;
    SweepLayout& layout = self.work_.layout;
    if (!so_far.ok() || layout.course.pass == self.passes_) return Report(std::move(job), so_far);
    absl::StatusOr<std::unique_ptr<SlabSink>> sink = CreateSweepSink(self.work_);
    if (!sink.ok()) return Report(std::move(job), sink.status());
    const SlabWindow window = WindowFor(self.work_.plan, layout, self.runner_);
    self.runner_.Run(layout.course, window, *std::move(sink), self.stop_,
                     [job = std::move(job)](const absl::StatusOr<Outcome>& pass) mutable {
                       ++job->work_.layout.course.pass;
                       Proceed(std::move(job), pass.status());
                     });
  }

  static void Report(std::unique_ptr<SweepJob> job, const absl::Status& status) {
    absl::StatusOr<Outcome> outcome =
        Outcome{.results = std::move(job->work_.results),
                .compute_seconds = Seconds(Clock::now() - job->began_)};
    if (!status.ok()) outcome = status;
    Done done = std::move(job->done_);
    job = nullptr;
    std::move(done)(std::move(outcome));
  }

  SweepWork work_;
  SlabRunner& runner_;
  const std::shared_ptr<const StopSignal> stop_;
  Done done_;
  const Clock::time_point began_ = Clock::now();
  int passes_ = 0;
  std::vector<Buffer> copies_;
};

}  // namespace

int64_t SweepMemory(const ResolvedQuery& query, const SlabRunner& runner) {
  if (query.plan.outputs == 0) return 0;
  const SweepLayout layout = SweepLayout::For(*query.plan.sweep, *query.sweep, runner.job_memory());
  const int64_t pass = WindowFor(query.plan, layout, runner).memory_bytes;
  return CappedSum({query.plan.result_bytes(), sweep::DigitSearch::MemoryNeeded(*query.plan.sweep),
                    MemoryWithPreloads(layout, *query.sweep, runner, pass)});
}

void RunSweep(ResolvedQuery query, SlabRunner& runner, std::shared_ptr<const StopSignal> stop,
              Done done) {
  auto job = std::make_unique<SweepJob>(std::move(query), runner, std::move(stop), std::move(done));
  SweepJob::Start(std::move(job));
}

}  // namespace sumac
