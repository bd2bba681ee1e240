#include "core/engine/sweep_job.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/engine/memory_budget.h"
#include "core/engine/sweep_sink.h"

namespace sumac {
namespace {

ResolvedQuery CopyOf(const SweepSource& source) {
  ResolvedQuery copy = {
      .slabs = {std::make_shared<SlabGrid>(*source.selection, std::bitset<kMaxRank>()),
                SlabInput::kCopy}};
  copy.results.push_back(source.selection->spec);
  return copy;
}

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
    const absl::Status allocated = job->Allocate();
    Proceed(std::move(job), allocated);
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

  // Begins the next step, which owns the job until it has ended; or reports.
  static void Proceed(std::unique_ptr<SweepJob> job, const absl::Status& so_far) {
    SweepJob& self = *job;
    SweepLayout& layout = self.work_.layout;
    if (!so_far.ok() || layout.course.pass == self.passes_) return Report(std::move(job), so_far);
    for (size_t i = 0; i < layout.preloaded.size(); ++i) {
      std::optional<SweepSource>& source = self.work_.query.sources[i];
      if (!layout.preloaded[i] || source->data != nullptr) continue;
      const bool piped = i == kRoles.size() && self.work_.query.pipe != nullptr;
      // Its own signal, so that its progress is not taken for the sweep's.
      return self.runner_.Run(
          CopyOf(*source), piped, std::make_shared<StopSignal>(self.stop_),
          [job = std::move(job), &source](absl::StatusOr<Outcome> copy) mutable {
            if (copy.ok()) {
              source->data =
                  job->copies_.emplace_back(std::move(copy->results.front().data)).data();
              source->strides = RowMajorStrides(source->selection->spec.shape);
            }
            Proceed(std::move(job), copy.status());
          });
    }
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

// Brings the job's outcome and the caller's Close together, whichever is first.
class Handover {
 public:
  void Give(absl::StatusOr<Outcome> outcome) {
    std::unique_lock lock(mutex_);
    outcome_ = std::move(outcome);
    Deliver(std::move(lock));
  }
  void Take(Done done) {
    std::unique_lock lock(mutex_);
    done_ = std::move(done);
    Deliver(std::move(lock));
  }

 private:
  void Deliver(std::unique_lock<std::mutex> lock) {
    if (!outcome_ || done_ == nullptr) return;
    Done done = std::exchange(done_, nullptr);
    absl::StatusOr<Outcome> outcome = *std::move(outcome_);
    lock.unlock();
    std::move(done)(std::move(outcome));
  }

  std::mutex mutex_;
  std::optional<absl::StatusOr<Outcome>> outcome_ ABSL_GUARDED_BY(mutex_);
  Done done_ ABSL_GUARDED_BY(mutex_);
};

// Its methods hold what they use for themselves, as a callback may destroy it before they return.
class SweepStream final : public Stream {
 public:
  SweepStream(ResolvedQuery query, SlabRunner& runner, std::shared_ptr<const StopSignal> stop)
      : spec_(query.input.spec),
        read_(query.plan.outputs > 0),
        pipe_(query.sweep->pipe),
        stop_(std::make_shared<StopSignal>(std::move(stop))) {
    RunSweep(std::move(query), runner, stop_,
             [pipe = pipe_, handover = handover_](absl::StatusOr<Outcome> outcome) {
               if (!outcome.ok()) pipe->Fail(outcome.status());
               handover->Give(std::move(outcome));
             });
  }

  ~SweepStream() override {
    stop_->Cancel();
    pipe_->Fail(absl::CancelledError("the stream was abandoned"));
  }

  void Push(absl::Cord piece, Folded folded) override {
    const std::shared_ptr<Pipe> pipe = pipe_;
    received_ += static_cast<int64_t>(piece.size());
    if (!read_) piece.Clear();
    if (received_ > spec_.bytes()) pipe->Fail(CheckByteCount(spec_, received_));
    pipe->Push(std::move(piece), std::move(folded));
  }

  void Close(Done done) override {
    const std::shared_ptr<Handover> handover = handover_;
    const absl::Status complete = CheckByteCount(spec_, received_);
    if (!complete.ok()) std::shared_ptr(pipe_)->Fail(complete);
    handover->Take([complete, done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
      if (outcome.ok() && !complete.ok()) outcome = complete;
      std::move(done)(std::move(outcome));
    });
  }

 private:
  const TensorSpec spec_;
  // Without outputs nothing is.
  const bool read_;
  const std::shared_ptr<Pipe> pipe_;
  const std::shared_ptr<StopSignal> stop_;
  const std::shared_ptr<Handover> handover_ = std::make_shared<Handover>();
  int64_t received_ = 0;
};

}  // namespace

int64_t SweepMemory(const ResolvedQuery& query, const SlabRunner& runner) {
  if (query.plan.outputs == 0) return 0;
  const SweepLayout layout = SweepLayout::For(*query.plan.sweep, *query.sweep, runner.job_memory());
  int64_t kept =
      CappedSum({query.plan.result_bytes(), sweep::DigitSearch::MemoryNeeded(*query.plan.sweep)});
  int64_t step = WindowFor(query.plan, layout, runner).memory_bytes;
  for (size_t i = 0; i < layout.preloaded.size(); ++i) {
    if (!layout.preloaded[i]) continue;
    const ResolvedQuery copy = CopyOf(*query.sweep->sources[i]);
    kept = CappedSum({kept, copy.result_bytes()});
    step = std::max(step, runner.WindowFor(copy).buffer_bytes());
  }
  return CappedSum({kept, step});
}

void RunSweep(ResolvedQuery query, SlabRunner& runner, std::shared_ptr<const StopSignal> stop,
              Done done) {
  auto job = std::make_unique<SweepJob>(std::move(query), runner, std::move(stop), std::move(done));
  SweepJob::Start(std::move(job));
}

std::unique_ptr<Stream> OpenSweepStream(ResolvedQuery query, SlabRunner& runner,
                                        std::shared_ptr<const StopSignal> stop) {
  return std::make_unique<SweepStream>(std::move(query), runner, std::move(stop));
}

}  // namespace sumac
