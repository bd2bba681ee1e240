// The one door into core: chooses a device for each query, and runs it there.

#ifndef SUMAC_CORE_ENGINE_ENGINE_H_
#define SUMAC_CORE_ENGINE_ENGINE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/plan/plan.h"
#include "core/query/query.h"
#include "core/tensor/source.h"

namespace sumac {

namespace cuda {
class GpuBackend;
}

class Devices;

enum class CudaMode : uint8_t { kAuto, kOff, kRequired };

struct EngineOptions {
  // CPU workers; 0 means the cores that this process may use.
  int threads = 0;
  CudaMode cuda = CudaMode::kAuto;
  // The most that stored tensors may take of each GPU's memory; 0 means half of it.
  int64_t gpu_store_limit = 0;
  // A job on chunks goes slower rather than take more memory than this, as far as it can.
  int64_t job_memory = int64_t{1} << 30;
  // Only tests that start many engines do without the self-check and the rates.
  bool check_gpus = true;
};

struct JobOptions {
  // A named device is obeyed, or refused with FailedPrecondition.
  Device device = Device::kAny;
  // Null if the job is never stopped.
  std::shared_ptr<const StopSignal> stop;
};

struct GpuInfo {
  int index = 0;
  std::string name;
  int64_t memory_bytes = 0;
  int64_t store_limit_bytes = 0;
  int64_t stored_bytes = 0;
  bool up = false;
  // Why it is down, if it is.
  std::string fault;
};

// Thread-safe; only Reduce blocks. The destructor waits for jobs; streams, uploads and the sources
// that uploads gave must be gone by then.
class Engine {
 public:
  // Fails with FailedPrecondition, giving the reason, if CUDA is required and no GPU is usable.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const EngineOptions& options);
  // With these GPUs in place of the machine's, or the reason that there are none.
  using GpuBackends = std::vector<std::unique_ptr<cuda::GpuBackend>>;
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const EngineOptions& options,
                                                        absl::StatusOr<GpuBackends> gpus);
  ~Engine();

  // Run a query's plan, as the methods for a plan below do, and then its completion.
  int64_t MemoryNeeded(const ResolvedQuery& query) const;
  void Submit(ResolvedQuery&& query, const JobOptions& options, Done done);
  absl::StatusOr<std::unique_ptr<Stream>> OpenStream(ResolvedQuery&& query,
                                                     const JobOptions& options);

  // The most host memory that running `plan` allocates, on whichever device, results included and
  // input not. `in_order` is for a stream or a sequential source. The caller reserves it first.
  int64_t MemoryNeeded(const Plan& plan, bool in_order) const;

  // Reduces the `plan.input.bytes()` bytes of `source`. A small job on the CPU runs on the calling
  // thread; others share the workers tile by tile. If no device was named, a job that a GPU fails
  // is run again on the CPU.
  void Submit(Plan plan, std::shared_ptr<const Source> source, const JobOptions& options,
              Done done);

  // Submits and waits.
  absl::StatusOr<Outcome> Reduce(Plan plan, std::shared_ptr<const Source> source,
                                 const JobOptions& options = {});

  // A stream gives the same bits as Submit of a host source on that device, however it is cut. It
  // runs on a GPU only if that is named.
  absl::StatusOr<std::unique_ptr<Stream>> OpenStream(Plan plan, const JobOptions& options);

  // Fails with FailedPrecondition if no GPU is usable, and ResourceExhausted if none has room.
  absl::StatusOr<std::unique_ptr<GpuUpload>> OpenGpuUpload(const TensorSpec& spec);

  // Runs `task` on a CPU worker: for short work that has no place on a caller's thread.
  void Post(absl::AnyInvocable<void() &&> task);
  // The same for long work, in short turns: calls `turn` until it gives false.
  void PostTurns(absl::AnyInvocable<bool()> turn);

  // Runs `task`, which may wait for a network, on a thread of its own.
  void PostRemote(absl::AnyInvocable<void() &&> task);

  int threads() const;
  // Such as "AVX2".
  std::string simd_target() const;
  // The GPUs found at start, those that have failed too.
  std::vector<GpuInfo> gpus() const;
  // Empty while one is up.
  std::string WhyNoGpu() const;
  // Jobs that wait for their first turn on a device.
  int64_t queued_jobs() const;

 private:
  explicit Engine(std::unique_ptr<Devices> devices);

  std::unique_ptr<Devices> devices_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_ENGINE_H_
