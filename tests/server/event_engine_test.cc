#include "server/event_engine.h"

#include <future>
#include <latch>
#include <memory>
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
