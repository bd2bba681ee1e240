// Lends pinned memory for large results, which a GPU then copies to where the reply is sent from.

#ifndef SUMAC_CORE_CUDA_PINNED_POOL_H_
#define SUMAC_CORE_CUDA_PINNED_POOL_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "core/cuda/runtime.h"

namespace sumac::cuda {

// Thread-safe. Pinning is slow, so it keeps what comes back. What is lent keeps the pool alive.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  // It never has more than `limit` bytes, lent or not.
  PinnedPool(std::shared_ptr<Runtime> runtime, int64_t limit)
      : runtime_(std::move(runtime)), room_(limit) {}

  // Null if there is no room. It may wait for the GPU; giving back never does.
  std::shared_ptr<std::byte> Lend(int64_t bytes);

 private:
  Memory Take(int64_t bytes);

  const std::shared_ptr<Runtime> runtime_;
  std::mutex mutex_;
  int64_t room_ ABSL_GUARDED_BY(mutex_);
  // The latest last.
  std::deque<Memory> spares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_PINNED_POOL_H_
