#include "server/transport/event_engine.h"

#include <future>
#include <latch>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "grpc/event_engine/event_engine.h"
#include "gtest/gtest.h"

namespace sumac::server {
namespace {

grpc_event_engine::experimental::EventEngine& Installed() {
  [[maybe_unused]] static const bool installed =
      (InstallEventEngine(std::chrono::minutes(1)), true);
  return *grpc_event_engine::experimental::GetDefaultEventEngine();
}

TEST(EventEngine, ATaskThatBlocksHoldsUpNoLaterOne) {
  for (int round = 0; round < 200; ++round) {
    std::promise<void> done;
    std::future<void> waited = done.get_future();
    Installed().Run([done = std::move(done)]() mutable {
      std::promise<void> inner;
      const std::future<void> ran = inner.get_future();
      Installed().Run([inner = std::move(inner)]() mutable { inner.set_value(); });
      ran.wait();
      done.set_value();
    });
    ASSERT_EQ(waited.wait_for(std::chrono::seconds(120)), std::future_status::ready);
  }
}

// When a task starts, each earlier one has started too, or is in the hands of another thread.
TEST(EventEngine, TheOldestTaskGoesFirst) {
  constexpr int kTasks = 2000;
  std::mutex mutex;
  std::vector<int> started;
  std::set<std::thread::id> threads;
  const auto left = std::make_shared<std::latch>(kTasks);
  Installed().Run([&, left] {
    for (int task = 0; task < kTasks; ++task) {
      Installed().Run([&, left, task] {
        {
          const std::lock_guard lock(mutex);
          started.push_back(task);
          threads.insert(std::this_thread::get_id());
        }
        left->count_down();
      });
    }
  });
  left->wait();
  for (int turn = 0; turn < kTasks; ++turn) ASSERT_LT(started[turn] - turn, std::ssize(threads));
}

TEST(EventEngine, RunsEveryTaskOfManyThreads) {
  constexpr int kTasks = 5000;
  const auto left = std::make_shared<std::latch>(4 * kTasks);
  std::vector<std::jthread> threads;
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([left] {
      for (int i = 0; i < kTasks; ++i) Installed().Run([left] { left->count_down(); });
    });
  }
  left->wait();
  EXPECT_TRUE(left->try_wait());
}

}  // namespace
}  // namespace sumac::server
