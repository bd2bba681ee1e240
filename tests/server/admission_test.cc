// The memory budget and the read gate, with no server and no real time.

#include <algorithm>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "core/engine/memory_budget.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/admission/read_gate.h"
#include "tests/status_matchers.h"

namespace sumac::server {
namespace {

using ::absl::StatusCode;

// Holds some bytes, and notes the answer to a Grow.
struct Holder {
  Holder(MemoryBudget& budget, int64_t bytes) : memory(budget) { memory.Overdraw(bytes); }

  void Grow(int64_t more) {
    memory.Grow(more, [this](absl::Status granted) { answer = std::move(granted); });
  }
  bool waits() const { return absl::IsUnknown(answer); }

  absl::Status answer = absl::UnknownError("no answer yet");
  Reservation memory;
};

TEST(MemoryBudget, GrantsWhatFitsAndTakesItBack) {
  MemoryBudget budget(100, 4);
  {
    Reservation first(budget);
    Reservation second(budget);
    EXPECT_TRUE(first.TryGrow(60));
    EXPECT_FALSE(second.TryGrow(41));
    EXPECT_TRUE(second.TryGrow(40));
    first.MoveTo(second, 10);
    second.Shrink(45);
    EXPECT_EQ(second.bytes(), 5);
    EXPECT_EQ(budget.used(), 55);
  }
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryBudget, RefusesAtOnceWhatCanNeverFit) {
  MemoryBudget budget(100, 4);
  Holder holder(budget, 30);
  holder.Grow(71);
  EXPECT_THAT(holder.answer, Fails(StatusCode::kResourceExhausted, "needs 101"));
  holder.Grow(INT64_MAX);
  EXPECT_THAT(holder.answer, Fails(StatusCode::kResourceExhausted, ""));
}

TEST(MemoryBudget, ServesWaitersInOrderAndSaysBusyPastTheQueue) {
  MemoryBudget budget(100, 2);
  Holder running(budget, 90), first(budget, 0), second(budget, 0), third(budget, 0);
  first.Grow(80);
  second.Grow(5);
  third.Grow(5);
  EXPECT_TRUE(first.waits() && second.waits());
  EXPECT_THAT(third.answer, Fails(StatusCode::kUnavailable, "busy"));
  running.memory.Shrink(70);
  EXPECT_TRUE(first.answer.ok() && second.waits());
  running.memory.Shrink(5);
  EXPECT_TRUE(second.answer.ok());
  EXPECT_EQ(budget.used(), 100);
}

TEST(MemoryBudget, SmallRequestsPassTheQueue) {
  MemoryBudget budget(6400, 2);
  Holder running(budget, 1000), large(budget, 0), other(budget, 0);
  large.Grow(6000);
  EXPECT_FALSE(other.memory.TryGrow(101));
  EXPECT_TRUE(other.memory.TryGrow(100));
}

TEST(MemoryBudget, WaitersNeverWaitForEachOther) {
  MemoryBudget budget(100, 4);
  Holder first(budget, 40), second(budget, 40);
  first.Grow(50);
  second.Grow(50);
  EXPECT_THAT(second.answer, Fails(StatusCode::kUnavailable, "busy"));
  second.memory.Shrink(40);
  EXPECT_TRUE(first.answer.ok());
}

TEST(MemoryBudget, NobodyWaitsForPinnedMemory) {
  MemoryBudget budget(100, 4);
  std::optional<Holder> stored(std::in_place, budget, 50);
  Holder waiter(budget, 0);
  waiter.Grow(60);
  stored->memory.Pin();
  EXPECT_THAT(waiter.answer, Fails(StatusCode::kResourceExhausted, "stored tensors take 50"));
  stored.reset();
  waiter.Grow(100);
  EXPECT_TRUE(waiter.answer.ok());
}

TEST(MemoryBudget, AWaiterThatLeavesLetsTheNextIn) {
  MemoryBudget budget(100, 4);
  Holder running(budget, 50), first(budget, 0), second(budget, 0);
  first.Grow(90);
  second.Grow(50);
  first.memory.StopWaiting();
  EXPECT_THAT(first.answer, Fails(StatusCode::kCancelled, ""));
  EXPECT_TRUE(second.answer.ok());
}

TEST(MemoryBudget, ChargesAheadOfWaitersButWithinTheLimit) {
  MemoryBudget budget(100, 4);
  Holder running(budget, 50), waiter(budget, 0), arrived(budget, 0);
  waiter.Grow(90);
  EXPECT_THAT(arrived.memory.Charge(51), Fails(StatusCode::kUnavailable, ""));
  EXPECT_THAT(arrived.memory.Charge(101), Fails(StatusCode::kResourceExhausted, ""));
  EXPECT_TRUE(arrived.memory.Charge(50).ok());
}

TEST(MemoryBudget, ManyThreadsNeverPassTheLimit) {
  MemoryBudget budget(1000, 8);
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&budget, t] {
        for (int i = 0; i < 500; ++i) {
          Reservation memory(budget);
          std::promise<absl::Status> granted;
          std::future<absl::Status> answer = granted.get_future();
          memory.Grow(300 + (i * 37 + t * 101) % 700,
                      [granted = std::move(granted)](absl::Status status) mutable {
                        granted.set_value(std::move(status));
                      });
          EXPECT_TRUE(answer.get().ok());
          EXPECT_LE(budget.used(), 1000);
        }
      });
    }
  }
  EXPECT_EQ(budget.used(), 0);
}

struct TestReader : ReadGate::Reader {
  void OnAdmitted() override { admitted = true; }
  void OnTurnedAway(absl::Status why) override { refusal = std::move(why); }

  bool admitted = false;
  absl::Status refusal;
};

// Two places and the spare one.
class ReadGateTest : public ::testing::Test {
 protected:
  void Enter(int count) {
    for (int i = 0; i < count; ++i)
      gate_.Enter(readers_.emplace_back(std::make_shared<TestReader>()));
  }
  void Tick(Clock::time_point now, int64_t resident) {
    returns_ += gate_.Tick(now, resident) ? 1 : 0;
  }
  int64_t Admitted() const {
    return std::ranges::count_if(readers_, [](const auto& reader) { return reader->admitted; });
  }

  int returns_ = 0;
  MemoryBudget budget_{512 << 20, 8};
  Reservation memory_{budget_};
  ReadGate gate_{budget_,
                 {.max_message_size = 128 << 20, .stream_window = 1 << 20, .max_waiters = 200}};
  std::vector<std::shared_ptr<TestReader>> readers_;
};

TEST_F(ReadGateTest, APlaceShrinksToItsMessageAndPassesOn) {
  Enter(5);
  EXPECT_EQ(Admitted(), 3);
  EXPECT_EQ(budget_.used(), 256 << 20);
  EXPECT_TRUE(gate_.Leave(*readers_[0], 1000, memory_));
  EXPECT_EQ(memory_.bytes(), 1000);
  EXPECT_TRUE(readers_[3]->admitted && !readers_[4]->admitted);
  EXPECT_FALSE(gate_.Leave(*readers_[2], 1000, memory_)) << "the spare place covers nothing";
  for (const auto& reader : readers_) gate_.Leave(*reader, 0, memory_);
  EXPECT_EQ(budget_.used(), 1000);
}

TEST_F(ReadGateTest, ReadsOneAtATimeWhenTheBudgetIsFull) {
  memory_.Overdraw(512 << 20);
  Enter(2);
  EXPECT_EQ(Admitted(), 1);
}

TEST_F(ReadGateTest, SaysBusyPastItsQueue) {
  Enter(204);
  EXPECT_TRUE(readers_[202]->refusal.ok());
  EXPECT_THAT(readers_[203]->refusal, Fails(StatusCode::kUnavailable, "busy"));
}

TEST_F(ReadGateTest, PassesManySilentCallersInAFewTicks) {
  Enter(200);
  const Clock::time_point later = Clock::now() + ReadGate::kQuietTime;
  for (int tick = 0; tick < 8; ++tick) Tick(later, 0);
  EXPECT_EQ(Admitted(), 200);
  EXPECT_EQ(returns_, 1);
  Tick(Clock::now() + ReadGate::kPatience, 0);
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(ReadGateTest, IsSlowToLendWhileMessagesFillMemory) {
  Enter(10);
  for (int tick = 1; tick < 4; ++tick) {
    Tick(Clock::now() + tick * ReadGate::kPatience, int64_t{300 + 2 * tick} << 20);
  }
  EXPECT_EQ(Admitted(), 3);
}

TEST_F(ReadGateTest, ShedsTheYoungestFirst) {
  Enter(10);
  gate_.Shed(2 << 20);
  EXPECT_TRUE(readers_[7]->refusal.ok());
  EXPECT_THAT(readers_[8]->refusal, Fails(StatusCode::kUnavailable, "busy"));
  EXPECT_EQ(gate_.waiters(), 5);
}

}  // namespace
}  // namespace sumac::server
