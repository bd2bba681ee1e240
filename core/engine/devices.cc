#include "core/engine/devices.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/engine/await.h"
#include "core/engine/gpu_job.h"
#include "core/engine/machine.h"
#include "core/engine/piped_stream.h"
#include "core/engine/self_check.h"
#include "core/engine/sweep_job.h"
#include "core/query/sweep_query.h"

namespace sumac {
namespace {

// Whether it is a plan and a source, as the CPU's back end takes them; and as a GPU's does too.
bool IsFlat(const ResolvedQuery& query) {
  return query.sweep == nullptr && query.slabs.grid == nullptr &&
         query.slabs.use != SlabInput::kCopy;
}
bool IsPlain(const ResolvedQuery& query) { return IsFlat(query) && query.plan.decoder == nullptr; }

bool OnlyOnCpu(const ResolvedQuery& query) {
  const Reduction* const asked =
      query.plan.sweep != nullptr ? &query.plan.sweep->reduction : nullptr;
  return query.slabs.use == SlabInput::kCopy ||
         (asked != nullptr && !asked->q.empty() && !asked->relative_error);
}

// The input, if it is one tensor that can be read again and at any place.
const Source* InputAtHand(const ResolvedQuery& query) {
  const Source* source = IsFlat(query) ? query.input.source.get() : nullptr;
  if (query.sweep != nullptr) {
    const std::optional<SweepSource>& input = query.sweep->sources.back();
    if (input && input->flat) source = input->flat->source.get();
  }
  return source == nullptr || source->sequential() ? nullptr : source;
}

Done InBacklog(Backlog& backlog, double seconds, Done done) {
  return [entry = std::optional<Backlog::Entry>(std::in_place, backlog, seconds),
          done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
    entry.reset();
    std::move(done)(std::move(outcome));
  };
}

}  // namespace

Devices::Devices(const EngineOptions& options, std::string no_gpu)
    : cpu_(options.threads > 0 ? options.threads : UsableCores()),
      slabs_(cpu_.pool(), options.job_memory),
      no_gpu_(std::move(no_gpu)) {}

RunQuery Devices::RunnerFor(Gpu* gpu) {
  return [this, gpu](ResolvedQuery query) {
    return Await<Outcome>([&](Done done) { Run(gpu, std::move(query), nullptr, std::move(done)); });
  };
}

absl::Status Devices::Add(std::unique_ptr<cuda::GpuBackend> backend, bool check) {
  Gpu& gpu = gpus_.emplace_back();
  gpu.backend = std::move(backend);
  ThreadPool& pool = cpu_.pool();
  gpu.backend->UseStagers({pool.threads() - 1, std::bind_front(&ThreadPool::Post, &pool)});
  if (!check) return absl::OkStatus();
  const absl::Status agreed = CheckAgreement(RunnerFor(&gpu), RunnerFor(nullptr));
  const absl::StatusOr<Rates> rates = agreed.ok() ? MeasureGpu(RunnerFor(&gpu)) : agreed;
  if (!rates.ok()) {
    const std::string cause = absl::StrCat("it failed its self-check: ", rates.status().message());
    gpu.backend->runtime().Fail(cause).IgnoreError();
    return absl::OkStatus();
  }
  gpu.rates = *rates;
  if (!cpu_measured_) {
    ABSL_ASSIGN_OR_RETURN(cpu_rates_, MeasureCpu(RunnerFor(nullptr)));
    cpu_measured_ = true;
  }
  return absl::OkStatus();
}

std::string Devices::WhyNoGpu() const {
  if (gpus_.empty()) return no_gpu_;
  if (std::ranges::any_of(gpus_, &Gpu::up)) return "";
  return std::string(gpus_.front().backend->runtime().fault().message());
}

absl::Status Devices::NoGpuError() const {
  return absl::FailedPreconditionError(
      absl::StrCat("device is CUDA, but ", WhyNoGpu(), "; use the CPU"));
}

// Null if none is up. Ties go round.
Gpu* Devices::SoonestGpu() {
  Gpu* soonest = nullptr;
  const size_t first = next_gpu_++;
  for (size_t i = 0; i < gpus_.size(); ++i) {
    Gpu& gpu = gpus_[(first + i) % gpus_.size()];
    if (!gpu.up()) continue;
    if (soonest == nullptr || gpu.backlog.seconds() < soonest->backlog.seconds()) soonest = &gpu;
  }
  return soonest;
}

absl::StatusOr<Gpu*> Devices::Choose(const ResolvedQuery& query, Device device) {
  if (device == Device::kCpu || (device == Device::kAny && gpus_.empty())) return nullptr;
  if (OnlyOnCpu(query)) {
    if (device == Device::kAny) return nullptr;
    return absl::FailedPreconditionError(
        "device is CUDA, but an exact quantile is found only on the CPU; set relative_error, or "
        "name no device");
  }
  const Source* const input = InputAtHand(query);
  const auto holder =
      std::ranges::find(gpus_, input == nullptr ? -1 : input->gpu().value_or(-1), &Gpu::index);
  if (device == Device::kCuda) {
    Gpu* const gpu = holder != gpus_.end() ? &*holder : SoonestGpu();
    return gpu != nullptr ? absl::StatusOr<Gpu*>(gpu) : NoGpuError();
  }
  // What cannot be read again stays where no fault can lose it.
  if (input == nullptr || !SuitsGpu(query.plan)) return nullptr;
  if (holder != gpus_.end()) return &*holder;
  Gpu* const gpu = WorthSending(query.plan) ? SoonestGpu() : nullptr;
  if (gpu == nullptr) return nullptr;
  // Its pipelines share what it has been given.
  const double on_gpu =
      gpu->backlog.seconds() / gpu->backend->tuning().pipelines + gpu->rates.SecondsFor(query.plan);
  return on_gpu < cpu_backlog_.seconds() + cpu_rates_.SecondsFor(query.plan) ? gpu : nullptr;
}

int64_t Devices::MemoryNeeded(const Plan& plan, bool in_order) const {
  const int64_t on_cpu = cpu_.MemoryNeeded(plan, in_order);
  if (gpus_.empty() || plan.decoder != nullptr) return on_cpu;
  return std::max(on_cpu, gpus_.front().backend->MemoryNeeded(plan, in_order));
}

int64_t Devices::MemoryNeeded(const ResolvedQuery& query) const {
  const Source* const source = query.input.source.get();
  int64_t most = 0;
  if (IsFlat(query)) {
    most = MemoryNeeded(query.plan, source == nullptr || source->sequential());
  } else if (query.sweep != nullptr) {
    most = SweepMemory(query, slabs_);
  } else if (query.slabs.grid != nullptr) {
    most = slabs_.WindowFor(query).memory_bytes;
  }
  if (gpus_.empty() || IsPlain(query) || OnlyOnCpu(query)) return most;
  ResolvedQuery piped = query;
  if (source == nullptr) piped.input.source = std::make_shared<Pipe>();
  for (const Gpu& gpu : gpus_) most = std::max(most, GpuJobMemory(piped, *gpu.backend, slabs_));
  return most;
}

void Devices::Submit(ResolvedQuery&& query, const JobOptions& options, Done done) {
  const absl::StatusOr<Gpu*> gpu = Choose(query, options.device);
  if (!gpu.ok()) {
    query = {};
    return std::move(done)(gpu.status());
  }
  if (*gpu != nullptr && options.device == Device::kAny) {
    done = WithFallback((*gpu)->backend->runtime(), query, options.stop, std::move(done));
  }
  Run(*gpu, std::move(query), options.stop, std::move(done));
}

void Devices::Run(Gpu* gpu, ResolvedQuery&& query, std::shared_ptr<const StopSignal> stop,
                  Done done) {
  if (gpu == nullptr) return RunOnCpu(std::move(query), std::move(stop), std::move(done));
  // A stored input takes next to no time beside one that is sent.
  const Source* const input = InputAtHand(query);
  const bool stored = input != nullptr && input->gpu() == gpu->index();
  done = InBacklog(gpu->backlog, stored ? gpu->rates.per_job : gpu->rates.SecondsFor(query.plan),
                   std::move(done));
  if (!IsPlain(query)) {
    return RunGpuJob(std::move(query), *gpu->backend, slabs_, std::move(stop), std::move(done));
  }
  gpu->backend->Submit(std::move(query.plan), std::move(query.input.source), std::move(stop),
                       std::move(done));
}

void Devices::RunOnCpu(ResolvedQuery&& query, std::shared_ptr<const StopSignal> stop, Done done) {
  if (cpu_measured_ && !IsTiny(query.plan) && (IsFlat(query) || InputAtHand(query) != nullptr)) {
    done = InBacklog(cpu_backlog_, cpu_rates_.SecondsFor(query.plan), std::move(done));
  }
  if (IsFlat(query)) {
    return cpu_.Submit(std::move(query.plan), std::move(query.input.source), std::move(stop),
                       std::move(done));
  }
  if (query.sweep != nullptr)
    return RunSweep(std::move(query), slabs_, std::move(stop), std::move(done));
  const ResolvedQuery taken = std::move(query);
  if (taken.slabs.grid != nullptr)
    return slabs_.Run(taken, false, std::move(stop), std::move(done));
  Outcome empty;
  empty.results.push_back({taken.results.front()});
  std::move(done)(std::move(empty));
}

Done Devices::WithFallback(const cuda::Runtime& gpu, ResolvedQuery query,
                           std::shared_ptr<const StopSignal> stop, Done done) {
  return [this, &gpu, query = std::move(query), stop = std::move(stop),
          done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
    if (!outcome.ok() && (!gpu.fault().ok() || absl::IsResourceExhausted(outcome.status()))) {
      return RunOnCpu(std::move(query), std::move(stop), std::move(done));
    }
    query = {};
    std::move(done)(std::move(outcome));
  };
}

absl::StatusOr<std::unique_ptr<Stream>> Devices::OpenStream(ResolvedQuery&& query,
                                                            const JobOptions& options) {
  ABSL_ASSIGN_OR_RETURN(Gpu* const gpu, Choose(query, options.device));
  if (gpu == nullptr && IsFlat(query)) return cpu_.OpenStream(std::move(query.plan), options.stop);
  if (gpu != nullptr && IsPlain(query))
    return gpu->backend->OpenStream(std::move(query.plan), options.stop);
  const auto pipe = query.sweep != nullptr ? query.sweep->pipe : std::make_shared<Pipe>();
  query.input.source = pipe;
  return OpenPipedStream(query.input.spec, query.plan.outputs > 0, pipe, options.stop,
                         [&](std::shared_ptr<const StopSignal> stop, Done done) {
                           Run(gpu, std::move(query), std::move(stop), std::move(done));
                         });
}

absl::StatusOr<std::unique_ptr<GpuUpload>> Devices::OpenGpuUpload(const TensorSpec& spec) {
  const auto room = [](const Gpu& gpu) {
    return gpu.up() ? gpu.backend->store().limit() - gpu.backend->store().used() : -1;
  };
  const auto roomiest = std::ranges::max_element(gpus_, {}, room);
  if (roomiest == gpus_.end() || !roomiest->up()) return NoGpuError();
  return roomiest->backend->OpenUpload(spec);
}

}  // namespace sumac
