#include "core/engine/engine.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/cpu/kernels/kernels.h"
#include "core/cuda/gpu_backend.h"
#include "core/engine/await.h"
#include "core/engine/completion.h"
#include "core/engine/cpu_backend.h"
#include "core/engine/machine.h"
#include "core/engine/memory_budget.h"
#include "core/engine/placement.h"
#include "core/engine/self_check.h"
#include "core/engine/slab_job.h"
#include "core/engine/sweep_job.h"

namespace sumac {
namespace {

absl::Status OnlyOnCpuError(std::string_view input) {
  return absl::FailedPreconditionError(absl::StrCat(
      "device is CUDA, but ", input, " input is reduced only on the CPU; name no device"));
}

absl::Status SweepOnCpuError() {
  return absl::FailedPreconditionError(
      "device is CUDA, but operands, windows, absolute, min_count, sum_weights, quantiles and "
      "histograms are only on the CPU; name no device");
}

struct Gpu {
  bool up() const { return backend->runtime().fault().ok(); }
  int index() const { return backend->runtime().properties().index; }
  // Its pipelines share what it has been given.
  double SecondsToFinish(const Plan& plan) const {
    return backlog.seconds() / backend->pipelines() + rates.SecondsFor(plan);
  }

  Rates rates;
  Backlog backlog;
  std::unique_ptr<cuda::GpuBackend> backend;
};

Done Counted(Backlog& backlog, double seconds, Done done) {
  return [entry = std::optional<Backlog::Entry>(std::in_place, backlog, seconds),
          done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
    entry.reset();
    std::move(done)(std::move(outcome));
  };
}

}  // namespace

struct Engine::Devices {
  explicit Devices(const EngineOptions& options)
      : cpu(options.threads > 0 ? options.threads : UsableCores()),
        slabs(cpu.pool(), options.job_memory) {}

  // A GPU that fails its check is kept, as one that is down.
  absl::Status Add(std::unique_ptr<cuda::GpuBackend> backend) {
    Gpu& gpu = gpus.emplace_back();
    gpu.backend = std::move(backend);
    const absl::Status agreed = CheckAgreement(*gpu.backend, cpu);
    const absl::StatusOr<Rates> rates = agreed.ok() ? MeasureGpu(*gpu.backend) : agreed;
    if (!rates.ok()) {
      const std::string cause =
          absl::StrCat("it failed its self-check: ", rates.status().message());
      gpu.backend->runtime().Fail(cause).IgnoreError();
      return absl::OkStatus();
    }
    gpu.rates = *rates;
    if (!cpu_measured) {
      ABSL_ASSIGN_OR_RETURN(cpu_rates, MeasureCpu(cpu));
      cpu_measured = true;
    }
    return absl::OkStatus();
  }

  std::string WhyNoGpu() const {
    if (gpus.empty()) return no_gpu;
    return std::string(gpus.front().backend->runtime().fault().message());
  }

  absl::Status NoGpuError() const {
    return absl::FailedPreconditionError(
        absl::StrCat("device is CUDA, but ", WhyNoGpu(), "; use the CPU"));
  }

  Gpu* HolderOf(const Source& source) {
    if (gpus.empty()) return nullptr;
    const auto holder = std::ranges::find(gpus, source.gpu().value_or(-1), &Gpu::index);
    return holder == gpus.end() ? nullptr : &*holder;
  }

  // Null if none is up. Ties go round.
  Gpu* SoonestGpu() {
    Gpu* soonest = nullptr;
    const size_t first = next_gpu++;
    for (size_t i = 0; i < gpus.size(); ++i) {
      Gpu& gpu = gpus[(first + i) % gpus.size()];
      if (!gpu.up()) continue;
      if (soonest == nullptr || gpu.backlog.seconds() < soonest->backlog.seconds()) soonest = &gpu;
    }
    return soonest;
  }

  // For a job on a host source that named no device. Null means the CPU.
  Gpu* Place(const Plan& plan, const Source& source) {
    // What cannot be read again stays where no fault can lose it.
    if (gpus.empty() || StaysOnCpu(plan) || source.sequential()) return nullptr;
    Gpu* const gpu = SoonestGpu();
    const double on_cpu = cpu_backlog.seconds() + cpu_rates.SecondsFor(plan);
    return gpu != nullptr && gpu->SecondsToFinish(plan) < on_cpu ? gpu : nullptr;
  }

  void SubmitToCpu(Plan&& plan, std::shared_ptr<const Source> source,
                   std::shared_ptr<const StopSignal> stop, Done done) {
    if (cpu_measured && !StaysOnCpu(plan)) {
      done = Counted(cpu_backlog, cpu_rates.SecondsFor(plan), std::move(done));
    }
    cpu.Submit(std::move(plan), std::move(source), std::move(stop), std::move(done));
  }

  // Wraps `done` so that the job runs again on the CPU if `gpu` fails or runs out of memory.
  Done WithFallback(const cuda::Runtime& gpu, Plan plan, std::shared_ptr<const Source> source,
                    std::shared_ptr<const StopSignal> stop, Done done) {
    return [this, &gpu, plan = std::move(plan), source = std::move(source), stop = std::move(stop),
            done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
      if (!outcome.ok() && (!gpu.fault().ok() || absl::IsResourceExhausted(outcome.status()))) {
        return SubmitToCpu(std::move(plan), std::move(source), std::move(stop), std::move(done));
      }
      source = nullptr;
      std::move(done)(std::move(outcome));
    };
  }

  Rates cpu_rates;
  bool cpu_measured = false;
  Backlog cpu_backlog;
  CpuBackend cpu;
  SlabRunner slabs;
  // Why `gpus` is empty, if it is.
  std::string no_gpu = "there is no GPU";
  std::atomic<size_t> next_gpu = 0;
  // After the CPU, which takes over the jobs that they fail until they are gone.
  std::deque<Gpu> gpus;
};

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
  auto devices = std::make_unique<Devices>(options);
  if (gpus.ok()) {
    for (auto& gpu : *gpus) ABSL_RETURN_IF_ERROR(devices->Add(std::move(gpu)));
  } else {
    devices->no_gpu = gpus.status().message();
  }
  if (options.cuda == CudaMode::kRequired && devices->SoonestGpu() == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("CUDA is required, but ", devices->WhyNoGpu()));
  }
  return std::unique_ptr<Engine>(new Engine(std::move(devices)));
}

int64_t Engine::MemoryNeeded(const ResolvedQuery& query) const {
  const Source* source = query.input.source.get();
  int64_t running = 0;
  if (query.sweep != nullptr) {
    running = SweepMemory(query, devices_->slabs);
  } else if (query.slabs.grid != nullptr) {
    running = devices_->slabs.WindowFor(query).memory_bytes;
  } else if (query.slabs.use != SlabInput::kCopy) {
    running = MemoryNeeded(query.plan, source == nullptr || source->sequential());
  }
  return CappedSum({std::max(running, query.result_bytes()), query.memory_bytes});
}

void Engine::Submit(ResolvedQuery&& query, const JobOptions& options, Done done) {
  done = WithCompletion(std::move(query.completion), devices_->cpu.pool(), options.stop,
                        std::move(done));
  if (query.sweep != nullptr && options.device != Device::kCuda) {
    return RunSweep(std::move(query), devices_->slabs, options.stop, std::move(done));
  }
  if (query.sweep == nullptr && query.slabs.grid == nullptr &&
      query.slabs.use != SlabInput::kCopy) {
    return Submit(std::move(query.plan), std::move(query.input.source), options, std::move(done));
  }
  const ResolvedQuery taken = std::move(query);
  if (taken.sweep != nullptr) return std::move(done)(SweepOnCpuError());
  if (options.device == Device::kCuda)
    return std::move(done)(OnlyOnCpuError("a chunked, joined or remote"));
  if (taken.slabs.grid != nullptr)
    return devices_->slabs.Run(taken, false, options.stop, std::move(done));
  Outcome empty;
  empty.results.push_back({taken.results.front()});
  std::move(done)(std::move(empty));
}

absl::StatusOr<std::unique_ptr<Stream>> Engine::OpenStream(ResolvedQuery&& query,
                                                           const JobOptions& options) {
  if (query.sweep != nullptr && options.device == Device::kCuda) return SweepOnCpuError();
  Completion completion = std::move(query.completion);
  ABSL_ASSIGN_OR_RETURN(auto stream,
                        query.sweep != nullptr
                            ? OpenSweepStream(std::move(query), devices_->slabs, options.stop)
                            : OpenStream(std::move(query.plan), options));
  return WithCompletion(std::move(completion), devices_->cpu.pool(), options.stop,
                        std::move(stream));
}

int64_t Engine::MemoryNeeded(const Plan& plan, bool in_order) const {
  const int64_t on_cpu = devices_->cpu.MemoryNeeded(plan, in_order);
  if (devices_->gpus.empty() || plan.decoder != nullptr) return on_cpu;
  return std::max(on_cpu, devices_->gpus.front().backend->MemoryNeeded(plan, in_order));
}

void Engine::Submit(Plan plan, std::shared_ptr<const Source> source, const JobOptions& options,
                    Done done) {
  if (plan.decoder != nullptr) {
    if (options.device != Device::kCuda) {
      return devices_->SubmitToCpu(std::move(plan), std::move(source), options.stop,
                                   std::move(done));
    }
    source = nullptr;
    return std::move(done)(OnlyOnCpuError("a decoded"));
  }
  Gpu* const holder = devices_->HolderOf(*source);
  Gpu* gpu = nullptr;
  if (options.device != Device::kCpu) gpu = holder;
  if (options.device == Device::kAny && gpu == nullptr) gpu = devices_->Place(plan, *source);
  if (options.device == Device::kCuda && gpu == nullptr) {
    gpu = devices_->SoonestGpu();
    if (gpu == nullptr) {
      source = nullptr;
      return std::move(done)(devices_->NoGpuError());
    }
  }
  if (gpu == nullptr) {
    return devices_->SubmitToCpu(std::move(plan), std::move(source), options.stop, std::move(done));
  }
  if (options.device == Device::kAny) {
    done = devices_->WithFallback(gpu->backend->runtime(), plan, source, options.stop,
                                  std::move(done));
  }
  // A stored input takes next to no time beside one that is sent.
  const double seconds = holder != nullptr ? gpu->rates.per_job : gpu->rates.SecondsFor(plan);
  gpu->backend->Submit(std::move(plan), std::move(source), options.stop,
                       Counted(gpu->backlog, seconds, std::move(done)));
}

absl::StatusOr<Outcome> Engine::Reduce(Plan plan, std::shared_ptr<const Source> source,
                                       const JobOptions& options) {
  return Await<Outcome>(
      [&](Done done) { Submit(std::move(plan), std::move(source), options, std::move(done)); });
}

absl::StatusOr<std::unique_ptr<Stream>> Engine::OpenStream(Plan plan, const JobOptions& options) {
  if (options.device != Device::kCuda) {
    return devices_->cpu.OpenStream(std::move(plan), options.stop);
  }
  if (plan.decoder != nullptr) return OnlyOnCpuError("a decoded");
  const Gpu* const gpu = devices_->SoonestGpu();
  if (gpu == nullptr) return devices_->NoGpuError();
  return gpu->backend->OpenStream(std::move(plan), options.stop);
}

absl::StatusOr<std::unique_ptr<GpuUpload>> Engine::OpenGpuUpload(const TensorSpec& spec) {
  const auto room = [](const Gpu& gpu) {
    return gpu.up() ? gpu.backend->store().limit() - gpu.backend->store().used() : -1;
  };
  const auto roomiest = std::ranges::max_element(devices_->gpus, {}, room);
  if (roomiest == devices_->gpus.end() || !roomiest->up()) return devices_->NoGpuError();
  return roomiest->backend->OpenUpload(spec);
}

void Engine::Post(absl::AnyInvocable<void() &&> task) {
  devices_->cpu.pool().Post(std::move(task));
}

void Engine::PostTurns(absl::AnyInvocable<bool()> turn) {
  devices_->cpu.pool().Add(std::move(turn));
}

void Engine::PostRemote(absl::AnyInvocable<void() &&> task) {
  devices_->slabs.remote_readers().Post(std::move(task));
}

int Engine::threads() const { return devices_->cpu.pool().threads(); }

std::string Engine::simd_target() const { return cpu::SimdTarget(); }

std::vector<GpuInfo> Engine::gpus() const {
  std::vector<GpuInfo> infos;
  for (const Gpu& gpu : devices_->gpus) {
    const auto& [index, name, memory_bytes] = gpu.backend->runtime().properties();
    const cuda::Store& store = gpu.backend->store();
    const absl::Status fault = gpu.backend->runtime().fault();
    infos.push_back({index, name, memory_bytes, store.limit(), store.used(), fault.ok(),
                     std::string(fault.message())});
  }
  return infos;
}

int64_t Engine::queued_jobs() const {
  int64_t jobs = devices_->cpu.queued_jobs();
  for (const Gpu& gpu : devices_->gpus) jobs += gpu.backend->queued_jobs();
  return jobs;
}

}  // namespace sumac
