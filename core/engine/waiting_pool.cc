#include "core/engine/waiting_pool.h"

#include <utility>

#include "core/backend/phase_clock.h"

namespace sumac {

WaitingPool::~WaitingPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void WaitingPool::Post(absl::AnyInvocable<void() &&> task) {
  const std::lock_guard lock(mutex_);
  tasks_.emplace_back([task = std::move(task), clock = PhaseClock::Current()]() mutable {
    const ClockScope scope(clock);
    std::move(task)();
  });
  if (tasks_.size() > idle_ && threads_.size() < most_threads_ && !stopping_) {
    ++idle_;
    threads_.emplace_back([this] { Serve(); });
  }
  wake_.notify_one();
}

void WaitingPool::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    --idle_;
    lock.unlock();
    std::move(task)();
    task = nullptr;
    lock.lock();
    ++idle_;
  }
}

}  // namespace sumac
