// Turns a call that takes a callback into one that blocks.

#ifndef SUMAC_CORE_ENGINE_AWAIT_H_
#define SUMAC_CORE_ENGINE_AWAIT_H_

#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

namespace sumac {

// Calls `start` with a callback, and returns what that is called with.
template <class Result, class Start>
absl::StatusOr<Result> Await(Start start) {
  // Not a std::promise, which makes a system call even if nothing waits.
  std::mutex mutex;
  std::condition_variable given;
  std::optional<absl::StatusOr<Result>> outcome;
  start([&](absl::StatusOr<Result> result) {
    const std::lock_guard lock(mutex);
    outcome = std::move(result);
    given.notify_one();
  });
  std::unique_lock lock(mutex);
  given.wait(lock, [&] { return outcome.has_value(); });
  return *std::move(outcome);
}

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_AWAIT_H_
