// The CPU and the GPUs of an engine: chooses one for each query, and runs it there.

#ifndef SUMAC_CORE_ENGINE_DEVICES_H_
#define SUMAC_CORE_ENGINE_DEVICES_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/cuda/gpu_backend.h"
#include "core/engine/cpu_backend.h"
#include "core/engine/engine.h"
#include "core/engine/placement.h"
#include "core/engine/slab_job.h"

namespace sumac {

struct Gpu {
  bool up() const { return backend->runtime().fault().ok(); }
  int index() const { return backend->runtime().properties().index; }

  Rates rates;
  Backlog backlog;
  std::unique_ptr<cuda::GpuBackend> backend;
};

// Thread-safe once its GPUs are added. Engine documents the methods, which leave out a query's
// completion.
class Devices {
 public:
  // `no_gpu` says why there is none, in case that none is added.
  Devices(const EngineOptions& options, std::string no_gpu);
  // A job on a GPU may be waiting for its slabs.
  ~Devices() { slabs_.WaitForJobs(); }

  // A GPU that fails its check is kept, as one that is down.
  absl::Status Add(std::unique_ptr<cuda::GpuBackend> backend, bool check);

  int64_t MemoryNeeded(const ResolvedQuery& query) const;
  int64_t MemoryNeeded(const Plan& plan, bool in_order) const;
  void Submit(ResolvedQuery&& query, const JobOptions& options, Done done);
  absl::StatusOr<std::unique_ptr<Stream>> OpenStream(ResolvedQuery&& query,
                                                     const JobOptions& options);
  absl::StatusOr<std::unique_ptr<GpuUpload>> OpenGpuUpload(const TensorSpec& spec);
  // Empty while one is up.
  std::string WhyNoGpu() const;

  CpuBackend& cpu() { return cpu_; }
  SlabRunner& slabs() { return slabs_; }
  const std::deque<Gpu>& gpus() const { return gpus_; }

 private:
  // Null means the CPU.
  absl::StatusOr<Gpu*> Choose(const ResolvedQuery& query, Device device);
  Gpu* SoonestGpu();
  absl::Status NoGpuError() const;

  void Run(Gpu* gpu, ResolvedQuery&& query, std::shared_ptr<const StopSignal> stop, Done done);
  void RunOnCpu(ResolvedQuery&& query, std::shared_ptr<const StopSignal> stop, Done done);
  // Wraps `done` so that the job runs again on the CPU if `gpu` fails or runs out of memory.
  Done WithFallback(const cuda::Runtime& gpu, ResolvedQuery query,
                    std::shared_ptr<const StopSignal> stop, Done done);
  RunQuery RunnerFor(Gpu* gpu);

  Rates cpu_rates_;
  bool cpu_measured_ = false;
  Backlog cpu_backlog_;
  CpuBackend cpu_;
  SlabRunner slabs_;
  const std::string no_gpu_;
  std::atomic<size_t> next_gpu_ = 0;
  // After the CPU, which takes over the jobs that they fail until they are gone.
  std::deque<Gpu> gpus_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_DEVICES_H_
