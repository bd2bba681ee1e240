#include "core/cuda/gpu_backend.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/cuda/intake.h"
#include "core/cuda/pass.h"
#include "core/cuda/source_job.h"

namespace sumac::cuda {
namespace {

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
      pinned_(std::make_shared<PinnedPool>(runtime_, tuning.all_lent_bytes)),
      store_(*runtime_, store_limit > 0 ? std::min(store_limit, runtime_->properties().memory_bytes)
                                        : runtime_->properties().memory_bytes / 2) {
  while (runtime_->fault().ok() && std::ssize(pipelines_) < tuning_.pipelines) {
    absl::StatusOr<std::unique_ptr<Pipeline>> pipeline =
        Pipeline::Create(*runtime_, tuning_, stagers_);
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

int64_t GpuBackend::load() const {
  int64_t tasks = 0;
  for (const auto& pipeline : pipelines_) tasks += pipeline->load();
  return tasks;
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
  auto job = std::make_unique<SourceJob>(pipeline, *pinned_, std::move(plan), std::move(source),
                                         std::move(stop), std::move(done));
  SourceJob::TryHere(job);
  if (job == nullptr) return;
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
    return std::make_unique<Pass>(pipeline, *pinned_, std::move(plan), InputLocation(), queued);
  };
  return std::make_unique<Intake<Stream, Pass, Outcome>>(pipeline, std::move(spec), std::move(stop),
                                                         std::move(make_pass));
}

std::shared_ptr<Sweep> GpuBackend::OpenSweep(Plan plan, std::shared_ptr<const SweepPlan> sweep,
                                             std::shared_ptr<const StopSignal> stop) {
  return std::make_shared<Sweep>(IdlestPipeline(), std::move(plan), std::move(sweep),
                                 std::move(stop));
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
