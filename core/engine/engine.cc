#include "core/engine/engine.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/cpu/kernels/kernels.h"
#include "core/engine/await.h"
#include "core/engine/completion.h"
#include "core/engine/devices.h"
#include "core/engine/memory_budget.h"

namespace sumac {
namespace {

ResolvedQuery QueryOf(Plan plan, std::shared_ptr<const Source> source) {
  return {.input = {plan.input, std::move(source)}, .plan = std::move(plan)};
}

}  // namespace

Engine::Engine(std::unique_ptr<Devices> devices) : devices_(std::move(devices)) {}

Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(const EngineOptions& options) {
  absl::StatusOr<cuda::Runtimes> runtimes =
      options.cuda == CudaMode::kOff ? absl::FailedPreconditionError("CUDA is turned off")
                                     : cuda::FindGpus();
  if (!runtimes.ok()) return Create(options, runtimes.status());
  GpuBackends gpus;
  for (auto& runtime : *runtimes) {
    gpus.push_back(std::make_unique<cuda::GpuBackend>(std::move(runtime), options.gpu_store_limit));
  }
  return Create(options, std::move(gpus));
}

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(const EngineOptions& options,
                                                       absl::StatusOr<GpuBackends> gpus) {
  auto devices = std::make_unique<Devices>(
      options, std::string(gpus.ok() ? "there is no GPU" : gpus.status().message()));
  if (gpus.ok()) {
    for (auto& gpu : *gpus) ABSL_RETURN_IF_ERROR(devices->Add(std::move(gpu), options.check_gpus));
  }
  if (const std::string why = devices->WhyNoGpu();
      options.cuda == CudaMode::kRequired && !why.empty()) {
    return absl::FailedPreconditionError(absl::StrCat("CUDA is required, but ", why));
  }
  return std::unique_ptr<Engine>(new Engine(std::move(devices)));
}

int64_t Engine::MemoryNeeded(const ResolvedQuery& query) const {
  return CappedSum(
      {std::max(devices_->MemoryNeeded(query), query.result_bytes()), query.memory_bytes});
}

void Engine::Submit(ResolvedQuery&& query, const JobOptions& options, Done done) {
  done = WithCompletion(std::move(query.completion), devices_->cpu().pool(), options.stop,
                        std::move(done));
  devices_->Submit(std::move(query), options, std::move(done));
}

absl::StatusOr<std::unique_ptr<Stream>> Engine::OpenStream(ResolvedQuery&& query,
                                                           const JobOptions& options) {
  Completion completion = std::move(query.completion);
  ABSL_ASSIGN_OR_RETURN(auto stream, devices_->OpenStream(std::move(query), options));
  return WithCompletion(std::move(completion), devices_->cpu().pool(), options.stop,
                        std::move(stream));
}

int64_t Engine::MemoryNeeded(const Plan& plan, bool in_order) const {
  return devices_->MemoryNeeded(plan, in_order);
}

void Engine::Submit(Plan plan, std::shared_ptr<const Source> source, const JobOptions& options,
                    Done done) {
  devices_->Submit(QueryOf(std::move(plan), std::move(source)), options, std::move(done));
}

absl::StatusOr<Outcome> Engine::Reduce(Plan plan, std::shared_ptr<const Source> source,
                                       const JobOptions& options) {
  return Await<Outcome>(
      [&](Done done) { Submit(std::move(plan), std::move(source), options, std::move(done)); });
}

absl::StatusOr<std::unique_ptr<Stream>> Engine::OpenStream(Plan plan, const JobOptions& options) {
  return devices_->OpenStream(QueryOf(std::move(plan), nullptr), options);
}

absl::StatusOr<std::unique_ptr<GpuUpload>> Engine::OpenGpuUpload(const TensorSpec& spec) {
  return devices_->OpenGpuUpload(spec);
}

void Engine::Post(absl::AnyInvocable<void() &&> task) {
  devices_->cpu().pool().Post(std::move(task));
}

void Engine::PostTurns(absl::AnyInvocable<bool()> turn) {
  devices_->cpu().pool().Add(std::move(turn));
}

void Engine::PostRemote(absl::AnyInvocable<void() &&> task) {
  devices_->slabs().remote_readers().Post(std::move(task));
}

int Engine::threads() const { return devices_->cpu().pool().threads(); }

std::string Engine::simd_target() const { return cpu::SimdTarget(); }

std::vector<GpuInfo> Engine::gpus() const {
  std::vector<GpuInfo> infos;
  for (const Gpu& gpu : devices_->gpus()) {
    const auto& [index, name, memory_bytes, has_pools] = gpu.backend->runtime().properties();
    const cuda::Store& store = gpu.backend->store();
    const absl::Status fault = gpu.backend->runtime().fault();
    infos.push_back({index, name, memory_bytes, store.limit(), store.used(), fault.ok(),
                     std::string(fault.message())});
  }
  return infos;
}

std::string Engine::WhyNoGpu() const { return devices_->WhyNoGpu(); }

int64_t Engine::queued_jobs() const {
  int64_t jobs = devices_->cpu().queued_jobs();
  for (const Gpu& gpu : devices_->gpus()) jobs += gpu.backend->queued_jobs();
  return jobs;
}

}  // namespace sumac
