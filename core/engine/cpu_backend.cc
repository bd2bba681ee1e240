#include "core/engine/cpu_backend.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "core/cpu/ordered_fold.h"
#include "core/cpu/parallel_fold.h"
#include "core/engine/cpu_stream.h"

namespace sumac {
namespace {

// In elements times states: 768 KiB of float32 for one op, or some 50 microseconds.
constexpr int64_t kSmallWork = 192 << 10;

// A job whose whole input is at hand. Its runners take turns, and the last to end reports.
class CpuJob {
 public:
  CpuJob(std::shared_ptr<const Source> source, std::shared_ptr<const StopSignal> stop, Done done,
         std::atomic<int64_t>* queued)
      : source_(std::move(source)),
        stop_(std::move(stop)),
        done_(std::move(done)),
        queued_(queued) {}

  // Returns how many runners need turns. With none, the job has failed and has reported that.
  int Prepare(Plan&& plan, int most_runners) {
    status_ = source_->sequential()
                  ? Keep(cpu::OrderedFold::Create(std::move(plan)), ordered_)
                  : Keep(cpu::ParallelFold::Create(std::move(plan), most_runners), parallel_);
    if (!status_.ok()) {
      Report();
      return 0;
    }
    const int runners = parallel_ == nullptr ? 1 : parallel_->runners();
    running_.store(runners, std::memory_order_relaxed);
    if (queued_ != nullptr) queued_->fetch_add(1, std::memory_order_relaxed);
    return runners;
  }

  bool Turn(int runner) {
    if (!begun_.load(std::memory_order_relaxed) && !begun_.exchange(true)) {
      began_ = Clock::now();
      if (queued_ != nullptr) queued_->fetch_sub(1, std::memory_order_relaxed);
    }
    const absl::StatusOr<bool> more = Advance(runner);
    if (more.value_or(false)) return true;
    // The first failure is the one reported.
    if (!more.ok() && !failed_.exchange(true)) status_ = more.status();
    if (running_.fetch_sub(1, std::memory_order_acq_rel) == 1) Report();
    return false;
  }

 private:
  template <class Fold>
  static absl::Status Keep(absl::StatusOr<std::unique_ptr<Fold>> made,
                           std::unique_ptr<Fold>& fold) {
    ABSL_ASSIGN_OR_RETURN(fold, std::move(made));
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Advance(int runner) {
    if (failed_.load(std::memory_order_relaxed)) return false;
    if (stop_ != nullptr) {
      ABSL_RETURN_IF_ERROR(stop_->Check());
      // Only one runner asks, because the answer lies where all of them write.
      if (runner == 0)
        stop_->Report(parallel_ != nullptr ? parallel_->progress() : ordered_->progress());
    }
    if (parallel_ != nullptr) return parallel_->Advance(runner, *source_);
    return ordered_->Advance(*source_, 0, ordered_->plan().input.bytes());
  }

  void Report() {
    absl::StatusOr<Outcome> outcome = Outcome{};
    if (status_.ok()) {
      outcome->results = parallel_ != nullptr ? parallel_->TakeResults() : ordered_->TakeResults();
      outcome->queue_seconds = Seconds(began_ - submitted_);
      outcome->compute_seconds = Seconds(Clock::now() - began_);
    } else {
      outcome = status_;
    }
    parallel_ = nullptr;
    ordered_ = nullptr;
    source_ = nullptr;
    Done done = std::move(done_);
    std::move(done)(std::move(outcome));
  }

  std::shared_ptr<const Source> source_;
  std::shared_ptr<const StopSignal> stop_;
  Done done_;
  std::atomic<int64_t>* queued_;
  // One of the two.
  std::unique_ptr<cpu::ParallelFold> parallel_;
  std::unique_ptr<cpu::OrderedFold> ordered_;
  Clock::time_point submitted_ = Clock::now();
  Clock::time_point began_;
  std::atomic<bool> begun_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<int> running_ = 0;
  absl::Status status_;
};

}  // namespace

bool CpuBackend::IsSmall(const Plan& plan) {
  // Finishing an output costs about as much as folding a few elements.
  constexpr int64_t kOutputWork = 4;
  return plan.input.elements() <= kSmallWork / std::ssize(plan.states) -
                                      kOutputWork * plan.outputs * std::ssize(plan.results);
}

int64_t CpuBackend::MemoryNeeded(const Plan& plan, bool in_order) const {
  return in_order ? cpu::OrderedFold::MemoryNeeded(plan)
                  : cpu::ParallelFold::MemoryNeeded(plan, pool_.threads());
}

void CpuBackend::Submit(Plan plan, std::shared_ptr<const Source> source,
                        std::shared_ptr<const StopSignal> stop, Done done) {
  if (IsSmall(plan) && !source->may_block()) {
    CpuJob job(std::move(source), std::move(stop), std::move(done), nullptr);
    for (bool more = job.Prepare(std::move(plan), 1) != 0; more;) more = job.Turn(0);
    return;
  }
  auto job =
      std::make_shared<CpuJob>(std::move(source), std::move(stop), std::move(done), &queued_);
  const int runners = job->Prepare(std::move(plan), pool_.threads());
  for (int runner = 0; runner < runners; ++runner) {
    pool_.Add([job, runner] { return job->Turn(runner); });
  }
}

absl::StatusOr<std::unique_ptr<Stream>> CpuBackend::OpenStream(
    Plan plan, std::shared_ptr<const StopSignal> stop) {
  return OpenCpuStream(std::move(plan), std::move(stop), pool_);
}

}  // namespace sumac
