// How one GPU's back end behaves when things go wrong, or run out.

#include <future>

#include "core/cuda/tiling.h"
#include "core/reference/reference.h"
#include "core/tensor/slice.h"
#include "tests/core/cuda/gpu_test.h"
#include "tests/core/cuda/host_runtime.h"
#include "tests/status_matchers.h"

namespace sumac::cuda {
namespace {

using enum absl::StatusCode;
using reference::Case;
using reference::Compare;
using reference::Solve;

// Several boxes, which share their outputs, and a result that may not fit.
Case SomeCase(int64_t rows = 70) {
  return Case::Of({DType::kInt32, {rows, 33}}, {3, -1, 4, 1, -5},
                  {.ops = {Op::kSum, Op::kArgmin}, .axes = {0}});
}

struct StandIn {
  explicit StandIn(std::unique_ptr<HostRuntime> made = std::make_unique<HostRuntime>())
      : runtime(*made), gpu(std::move(made), 0, SmallTuning()) {}

  HostRuntime& runtime;
  GpuBackend gpu;
};

// Every way to use a GPU, each of which must give the right answer or fail with `code`.
void UseInEveryWay(GpuBackend& gpu, absl::StatusCode code) {
  static const Case problem = SomeCase();
  static const reference::Expected expected = Solve(problem);
  const auto check = [&](const absl::StatusOr<Outcome>& outcome) {
    if (outcome.status().code() != code) {
      EXPECT_OK(Compare(expected, outcome));
    }
  };
  reference::Random random(1);
  check(RunSent(gpu, problem));
  check(RunStreamed(gpu, problem, random));
  check(RunStored(gpu, problem));

  Case padded = {{DType::kInt32, {70, 33, 2}}};
  for (size_t at = 0; at < problem.data.size(); at += 4) {
    padded.data.insert(padded.data.end(), &problem.data[at], &problem.data[at] + 4);
    padded.data.resize(padded.data.size() + 4);
  }
  const auto stored = Fill(gpu.OpenUpload(padded.spec), padded.data);
  if (!stored.ok()) return check(stored.status());
  const std::vector<Slice> slices = {{}, {}, {.stop = 1}};
  check(RunSource(gpu, PlanOf(problem), ApplySlices({padded.spec, *stored}, slices)->source));
  std::vector<std::byte> read(padded.data.size());
  const absl::Status status = (*stored)->Read(0, read);
  EXPECT_TRUE(status.ok() ? read == padded.data : status.code() == code) << status;
}

TEST(GpuFaults, AFailureAtAnyCallEndsEveryJobAndLeaksNothing) {
  int64_t calls = 0;
  for (bool struck = true; struck; ++calls) {
    SCOPED_TRACE(calls);
    auto runtime = std::make_unique<HostRuntime>();
    runtime->FailAfter(calls);
    StandIn stand_in(std::move(runtime));
    UseInEveryWay(stand_in.gpu, kFailedPrecondition);
    struck = stand_in.runtime.struck();
    if (struck) {
      EXPECT_THAT(RunSent(stand_in.gpu, SomeCase()), Fails(kFailedPrecondition, "is down"));
    }
    ASSERT_FALSE(HasFailure());
  }
  EXPECT_GT(calls, 200);
}

TEST(GpuFaults, RunningOutOfMemoryAtAnyPointFailsOneJobOnly) {
  int64_t allocations = 0;
  for (bool struck = true; struck; ++allocations) {
    SCOPED_TRACE(allocations);
    StandIn stand_in;
    stand_in.runtime.RunOutAfter(allocations);
    UseInEveryWay(stand_in.gpu, kResourceExhausted);
    struck = stand_in.runtime.struck();
    stand_in.runtime.RunOutAfter(-1);
    UseInEveryWay(stand_in.gpu, kUnknown);
    ASSERT_FALSE(HasFailure());
  }
  EXPECT_GT(allocations, 20);
}

TEST(GpuFaults, JobsThatShareAPipelineAllEndRightOrFailed) {
  const Case problem = SomeCase(200);
  const reference::Expected expected = Solve(problem);
  for (int64_t calls = 0; calls < 600; calls += 13) {
    StandIn stand_in;
    stand_in.runtime.FailAfter(calls);
    std::vector<std::future<absl::StatusOr<Outcome>>> outcomes;
    for (int i = 0; i < 6; ++i) {
      outcomes.push_back(std::async([&] { return RunSent(stand_in.gpu, problem); }));
    }
    for (auto& future : outcomes) {
      const absl::StatusOr<Outcome> outcome = future.get();
      if (outcome.status().code() != kFailedPrecondition) {
        EXPECT_OK(Compare(expected, outcome));
      }
    }
  }
}

TEST(GpuLimits, AnInputMayBeLargerThanTheMemory) {
  StandIn stand_in(std::make_unique<HostRuntime>(0, 20000));
  for (const int64_t axis : {0, 1}) {
    Case problem = SomeCase(3000);
    problem.reduction.axes = {axis};
    EXPECT_OK(Compare(Solve(problem), RunSent(stand_in.gpu, problem)));
    EXPECT_EQ(stand_in.runtime.used_bytes(), 0);
  }
}

TEST(GpuLimits, CancellingStopsAJobMidway) {
  const Case problem = SomeCase(3000);
  for (const bool stored : {false, true}) {
    StandIn stand_in;
    std::shared_ptr<const Source> source = std::make_shared<MemorySource>(problem.data);
    if (stored) source = Fill(stand_in.gpu.OpenUpload(problem.spec), problem.data).value();
    const auto stop = std::make_shared<StopSignal>();
    stand_in.runtime.OnCall([stop, calls = std::make_shared<std::atomic<int>>()] {
      if (++*calls == 30) stop->Cancel();
    });
    EXPECT_THAT(RunSource(stand_in.gpu, PlanOf(problem), std::move(source), stop),
                Fails(kCancelled, ""));
    // A whole job takes some 200.
    EXPECT_LT(stand_in.runtime.launches(), 40);
    EXPECT_EQ(stand_in.runtime.used_bytes(), 0);
  }
}

using GpuJobs = GpuTest;
INSTANTIATE_GPU_SUITE(GpuJobs);

TEST_P(GpuJobs, StopOnceTheirDeadlineHasPassed) {
  const auto gpu = MakeGpu(SmallTuning());
  const Case problem = SomeCase();
  const auto stop = std::make_shared<StopSignal>(Clock::now());
  EXPECT_THAT(RunSource(*gpu, PlanOf(problem), std::make_shared<MemorySource>(problem.data), stop),
              Fails(kDeadlineExceeded, ""));
  const auto stream = gpu->OpenStream(PlanOf(problem), stop).value();
  stream->Push(CordOf(problem.data), [](const absl::Status& status) {
    EXPECT_THAT(status, Fails(kDeadlineExceeded, ""));
  });
  EXPECT_THAT(CloseAndWait(*stream), Fails(kDeadlineExceeded, ""));
}

TEST_P(GpuJobs, PassOnTheErrorOfASourceAndLeaveTheGpuUp) {
  class Damaged final : public Source {
    absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
      std::ranges::fill(out, std::byte{0});
      return offset < 5000 ? absl::OkStatus() : absl::InvalidArgumentError("cut short");
    }
  };
  const auto gpu = MakeGpu(SmallTuning());
  EXPECT_THAT(RunSource(*gpu, PlanOf(SomeCase()), std::make_shared<Damaged>()),
              Fails(kInvalidArgument, "cut short"));
  UseInEveryWay(*gpu, kUnknown);
}

TEST_P(GpuJobs, RefuseTooFewOrTooManyBytes) {
  const auto gpu = MakeGpu(SmallTuning());
  const Case problem = SomeCase();
  for (const size_t size : {problem.data.size() - 1, problem.data.size() + 1}) {
    const std::vector<std::byte> data(size);
    const auto stream = gpu->OpenStream(PlanOf(problem), nullptr).value();
    stream->Push(CordOf(data), [](const absl::Status&) {});
    EXPECT_THAT(CloseAndWait(*stream), Fails(kInvalidArgument, std::to_string(size)));
    EXPECT_THAT(Fill(gpu->OpenUpload(problem.spec), data),
                Fails(kInvalidArgument, std::to_string(size)));
    EXPECT_EQ(gpu->store().used(), 0);
  }
}

TEST_P(GpuJobs, StillCallBackWhenTheirStreamIsAbandoned) {
  const Case problem = SomeCase();
  std::atomic<int> called = 0;
  {
    const auto gpu = MakeGpu(SmallTuning());
    auto stream = gpu->OpenStream(PlanOf(problem), nullptr).value();
    std::promise<void> pushed;
    stream->Push(CordOf(std::span(problem.data).first(5000)),
                 [&, all_pushed = pushed.get_future()](const absl::Status& status) {
                   all_pushed.wait();
                   stream.reset();
                   called += status.ok() ? 1 : 0;
                 });
    stream->Push(CordOf(std::span(problem.data).subspan(5000)),
                 [&](const absl::Status& status) { called += absl::IsCancelled(status) ? 1 : 0; });
    std::promise<void> closed;
    stream->Close([&](const absl::StatusOr<Outcome>& outcome) {
      called += absl::IsCancelled(outcome.status()) ? 1 : 0;
      closed.set_value();
    });
    pushed.set_value();
    closed.get_future().wait();
  }
  EXPECT_EQ(called, 3);
}

TEST_P(GpuJobs, StoreTensorsWithinTheBudget) {
  const Case problem = SomeCase();
  const auto gpu = MakeGpu(SmallTuning(), 2 * problem.spec.bytes());
  auto first = Fill(gpu->OpenUpload(problem.spec), problem.data).value();
  const auto second = Fill(gpu->OpenUpload(problem.spec), problem.data).value();
  EXPECT_EQ(gpu->store().used(), gpu->store().limit());
  EXPECT_THAT(gpu->OpenUpload({DType::kBool, {1}}),
              Fails(kResourceExhausted, "no room for 1 bytes"));
  first.reset();
  EXPECT_OK(Compare(Solve(problem), RunStored(*gpu, problem)));
}

// A kernel that reads a null pointer kills the process's CUDA context, so this takes a new process.
TEST(DeviceFaultDeathTest, ARealErrorMarksTheGpuDownAndHangsNothing) {
  if (const auto gpus = FindGpus(); !gpus.ok()) {
    GTEST_SKIP() << gpus.status().message();
  }
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto provoke = [] {
    GpuBackend gpu(std::move(FindGpus()->front()), 0, SmallTuning());
    const Case problem = SomeCase();
    const auto stream = gpu.OpenStream(PlanOf(problem), nullptr).value();
    RunSent(gpu, problem).value();
    const GatherLaunch launch = PlanGather(nullptr, {0, {1}, {1}}, 4, 0, 4, Tuning());
    Runtime& runtime = gpu.runtime();
    runtime.Launch(runtime.GatherKernel(), launch.grid, &launch, nullptr).IgnoreError();
    runtime.Wait(Queue()).IgnoreError();
    stream->Push(CordOf(problem.data), [](const absl::Status&) {});
    std::cerr << CloseAndWait(*stream).status() << RunSent(gpu, problem).status();
  };
  EXPECT_EXIT((provoke(), std::exit(0)), testing::ExitedWithCode(0),
              "FAILED_PRECONDITION.*is down.*cudaErrorIllegalAddress.*FAILED_PRECONDITION");
}

}  // namespace
}  // namespace sumac::cuda
