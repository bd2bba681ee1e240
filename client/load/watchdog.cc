#include "client/load/watchdog.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

namespace sumac::load {
namespace {

constexpr auto kWatchEvery = std::chrono::milliseconds(100);

}  // namespace

void Watchdog::Watch(std::weak_ptr<Watched> watched) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(std::move(watched));
}

void Watchdog::Patrol(const std::stop_token& stop) {
  std::vector<std::weak_ptr<Watched>> all;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    stopping_.wait_for(lock, stop, kWatchEvery, [] { return false; });
    auto arrivals = std::exchange(arrivals_, {});
    lock.unlock();
    std::ranges::move(arrivals, std::back_inserter(all));
    std::erase_if(all, [](const std::weak_ptr<Watched>& weak) {
      const std::shared_ptr<Watched> watched = weak.lock();
      return watched == nullptr || !watched->Look();
    });
  }
}

}  // namespace sumac::load
