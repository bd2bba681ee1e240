// Threads for work that waits for a disk or a network, and so must not hold a CPU worker.

#ifndef SUMAC_CORE_ENGINE_WAITING_POOL_H_
#define SUMAC_CORE_ENGINE_WAITING_POOL_H_

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"

namespace sumac {

// Thread-safe. A thread is started when a task finds none idle. Tasks beyond that wait in order.
class WaitingPool {
 public:
  explicit WaitingPool(size_t most_threads) : most_threads_(most_threads) {}
  // Waits for the tasks.
  ~WaitingPool();

  void Post(absl::AnyInvocable<void() &&> task);

 private:
  void Serve();

  const size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<absl::AnyInvocable<void() &&>> tasks_ ABSL_GUARDED_BY(mutex_);
  size_t idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_WAITING_POOL_H_
