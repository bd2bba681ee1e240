// Where the engine runs a job, and what it does when a GPU fails.

#include "core/engine/placement.h"

#include <future>
#include <latch>

#include "core/engine/engine.h"
#include "core/reference/reference.h"
#include "tests/core/cuda/gpu_test.h"
#include "tests/core/cuda/host_runtime.h"
#include "tests/core/run_as.h"
#include "tests/status_matchers.h"

namespace sumac::cuda {
namespace {

using enum absl::StatusCode;
using reference::Case;

// Sums of `bytes` of ones.
Case Ones(int64_t bytes) {
  return {{DType::kUint8, {bytes}}, std::vector(bytes, std::byte{1}), {.ops = {Op::kSum}}};
}

// Where `problem` ran, once its answer is known to be right.
Device DeviceOf(const Case& problem, const absl::StatusOr<Outcome>& outcome) {
  EXPECT_OK(outcome);
  if (!outcome.ok()) return Device::kAny;
  EXPECT_EQ(reference::Get(DType::kUint64, outcome->results[0].data.data(), 0),
            problem.data.size());
  return outcome->device;
}

// Keeps the one thread that reads it waiting.
class Endless final : public Source {
 public:
  absl::Status Read(int64_t /*offset*/, std::span<std::byte> /*out*/) const override {
    released.wait();
    return absl::AbortedError("let go");
  }
  bool sequential() const override { return true; }

  std::latch released{1};
};

class Placement : public testing::Test {
 protected:
  absl::Status Start(int gpus, CudaMode mode = CudaMode::kAuto, int corrupt = -1) {
    Engine::GpuBackends backends;
    const auto of_all = std::make_shared<Fault>();
    for (int index = 0; index < gpus; ++index) {
      auto runtime = std::make_unique<HostRuntime>(index, int64_t{8} << 30, of_all);
      if (index == corrupt) runtime->Corrupt();
      runtimes_.push_back(runtime.get());
      backends.push_back(
          std::make_unique<GpuBackend>(std::move(runtime), 1000, Tuning{.pipelines = 2}));
    }
    auto engine = Engine::Create({.threads = 2, .cuda = mode}, std::move(backends));
    if (!engine.ok()) return engine.status();
    engine_ = *std::move(engine);
    return absl::OkStatus();
  }

  void TearDown() override { endless_->released.count_down(); }

  absl::StatusOr<Outcome> Send(const Case& problem, Device device) {
    return engine_->Reduce(PlanOf(problem), std::make_shared<MemorySource>(problem.data), {device});
  }

  // Gives `device` hours of work, which takes one of its threads.
  void Swamp(Device device) {
    const Plan plan = MakePlan({DType::kUint8, {int64_t{1} << 44}}, {.ops = {Op::kSum}}).value();
    engine_->Submit(plan, endless_, {device}, [](const absl::StatusOr<Outcome>&) {});
  }

  const Case small_ = Ones(600);
  const Case large_ = Ones(2 << 20);
  std::shared_ptr<Endless> endless_ = std::make_shared<Endless>();
  std::vector<HostRuntime*> runtimes_;
  std::unique_ptr<Engine> engine_;
};

TEST_F(Placement, ObeysANamedDeviceAndFollowsAStoredTensor) {
  ASSERT_OK(Start(1));
  EXPECT_EQ(DeviceOf(small_, Send(small_, Device::kCuda)), Device::kCuda);
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kCpu)), Device::kCpu);
  const auto stream = engine_->OpenStream(PlanOf(small_), {Device::kCuda}).value();
  stream->Push(CordOf(small_.data), [](const absl::Status&) {});
  EXPECT_EQ(DeviceOf(small_, CloseAndWait(*stream)), Device::kCuda);
  const auto stored = Fill(engine_->OpenGpuUpload(small_.spec), small_.data).value();
  EXPECT_EQ(DeviceOf(small_, engine_->Reduce(PlanOf(small_), stored)), Device::kCuda);
  EXPECT_EQ(DeviceOf(small_, engine_->Reduce(PlanOf(small_), stored, {Device::kCpu})),
            Device::kCpu);
}

TEST_F(Placement, AvoidsABusyGpu) {
  ASSERT_OK(Start(1));
  Swamp(Device::kCuda);
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kAny)), Device::kCpu);
}

TEST_F(Placement, UsesAGpuWhileTheCpuIsBusyAndFallsBackWhenItFails) {
  ASSERT_OK(Start(1));
  const auto stored = Fill(engine_->OpenGpuUpload(small_.spec), small_.data).value();
  Swamp(Device::kCpu);
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kAny)), Device::kCuda);
  EXPECT_EQ(DeviceOf(small_, Send(small_, Device::kAny)), Device::kCpu);

  runtimes_[0]->RunOutAfter(1);
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kAny)), Device::kCpu);
  EXPECT_TRUE(engine_->gpus()[0].up);

  runtimes_[0]->FailAfter(8);
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kAny)), Device::kCpu);
  EXPECT_FALSE(engine_->gpus()[0].up);
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kAny)), Device::kCpu);
  const auto down =
      Fails(kFailedPrecondition, "GPU 0 (host stand-in) is down: an injected failure");
  EXPECT_THAT(Send(small_, Device::kCuda), down);
  EXPECT_THAT(engine_->OpenStream(PlanOf(small_), {Device::kCuda}), down);
  EXPECT_THAT(engine_->OpenGpuUpload(small_.spec), down);
  EXPECT_THAT(engine_->Reduce(PlanOf(small_), stored), down);
}

TEST_F(Placement, SendsASweepToAnIdleGpuAndRunsItAgainIfThatFails) {
  ASSERT_OK(Start(1));
  Case problem = Ones(1 << 20);
  problem.reduction.absolute = true;
  Swamp(Device::kCpu);
  const auto device = [&] {
    return DeviceOf(problem, RunAs(*engine_, problem, reference::kStored, 1));
  };
  EXPECT_EQ(device(), Device::kCuda);
  runtimes_[0]->FailAfter(8);
  EXPECT_EQ(device(), Device::kCpu);
  EXPECT_FALSE(engine_->gpus()[0].up);
}

TEST_F(Placement, AnErrorThatEndsCudaTakesAllGpusDownAndAnyOtherOnlyItsOwn) {
  ASSERT_OK(Start(3));
  runtimes_[0]->Fail("a copy failed").IgnoreError();
  EXPECT_EQ(DeviceOf(small_, Send(small_, Device::kCuda)), Device::kCuda);
  EXPECT_EQ(engine_->WhyNoGpu(), "");
  runtimes_[1]->FailAll("a kernel crashed").IgnoreError();
  EXPECT_THAT(engine_->gpus()[2].fault, testing::HasSubstr("is down: on GPU 1, a kernel crashed"));
  EXPECT_THAT(engine_->WhyNoGpu(), testing::HasSubstr("a copy failed"));
  EXPECT_THAT(Send(small_, Device::kCuda), Fails(kFailedPrecondition, "is down"));
}

TEST(OldDriver, IsExplainedWithTheReleaseThatWouldDo) {
  EXPECT_EQ(OldDriverError(12040, 13000).message(),
            "the NVIDIA driver is for CUDA 12.4, and this build needs one for CUDA 13, which is "
            "release 580 or later");
  EXPECT_THAT(OldDriverError(0, 12080), Fails(kFailedPrecondition, "no NVIDIA driver"));
}

TEST_F(Placement, SpreadsWorkAndTensorsOverTheGpusThatPassedTheirCheck) {
  ASSERT_OK(Start(3, CudaMode::kRequired, /*corrupt=*/0));
  EXPECT_FALSE(engine_->gpus()[0].up);
  EXPECT_THAT(engine_->gpus()[0].fault, testing::HasSubstr("differs from the CPU's"));
  const auto first = Fill(engine_->OpenGpuUpload(small_.spec), small_.data).value();
  const auto second = Fill(engine_->OpenGpuUpload(small_.spec), small_.data).value();
  EXPECT_EQ(first->gpu(), 1);
  EXPECT_EQ(second->gpu(), 2);
  EXPECT_EQ(engine_->gpus()[2].stored_bytes, 600);
  EXPECT_THAT(engine_->OpenGpuUpload(small_.spec), Fails(kResourceExhausted, "no room"));

  const int64_t launches = runtimes_[1]->launches();
  EXPECT_EQ(DeviceOf(small_, engine_->Reduce(PlanOf(small_), second)), Device::kCuda);
  EXPECT_EQ(runtimes_[1]->launches(), launches);
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(DeviceOf(small_, Send(small_, Device::kCuda)), Device::kCuda);
  EXPECT_GT(runtimes_[1]->launches(), launches);
}

TEST_F(Placement, RequiresAGpuThatPassedItsCheckOnlyIfTold) {
  EXPECT_THAT(Start(1, CudaMode::kRequired, /*corrupt=*/0),
              Fails(kFailedPrecondition, "self-check"));
  ASSERT_OK(Start(1, CudaMode::kAuto, /*corrupt=*/0));
  EXPECT_EQ(DeviceOf(large_, Send(large_, Device::kAny)), Device::kCpu);
  EXPECT_THAT(Send(large_, Device::kCuda), Fails(kFailedPrecondition, "self-check"));
}

TEST(Rates, CountEachStateOnTheCpuAndOneTransferOnAGpu) {
  const Plan plan =
      MakePlan({DType::kFloat32, {250}}, {.ops = {Op::kSum, Op::kMean, Op::kLogsumexp}}).value();
  Rates cpu;
  cpu.per_state_byte[static_cast<size_t>(StateKind::kSum)] = 1;
  cpu.per_state_byte[static_cast<size_t>(StateKind::kLogSumExp)] = 5;
  EXPECT_EQ(cpu.SecondsFor(plan), 6000);
  EXPECT_EQ((Rates{.per_job = 100, .per_byte = 2}).SecondsFor(plan), 100 + 2 * 1012);
}

TEST(DeviceEngine, EveryGpuPassesItsSelfCheck) {
  if (const auto gpus = FindGpus(); !gpus.ok()) {
    GTEST_SKIP() << gpus.status().message();
  }
  const auto engine = Engine::Create({.cuda = CudaMode::kRequired});
  ASSERT_OK(engine);
  for (const GpuInfo& gpu : (*engine)->gpus()) EXPECT_TRUE(gpu.up) << gpu.fault;
}

}  // namespace
}  // namespace sumac::cuda
