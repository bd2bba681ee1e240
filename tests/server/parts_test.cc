// Flags, strands, the store and the log.

#include <cstdlib>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/engine/thread_pool.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/flags.h"
#include "server/store/tensor_store.h"
#include "server/store/turnstile.h"
#include "server/telemetry/log.h"
#include "server/transport/strand.h"
#include "tests/status_matchers.h"

namespace sumac::server {
namespace {

using ::absl::StatusCode;

constexpr int64_t kMiB = 1 << 20;

absl::StatusOr<Flags> Parse(std::vector<const char*> arguments) {
  arguments.insert(arguments.begin(), "sumac-server");
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<Flags> flags,
      ParseFlags(static_cast<int>(arguments.size()), arguments.data(), 8192 * kMiB));
  return *flags;
}

TEST(Flags, SizesTakeUnits) {
  EXPECT_EQ(ParseSize("4096").value_or(-1), 4096);
  EXPECT_EQ(ParseSize("512MiB").value_or(-1), 512 * kMiB);
  EXPECT_EQ(ParseSize("2Gi").value_or(-1), 2048 * kMiB);
  EXPECT_EQ(ParseSize("1.5 gb").value_or(-1), 1'500'000'000);
  for (const char* bad : {"", "MiB", "-1", "5i", "12 parsecs", "nan", "1e30"}) {
    EXPECT_THAT(ParseSize(bad), Fails(StatusCode::kInvalidArgument, "")) << bad;
  }
}

TEST(Flags, DefaultLimitsFollowTheMachineAndEachOther) {
  const Flags usual = *Parse({});
  EXPECT_EQ(usual.memory_limit, 4096 * kMiB);
  EXPECT_EQ(usual.store_limit, 2048 * kMiB);
  EXPECT_EQ(usual.max_message_size, 128 * kMiB);
  const Flags small = *Parse({"--memory-limit", "64MiB"});
  EXPECT_EQ(small.store_limit, 32 * kMiB);
  EXPECT_EQ(small.max_message_size, 64 * kMiB);
}

TEST(Flags, ABadValueIsNamed) {
  for (const std::string bad :
       {"--threads=0", "--cuda=yes", "--listen=nowhere", "--listen=127.0.0.1:70000",
        "--metrics-listen=unix:x", "--memory-limit=lots", "--max-message-size=3GiB",
        "--drain-timeout=-1", "--stream-idle-timeout=nan", "--store-limit=5GiB", "--color=red"}) {
    EXPECT_THAT(Parse({bad.c_str()}),
                Fails(StatusCode::kInvalidArgument, bad.substr(0, bad.find('='))));
  }
}

TEST(Flags, TheEnvironmentIsCheckedTooAndYieldsToTheCommandLine) {
  setenv("SUMAC_GPU_STORE_LIMIT", "3MiB", 1);
  EXPECT_EQ(Parse({})->engine.gpu_store_limit, 3 * kMiB);
  EXPECT_EQ(Parse({"--gpu-store-limit=7"})->engine.gpu_store_limit, 7);
  setenv("SUMAC_GPU_STORE_LIMIT", "plenty", 1);
  EXPECT_THAT(Parse({}), Fails(StatusCode::kInvalidArgument, "'plenty'"));
  unsetenv("SUMAC_GPU_STORE_LIMIT");
}

TEST(Strand, RunsStepsOfManyThreadsOneAtATime) {
  const auto strand = std::make_shared<Strand>();
  int count = 0;
  {
    std::vector<std::jthread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&] {
        for (int i = 0; i < 5000; ++i) strand->Run([&] { ++count; });
      });
    }
  }
  EXPECT_EQ(count, 20'000);
}

TEST(Strand, ALongChainOfStrandsDoesNotNest) {
  int left = 200'000;
  std::function<void()> next = [&] {
    if (--left > 0) std::make_shared<Strand>()->Run(next);
  };
  next();
  EXPECT_EQ(left, 0);
}

class TensorStoreTest : public ::testing::Test {
 protected:
  absl::StatusOr<std::shared_ptr<Stored>> Begin(const std::string& name, int64_t bytes,
                                                Device device = Device::kCpu) {
    return store_.Begin(Caller::Anonymous(), name, {bytes, device}, false);
  }

  MemoryBudget budget_{1000, 4};
  TensorStore store_{budget_, 100};
};

TEST_F(TensorStoreTest, ADeletedTensorCountsWhileItIsInUse) {
  ASSERT_OK(store_.Publish(*Begin("a", 80), {}, false));
  auto in_use = *store_.Find("", "a", "");
  ASSERT_OK(store_.Delete("", "a"));
  EXPECT_THAT(Begin("b", 80), Fails(StatusCode::kResourceExhausted, ""));
  in_use.reset();
  EXPECT_OK(Begin("b", 100));
  EXPECT_EQ(store_.bytes(), 0);
}

TEST_F(TensorStoreTest, OfTwoPutsOfOneNameTheFirstToFinishWins) {
  const auto slow = *Begin("a", 1);
  const auto quick = *Begin("a", 2);
  ASSERT_OK(store_.Publish(quick, {}, false));
  EXPECT_THAT(store_.Publish(slow, {}, false), Fails(StatusCode::kAlreadyExists, ""));
  EXPECT_EQ(*store_.Find("", "a", ""), quick);
}

TEST_F(TensorStoreTest, AnExpiredTensorIsGoneBeforeItIsSwept) {
  ASSERT_OK(store_.Publish(*Begin("a", 100), Clock::duration(1), false));
  EXPECT_THAT(store_.Find("", "a", ""), Fails(StatusCode::kNotFound, ""));
  EXPECT_TRUE(store_.List("", Stored::kTensor, "", 10).empty());
  EXPECT_OK(Begin("a", 100));
}

TEST_F(TensorStoreTest, ATensorOnAGpuTakesNoneOfTheLimit) {
  const auto on_gpu = Begin("a", 5000, Device::kCuda);
  EXPECT_OK(on_gpu);
  EXPECT_EQ(store_.bytes(), 0);
}

TEST_F(TensorStoreTest, TensorsWithoutElementsFillItToo) {
  for (int i = 0; i < 4096; ++i) {
    ASSERT_OK(store_.Publish(*Begin(absl::StrCat(i), 0), {}, false));
  }
  EXPECT_THAT(Begin("one more", 0), Fails(StatusCode::kResourceExhausted, "4096"));
}

TEST(Turnstile, LetsOneThroughAtATimeWhereverPassesEnd) {
  const auto turnstile = std::make_shared<Turnstile>();
  int inside = 0;
  int passed = 0;
  {
    ThreadPool pool(3);
    for (int i = 0; i < 2000; ++i) {
      pool.Post([&] {
        turnstile->Enter([&](Turnstile::Pass pass) {
          EXPECT_EQ(++inside, 1);
          pool.Post([&, pass = std::move(pass)] { passed += std::exchange(inside, 0); });
        });
      });
    }
  }
  EXPECT_EQ(passed, 2000);
}

TEST(Turnstile, ServesALongQueueInOrderWithoutRecursion) {
  const auto turnstile = std::make_shared<Turnstile>();
  Turnstile::Pass first;
  turnstile->Enter([&](Turnstile::Pass pass) { first = std::move(pass); });
  int next = 0;
  for (int i = 0; i < 100'000; ++i) {
    turnstile->Enter([&next, i](const Turnstile::Pass&) { next += next == i ? 1 : 0; });
  }
  EXPECT_EQ(next, 0);
  first = nullptr;
  EXPECT_EQ(next, 100'000);
}

TEST(Log, ALineIsOneJsonObjectWhateverTheText) {
  ::testing::internal::CaptureStderr();
  LogLine(Level::kWarning, "e").With("text", "a\"b\\\n\xc3\xa9").With("bad", "\xff").With("n", 3);
  FlushLog();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::EndsWith(R"("level":"warning","event":"e","text":"a\"b\\\\né",)"
                                  R"("bad":"\\xff","n":3})"
                                  "\n"));
}

}  // namespace
}  // namespace sumac::server
