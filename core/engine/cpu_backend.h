// Runs plans on the CPU: small ones on the calling thread, the rest on the pool.

#ifndef SUMAC_CORE_ENGINE_CPU_BACKEND_H_
#define SUMAC_CORE_ENGINE_CPU_BACKEND_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/backend/backend.h"
#include "core/engine/thread_pool.h"

namespace sumac {

// A null StopSignal never stops a job.
class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : pool_(threads) {}

  // Whether a plan takes about as long as handing it to another thread would.
  static bool IsSmall(const Plan& plan);

  int64_t MemoryNeeded(const Plan& plan, bool in_order) const override;
  void Submit(Plan plan, std::shared_ptr<const Source> source,
              std::shared_ptr<const StopSignal> stop, Done done) override;
  absl::StatusOr<std::unique_ptr<Stream>> OpenStream(
      Plan plan, std::shared_ptr<const StopSignal> stop) override;
  int64_t queued_jobs() const override { return queued_.load(std::memory_order_relaxed); }

  ThreadPool& pool() { return pool_; }

 private:
  std::atomic<int64_t> queued_ = 0;
  ThreadPool pool_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_CPU_BACKEND_H_
