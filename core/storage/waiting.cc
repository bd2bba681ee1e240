#include "core/storage/waiting.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"

namespace sumac {
namespace {

constexpr Clock::duration kLongestNap = std::chrono::milliseconds(10);

thread_local const StopSignal* current_stop = nullptr;

}  // namespace

StopScope::StopScope(const StopSignal* stop) : outer_(std::exchange(current_stop, stop)) {}

StopScope::~StopScope() { current_stop = outer_; }

absl::Status StopScope::Check() {
  return current_stop == nullptr ? absl::OkStatus() : current_stop->Check();
}

absl::Status Pause(Clock::duration duration) {
  const Clock::time_point until = Clock::now() + duration;
  do {
    ABSL_RETURN_IF_ERROR(StopScope::Check());
    std::this_thread::sleep_for(std::min(until - Clock::now(), kLongestNap));
  } while (Clock::now() < until);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_lock<std::mutex>> LockPatiently(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  for (Clock::duration nap = std::chrono::microseconds(20); !lock.try_lock();
       nap = std::min(nap + nap / 2, kLongestNap / 4)) {
    ABSL_RETURN_IF_ERROR(Pause(nap));
  }
  return lock;
}

void ForEachAtOnce(size_t count, size_t threads, absl::FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto serve = [&, stop = current_stop] {
    const StopScope scope(stop);
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < std::min(count, threads); ++i) helpers.emplace_back(serve);
  serve();
}

}  // namespace sumac
