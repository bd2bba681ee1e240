// What a thread that waits for a storage needs: to hear that its call has ended, and company.

#ifndef SUMAC_CORE_STORAGE_WAITING_H_
#define SUMAC_CORE_STORAGE_WAITING_H_

#include <chrono>
#include <cstddef>
#include <mutex>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/backend/job.h"

namespace sumac {

// While it lives, this thread's reads give up once `stop` says so. They come through libraries that
// pass no argument on. `stop` may be null.
class StopScope {
 public:
  explicit StopScope(const StopSignal* stop);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

  // What this thread's signal says; ok if it has none.
  static absl::Status Check();

 private:
  const StopSignal* outer_;
};

// Sleeps. Fails once this thread is told to stop.
absl::Status Pause(Clock::duration duration);
// For a mutex whose holder may be waiting for a network. Fails as Pause does.
absl::StatusOr<std::unique_lock<std::mutex>> LockPatiently(std::mutex& mutex);

// Calls `work` for each number below `count`, on up to `threads` threads that stop with this one.
void ForEachAtOnce(size_t count, size_t threads, absl::FunctionRef<void(size_t)> work);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_WAITING_H_
