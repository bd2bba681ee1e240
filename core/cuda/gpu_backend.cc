#include "core/cuda/gpu_backend.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/cuda/intake.h"
#include "core/cuda/pass.h"
#include "core/tensor/slice.h"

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

InputLocation Locate(const Source& source, const Plan& plan, const Runtime& runtime) {
  if (source.gpu() != runtime.properties().index || plan.input.elements() == 0) return {};
  const auto* slice = dynamic_cast<const StridedSource*>(&source);
  const auto* stored =
      dynamic_cast<const StoredTensor*>(slice != nullptr ? slice->base().get() : &source);
  if (stored == nullptr) return {};
  if (slice == nullptr) return {stored->data()};
  if (!IsContiguous(slice->layout())) return {stored->data(), &slice->layout()};
  return {stored->data() + slice->layout().offset * SizeOf(plan.input.dtype)};
}

// Reduces a source, a box each turn.
class SourceJob {
 public:
  SourceJob(Pipeline& pipeline, Plan plan, std::shared_ptr<const Source> source,
            std::shared_ptr<const StopSignal> stop, Done done)
      : pipeline_(pipeline),
        plan_(std::move(plan)),
        source_(std::move(source)),
        stop_(std::move(stop)),
        done_(std::move(done)),
        input_(Locate(*source_, plan_, pipeline.runtime())) {}

  static void TakeTurn(std::unique_ptr<SourceJob> job) {
    const absl::Status status = job->FoldBox();
    if (status.ok() && job->pass_->wanted() > 0) {
      Pipeline& pipeline = job->pipeline_;
      return pipeline.Post([job = std::move(job)]() mutable { TakeTurn(std::move(job)); });
    }
    absl::StatusOr<Outcome> outcome = status.ok() ? job->pass_->Finish() : status;
    Done done = std::move(job->done_);
    job.reset();
    std::move(done)(std::move(outcome));
  }

 private:
  absl::Status MayGoOn() const {
    if (stop_ != nullptr) {
      ABSL_RETURN_IF_ERROR(stop_->Check());
    }
    return pipeline_.runtime().fault();
  }

  absl::Status FoldBox() {
    ABSL_RETURN_IF_ERROR(MayGoOn());
    if (!pass_) {
      ABSL_RETURN_IF_ERROR(pass_.emplace(pipeline_, std::move(plan_), input_, queued_).Start());
    }
    if (input_.base != nullptr) return pass_->FoldNext();
    return pass_->Feed(pass_->wanted(), [&](std::span<std::byte> out) -> absl::Status {
      ABSL_RETURN_IF_ERROR(MayGoOn());
      return source_->Read(std::exchange(offset_, offset_ + std::ssize(out)), out);
    });
  }

  Pipeline& pipeline_;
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

// Copies pieces into a stored tensor.
class Filling {
 public:
  Filling(Pipeline& pipeline, std::shared_ptr<StoredTensor> tensor)
      : pipeline_(pipeline), tensor_(std::move(tensor)) {}
  Filling(const Filling&) = delete;
  Filling& operator=(const Filling&) = delete;
  ~Filling() {
    if (tensor_ != nullptr) pipeline_.Settle().IgnoreError();
  }

  absl::Status Start() { return tensor_->Allocate(); }
  absl::Status Feed(int64_t bytes, Pipeline::Fill fill) {
    return pipeline_.Upload(tensor_->data() + std::exchange(filled_, filled_ + bytes), bytes, fill);
  }
  absl::StatusOr<std::shared_ptr<const Source>> Finish() {
    ABSL_RETURN_IF_ERROR(pipeline_.Settle());
    return std::move(tensor_);
  }

 private:
  Pipeline& pipeline_;
  std::shared_ptr<StoredTensor> tensor_;
  int64_t filled_ = 0;
};

}  // namespace

GpuBackend::GpuBackend(std::unique_ptr<Runtime> runtime, int64_t store_limit, const Tuning& tuning)
    : runtime_(std::move(runtime)),
      tuning_(tuning),
      store_(*runtime_, store_limit > 0 ? std::min(store_limit, runtime_->properties().memory_bytes)
                                        : runtime_->properties().memory_bytes / 2) {
  while (runtime_->fault().ok() && std::ssize(pipelines_) < tuning_.pipelines) {
    absl::StatusOr<std::unique_ptr<Pipeline>> pipeline = Pipeline::Create(*runtime_, tuning_);
    if (pipeline.ok()) {
      pipelines_.push_back(*std::move(pipeline));
    } else {
      runtime_->Fail(pipeline.status().message()).IgnoreError();
    }
  }
}

Pipeline& GpuBackend::IdlestPipeline() {
  // Ties go round, which spreads the streams that are waiting for their pieces.
  const size_t first = next_pipeline_.fetch_add(1, std::memory_order_relaxed);
  Pipeline* idlest = nullptr;
  for (size_t i = 0; i < pipelines_.size(); ++i) {
    Pipeline* const pipeline = pipelines_[(first + i) % pipelines_.size()].get();
    if (idlest == nullptr || pipeline->load() < idlest->load()) idlest = pipeline;
  }
  return *idlest;
}

int64_t GpuBackend::MemoryNeeded(const Plan& plan, bool /*in_order*/) const {
  if (!plan.gives_states) return plan.result_bytes();
  int64_t carried = 0;
  for (const StateKind kind : plan.states) {
    carried += runtime_->KernelsFor(kind, plan.input.dtype).state_bytes;
  }
  return plan.result_bytes() + plan.outputs * carried;
}

void GpuBackend::Submit(Plan plan, std::shared_ptr<const Source> source,
                        std::shared_ptr<const StopSignal> stop, Done done) {
  if (const absl::Status fault = runtime_->fault(); !fault.ok()) {
    source.reset();
    return std::move(done)(fault);
  }
  Pipeline& pipeline = IdlestPipeline();
  auto job = std::make_unique<SourceJob>(pipeline, std::move(plan), std::move(source),
                                         std::move(stop), std::move(done));
  ++queued_jobs_;
  pipeline.Post([this, job = std::move(job)]() mutable {
    --queued_jobs_;
    SourceJob::TakeTurn(std::move(job));
  });
}

absl::StatusOr<std::unique_ptr<Stream>> GpuBackend::OpenStream(
    Plan plan, std::shared_ptr<const StopSignal> stop) {
  ABSL_RETURN_IF_ERROR(runtime_->fault());
  Pipeline& pipeline = IdlestPipeline();
  TensorSpec spec = plan.input;
  ++queued_jobs_;
  auto make_pass = [this, &pipeline, plan = std::move(plan), queued = Clock::now()]() mutable {
    --queued_jobs_;
    return std::make_unique<Pass>(pipeline, std::move(plan), InputLocation(), queued);
  };
  return std::make_unique<Intake<Stream, Pass, Outcome>>(pipeline, std::move(spec), std::move(stop),
                                                         std::move(make_pass));
}

absl::StatusOr<std::unique_ptr<GpuUpload>> GpuBackend::OpenUpload(const TensorSpec& spec) {
  ABSL_RETURN_IF_ERROR(runtime_->fault());
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<StoredTensor> tensor, store_.Reserve(spec.bytes()));
  Pipeline& pipeline = IdlestPipeline();
  auto make_filling = [&pipeline, tensor = std::move(tensor)]() mutable {
    return std::make_unique<Filling>(pipeline, std::move(tensor));
  };
  return std::make_unique<Intake<GpuUpload, Filling, std::shared_ptr<const Source>>>(
      pipeline, spec, nullptr, std::move(make_filling));
}

}  // namespace sumac::cuda
