#include "core/cuda/source_job.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "core/cuda/store.h"

namespace sumac::cuda {
namespace {

bool IsContiguous(const StridedLayout& layout) {
  int64_t stride = 1;
  for (size_t i = layout.shape.size(); i-- > 0;) {
    if (layout.shape[i] != 1 && layout.strides[i] != stride) return false;
    stride *= layout.shape[i];
  }
  return true;
}

InputLocation Locate(const Source& source, const TensorSpec& spec, const Runtime& runtime) {
  const InputLocation stored = spec.elements() == 0 ? InputLocation() : FindStored(source, runtime);
  if (stored.layout == nullptr || !IsContiguous(*stored.layout)) return stored;
  return {stored.base + stored.layout->offset * SizeOf(spec.dtype)};
}

}  // namespace

SourceJob::SourceJob(Pipeline& pipeline, PinnedPool& pinned, Plan plan,
                     std::shared_ptr<const Source> source, std::shared_ptr<const StopSignal> stop,
                     Done done)
    : pipeline_(pipeline),
      pinned_(pinned),
      plan_(std::move(plan)),
      source_(std::move(source)),
      stop_(std::move(stop)),
      done_(std::move(done)),
      input_(Locate(*source_, plan_.input, pipeline.runtime())) {}

void SourceJob::TryHere(std::unique_ptr<SourceJob>& job) {
  Pipeline& pipeline = job->pipeline_;
  if (job->input_.base == nullptr || job->plan_.result_bytes() >= pipeline.tuning().lent_bytes ||
      !pipeline.runtime().properties().has_pools) {
    return;
  }
  std::optional<absl::StatusOr<Outcome>> outcome;
  pipeline.RunHere([&] {
    const absl::Status status = job->FoldBox();
    if (status.ok() && (job->has_more() || !pipeline.EndsSoon())) return PostTurn(std::move(job));
    outcome = job->End(status);
  });
  if (outcome) Report(std::move(job), *std::move(outcome));
}

void SourceJob::TakeTurn(std::unique_ptr<SourceJob> job) {
  const absl::Status status = job->has_more() ? job->FoldBox() : absl::OkStatus();
  if (status.ok() && job->has_more()) return PostTurn(std::move(job));
  absl::StatusOr<Outcome> outcome = job->End(status);
  Report(std::move(job), std::move(outcome));
}

void SourceJob::PostTurn(std::unique_ptr<SourceJob> job) {
  Pipeline& pipeline = job->pipeline_;
  pipeline.Post([job = std::move(job)]() mutable { TakeTurn(std::move(job)); });
}

absl::StatusOr<Outcome> SourceJob::End(const absl::Status& so_far) {
  absl::StatusOr<Outcome> outcome = so_far.ok() ? pass_->Finish() : so_far;
  pass_.reset();
  return outcome;
}

void SourceJob::Report(std::unique_ptr<SourceJob> job, absl::StatusOr<Outcome> outcome) {
  Done done = std::move(job->done_);
  job.reset();
  std::move(done)(std::move(outcome));
}

absl::Status SourceJob::FoldBox() {
  ABSL_RETURN_IF_ERROR(pipeline_.MayGoOn(stop_.get()));
  if (!pass_) {
    ABSL_RETURN_IF_ERROR(
        pass_.emplace(pipeline_, pinned_, std::move(plan_), input_, queued_).Start());
  }
  if (input_.base != nullptr) return pass_->FoldNext();
  return pass_->Feed(pass_->wanted(), [&](std::span<std::byte> out) -> absl::Status {
    ABSL_RETURN_IF_ERROR(pipeline_.MayGoOn(stop_.get()));
    return pipeline_.Read(*source_, std::exchange(offset_, offset_ + std::ssize(out)), out);
  });
}

}  // namespace sumac::cuda
