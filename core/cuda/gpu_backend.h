// The back end of one GPU. A job keeps to one pipeline, and shares it with others box by box.

#ifndef SUMAC_CORE_CUDA_GPU_BACKEND_H_
#define SUMAC_CORE_CUDA_GPU_BACKEND_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/backend/backend.h"
#include "core/cuda/pinned_pool.h"
#include "core/cuda/pipeline.h"
#include "core/cuda/runtime.h"
#include "core/cuda/store.h"
#include "core/cuda/sweep.h"
#include "core/cuda/tuning.h"

namespace sumac::cuda {

// Once its runtime has a fault, all of its jobs end with that.
class GpuBackend final : public Backend {
 public:
  // A failure to start becomes the runtime's fault. A `store_limit` of 0 is half of the GPU's
  // memory.
  GpuBackend(std::unique_ptr<Runtime> runtime, int64_t store_limit, const Tuning& tuning = {});

  // Call it before any job. The threads must last as long as the back end.
  void UseStagers(Stagers stagers) { stagers_ = std::move(stagers); }

  // These three are for a plan without a sweep or a decoder.
  int64_t MemoryNeeded(const Plan& plan, bool in_order) const override;
  // A source on this GPU is read in place; any other is staged.
  void Submit(Plan plan, std::shared_ptr<const Source> source,
              std::shared_ptr<const StopSignal> stop, Done done) override;
  absl::StatusOr<std::unique_ptr<Stream>> OpenStream(
      Plan plan, std::shared_ptr<const StopSignal> stop) override;
  int64_t queued_jobs() const override { return queued_jobs_.load(std::memory_order_relaxed); }

  // For any other, but for an exact quantile. The arguments are SweepPass's. The GPU must
  // have been up at some time.
  std::shared_ptr<Sweep> OpenSweep(Plan plan, std::shared_ptr<const SweepPlan> sweep,
                                   std::shared_ptr<const StopSignal> stop);

  // Fails with ResourceExhausted if the store has no room.
  absl::StatusOr<std::unique_ptr<GpuUpload>> OpenUpload(const TensorSpec& spec);

  // The tasks that wait or run in its pipelines.
  int64_t load() const;
  Runtime& runtime() const { return *runtime_; }
  const Store& store() const { return store_; }
  const Tuning& tuning() const { return tuning_; }

 private:
  Pipeline& IdlestPipeline();

  // Results that are lent pinned memory may outlast the back end, and keep these.
  const std::shared_ptr<Runtime> runtime_;
  const Tuning tuning_;
  const std::shared_ptr<PinnedPool> pinned_;
  Stagers stagers_;
  Store store_;
  std::atomic<int64_t> queued_jobs_ = 0;
  std::atomic<size_t> next_pipeline_ = 0;
  // Last, so that they finish their tasks while the rest is there.
  std::vector<std::unique_ptr<Pipeline>> pipelines_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_GPU_BACKEND_H_
