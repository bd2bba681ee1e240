#include "core/engine/thread_pool.h"

#include <utility>

namespace sumac {
namespace {

// Enough for each worker to fold about 10 MiB.
constexpr std::chrono::milliseconds kYouth(1);
// After each turn of old work, young work may take this many times as long.
constexpr int kYoungShare = 3;
// Enough for most ops on a piece of 1 MiB, and less than it takes to receive one.
constexpr std::chrono::microseconds kTimeOnCaller(250);

}  // namespace

ThreadPool::ThreadPool(int threads) : idle_(threads) {
  workers_.reserve(threads);
  for (int i = 0; i < threads; ++i) workers_.emplace_back([this] { Serve(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Add(Turn turn) {
  Work work = {std::move(turn), PhaseClock::Current()};
  work.Change(Activity::kNone, Activity::kQueued);
  {
    const std::lock_guard lock(mutex_);
    Enqueue(std::move(work));
  }
  wake_.notify_one();
}

void ThreadPool::Post(absl::AnyInvocable<void() &&> task) {
  Add([task = std::move(task)]() mutable {
    std::move(task)();
    return false;
  });
}

void ThreadPool::BeginHere(Turn turn) {
  bool more = true;
  if (idle_.fetch_sub(1, std::memory_order_relaxed) > waiting_.load(std::memory_order_relaxed)) {
    const ActivityScope computing(Activity::kComputing);
    const auto until = std::chrono::steady_clock::now() + kTimeOnCaller;
    do {
      more = turn();
    } while (more && std::chrono::steady_clock::now() < until);
  }
  idle_.fetch_add(1, std::memory_order_relaxed);
  if (more) Add(std::move(turn));
}

void ThreadPool::Enqueue(Work work) {
  (work.spent < kYouth ? young_ : old_).push_back(std::move(work));
  waiting_.fetch_add(1, std::memory_order_relaxed);
}

ThreadPool::Work ThreadPool::Dequeue(bool young) {
  std::deque<Work>& queue = young ? young_ : old_;
  Work work = std::move(queue.front());
  queue.pop_front();
  waiting_.fetch_sub(1, std::memory_order_relaxed);
  return work;
}

void ThreadPool::Serve() {
  std::chrono::nanoseconds owed_to_young{};
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !young_.empty() || !old_.empty(); });
    if (young_.empty() && old_.empty()) return;
    Work work = Dequeue(old_.empty() || (!young_.empty() && owed_to_young.count() > 0));
    lock.unlock();
    idle_.fetch_sub(1, std::memory_order_relaxed);
    bool more = true;
    work.Change(Activity::kQueued, Activity::kComputing);
    do {
      const ClockScope scope(work.clock, Activity::kComputing);
      const auto start = std::chrono::steady_clock::now();
      more = work.turn();
      const auto took = std::chrono::steady_clock::now() - start;
      owed_to_young = work.spent < kYouth ? owed_to_young - took : kYoungShare * took;
      work.spent += took;
    } while (more && waiting_.load(std::memory_order_relaxed) == 0);
    work.Change(Activity::kComputing, more ? Activity::kQueued : Activity::kNone);
    // What the work owns is destroyed without the mutex.
    if (!more) work.turn = nullptr;
    idle_.fetch_add(1, std::memory_order_relaxed);
    lock.lock();
    if (more) Enqueue(std::move(work));
  }
}

}  // namespace sumac
