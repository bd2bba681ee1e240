// The CPU's workers, which take turns on all the work that there is.

#ifndef SUMAC_CORE_ENGINE_THREAD_POOL_H_
#define SUMAC_CORE_ENGINE_THREAD_POOL_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "core/backend/phase_clock.h"

namespace sumac {

// Thread-safe. Idle workers sleep. Young work, which has had little time so far, goes first and may
// take three quarters of each worker's time. So a short job is not held up by any number of long
// ones, however costly their turns, and those still advance.
class ThreadPool {
 public:
  // Does one short turn of work, and returns whether it wants another. Its turns never overlap.
  using Turn = absl::AnyInvocable<bool()>;

  explicit ThreadPool(int threads);
  // Waits until no work wants another turn.
  ~ThreadPool();

  void Add(Turn turn);
  // For work that takes one turn.
  void Post(absl::AnyInvocable<void() &&> task);
  // For work on memory that this thread has in its cache. In place of an idle worker, if there is
  // one, takes its turns here for a fraction of a millisecond; then adds what is left.
  void BeginHere(Turn turn);

  int threads() const { return static_cast<int>(workers_.size()); }

 private:
  struct Work {
    Turn turn;
    std::shared_ptr<PhaseClock> clock;
    std::chrono::nanoseconds spent{};

    void Change(Activity from, Activity to) const {
      if (clock != nullptr) clock->Change(from, to);
    }
  };

  void Serve();
  void Enqueue(Work work);
  Work Dequeue(bool young);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Work> young_ ABSL_GUARDED_BY(mutex_);
  std::deque<Work> old_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // The size of both queues, which workers read between turns without the mutex.
  std::atomic<int64_t> waiting_ = 0;
  // Workers without work, less the threads that stand in for them.
  std::atomic<int> idle_;
  std::vector<std::thread> workers_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_THREAD_POOL_H_
