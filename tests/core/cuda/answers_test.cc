// Compares the CUDA back end with the plain reference, on the stand-in and on a real GPU.

#include <cmath>
#include <limits>
#include <map>
#include <thread>

#include "core/ops/descriptor.h"
#include "core/reference/reference.h"
#include "core/tensor/slice.h"
#include "tests/core/cuda/gpu_test.h"
#include "tests/reference/known_cases.h"
#include "tests/status_matchers.h"

namespace sumac::cuda {
namespace {

using reference::Between;
using reference::Case;
using reference::Compare;
using reference::CompareBits;
using reference::Expected;
using reference::Random;
using reference::RandomCase;
using reference::RandomShape;
using reference::Solve;

using GpuAnswers = GpuTest;
INSTANTIATE_GPU_SUITE(GpuAnswers);

// The reference's answer when stored, sent or streamed, and the same bits for the latter two.
void CheckEveryWay(GpuBackend& gpu, const Case& problem, Random& random) {
  SCOPED_TRACE(problem.Describe());
  const Expected expected = Solve(problem);
  ASSERT_OK(Compare(expected, RunStored(gpu, problem)));
  const absl::StatusOr<Outcome> sent = RunSent(gpu, problem);
  ASSERT_OK(Compare(expected, sent));
  ASSERT_OK(CompareBits(sent, RunStreamed(gpu, problem, random)));
  if (sent.ok()) {
    ASSERT_EQ(sent->device, Device::kCuda);
  }
}

// An op that is asked for alone is finished by other code than several are.
void CheckOpAlone(GpuBackend& gpu, Case problem, Random& random) {
  absl::StatusOr<Outcome> together = RunStored(gpu, problem);
  if (!together.ok()) return;
  const int64_t op = Between(random, 0, std::ssize(problem.reduction.ops) - 1);
  problem.reduction.ops = {problem.reduction.ops[op]};
  std::swap(together->results[0], together->results[op]);
  together->results.resize(1);
  ASSERT_OK(CompareBits(together, RunStored(gpu, problem))) << problem.Describe();
}

TEST_P(GpuAnswers, MatchTheReferenceHoweverTheWorkIsCut) {
  Random random(1);
  for (int round = 0; round < (OnDevice() ? 60 : 25); ++round) {
    const auto gpu = MakeGpu(RandomTuning(random));
    for (const DType dtype : kKnownDTypes) {
      const Case problem = RandomCase(random, dtype, RandomShape(random, 6000));
      ASSERT_NO_FATAL_FAILURE(CheckEveryWay(*gpu, problem, random));
      ASSERT_NO_FATAL_FAILURE(CheckOpAlone(*gpu, problem, random));
    }
  }
}

TEST_P(GpuAnswers, MatchTheReferenceAtTheRealSizes) {
  Random random(2);
  const auto gpu = MakeGpu();
  for (int round = 0; round < (OnDevice() ? 12 : 2); ++round) {
    for (const DType dtype : kKnownDTypes) {
      const Case problem =
          RandomCase(random, dtype, RandomShape(random, round % 2 == 0 ? 500 : 200000));
      ASSERT_NO_FATAL_FAILURE(CheckEveryWay(*gpu, problem, random));
      ASSERT_NO_FATAL_FAILURE(CheckOpAlone(*gpu, problem, random));
    }
  }
}

// Lengths that are multiples of a chunk are padded and read otherwise, and random ones seldom are.
TEST_P(GpuAnswers, EveryIndexIsRightInRoundAndOddShapes) {
  Random random(3);
  const std::vector<int64_t> sizes = {2, 2, 3, 4, 8, 16, 17, 24, 32, 64, 96, 130, 256, 1000, 4096};
  for (const Tuning& tuning :
       {Tuning(), SmallTuning(), RandomTuning(random), RandomTuning(random)}) {
    const auto gpu = MakeGpu(tuning);
    const int64_t most = tuning.fold_threads == Tuning().fold_threads ? 100000 : 10000;
    for (int round = 0; round < 400; ++round) {
      Case problem = {.spec = {kKnownDTypes[Between(random, 1, 4)]}};
      problem.reduction = {.ops = {Op::kMean, Op::kArgmax}, .noop_with_empty_axes = true};
      for (int64_t axis = random() % 2, tries = Between(random, 1, 9); tries > 0; --tries) {
        const int64_t size = sizes[random() % sizes.size()];
        if (problem.spec.elements() * size > most) continue;
        if (++axis % 2 == 0) problem.reduction.axes.push_back(std::ssize(problem.spec.shape));
        problem.spec.shape.push_back(size);
      }
      problem.data.resize(problem.spec.bytes());
      for (std::byte& byte : problem.data) byte = static_cast<std::byte>(random());
      ASSERT_OK(Compare(Solve(problem), RunStored(*gpu, problem))) << problem.Describe();
    }
  }
}

TEST_P(GpuAnswers, KnownCasesHold) {
  const auto gpu = MakeGpu();
  for (const reference::KnownCase& known : reference::KnownCases()) {
    const Case problem = known.MakeCase();
    EXPECT_OK(Compare(known.MakeExpected(), RunStored(*gpu, problem))) << known.name;
    EXPECT_OK(Compare(known.MakeExpected(), RunSent(*gpu, problem))) << known.name;
  }
}

TEST_P(GpuAnswers, NanIsSeenOrSkippedAtEveryPosition) {
  const auto gpu = MakeGpu(SmallTuning());
  constexpr int64_t kSide = 70;
  for (const DType dtype : kKnownDTypes) {
    if (!IsFloat(dtype)) continue;
    for (int variant = 0; variant < 4; ++variant) {
      // Each row, and each column, has its NaN somewhere else.
      Case problem = Case::Of({dtype, {kSide, kSide}}, {1, 0.5, -2, 0, 1.5, -1, 0.25, 2, -0.5},
                              {.ops = {kAllOps.begin(), kAllOps.end()},
                               .axes = {variant % 2},
                               .skip_nan = variant >= 2});
      for (int64_t i = 0; i < kSide; ++i)
        reference::Set(dtype, problem.data.data(), i * (kSide + 1), NAN);
      ASSERT_OK(Compare(Solve(problem), RunStored(*gpu, problem))) << problem.Describe();
    }
  }
}

TEST_P(GpuAnswers, EverySmallFloatIsReadExactly) {
  const auto gpu = MakeGpu();
  for (const DType dtype : kKnownDTypes) {
    if (!IsFloat(dtype) || SizeOf(dtype) > 2) continue;
    Case problem = {.spec = {dtype, {int64_t{1} << 8 * SizeOf(dtype)}}};
    problem.reduction = {.ops = {Op::kSum, Op::kCount, Op::kCountNonfinite, Op::kAll},
                         .noop_with_empty_axes = true};
    for (int64_t bits = 0; bits < problem.spec.elements(); ++bits) {
      for (int i = 0; i < SizeOf(dtype); ++i)
        problem.data.push_back(static_cast<std::byte>(bits >> 8 * i));
    }
    EXPECT_OK(Compare(Solve(problem), RunStored(*gpu, problem))) << DTypeName(dtype);
  }
}

// One block would take all of each of these, were the runs of its threads not bounded.
TEST_P(GpuAnswers, LongRunsLoseNothing) {
  Tuning tuning = SmallTuning();
  tuning.wanted_blocks = 1;
  tuning.stored_box_bytes = kMaxBoxBytes;
  tuning.slot_bytes = 1 << 20;
  const auto gpu = MakeGpu(tuning);
  const Case integers = Case::Of({DType::kUint16, {1200000}}, {65535}, {.ops = {Op::kSum}});
  EXPECT_OK(Compare(Solve(integers), RunStored(*gpu, integers)));
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Case outlier = Case::Of({dtype, {40000, 16}}, {0.1, 0.3, 0.7},
                            {.ops = {Op::kVariance, Op::kLogsumexp}, .axes = {0}});
    for (int i = 0; i < 16; ++i) reference::Set(dtype, outlier.data.data(), i, i * i * 100.3);
    EXPECT_OK(Compare(Solve(outlier), RunStored(*gpu, outlier)));
  }
}

TEST_P(GpuAnswers, SlicesOfAStoredTensorAreReducedThere) {
  Random random(4);
  for (int round = 0; round < 10; ++round) {
    const auto gpu = MakeGpu(RandomTuning(random));
    for (const DType dtype : kKnownDTypes) {
      const Case whole = RandomCase(random, dtype, RandomShape(random, 6000));
      std::vector<Slice> slices(Between(random, 0, std::ssize(whole.spec.shape)));
      for (Slice& slice : slices) {
        if (random() % 2 == 0) slice.start = Between(random, 0, 2);
        if (random() % 4 == 0) slice.stop = -1;
        if (random() % 3 == 0) slice.step = Between(random, 2, 3);
      }
      const TensorView on_host =
          ApplySlices({whole.spec, std::make_shared<MemorySource>(whole.data)}, slices).value();
      Case part = {on_host.spec, std::vector<std::byte>(on_host.spec.bytes()), whole.reduction};
      ASSERT_OK(on_host.source->Read(0, part.data));
      const absl::StatusOr<Plan> plan = MakePlan(part.spec, part.reduction);
      if (!plan.ok()) continue;
      const auto stored = Fill(gpu->OpenUpload(whole.spec), whole.data).value();
      const TensorView on_gpu = ApplySlices({whole.spec, stored}, slices).value();
      ASSERT_OK(Compare(Solve(part), RunSource(*gpu, *plan, on_gpu.source))) << part.Describe();
    }
  }
}

TEST_P(GpuAnswers, BitsAreTheSameFromRunToRunAndUnderLoad) {
  Random random(5);
  const auto gpu = MakeGpu(OnDevice() ? Tuning() : SmallTuning());
  std::vector<std::jthread> callers;
  for (const DType dtype :
       {DType::kFloat16, DType::kFloat32, DType::kFloat64, DType::kComplex128}) {
    for (const int64_t width : {1, 300}) {
      Case problem = RandomCase(random, dtype, {(OnDevice() ? 3000000 : 9000) / width, width});
      problem.reduction.axes = {0};
      callers.emplace_back([&gpu, problem = std::move(problem)] {
        const auto stored = RunStored(*gpu, problem);
        const auto sent = RunSent(*gpu, problem);
        EXPECT_OK(stored);
        for (int run = 0; run < 3; ++run) {
          EXPECT_OK(CompareBits(stored, RunStored(*gpu, problem)));
          EXPECT_OK(CompareBits(sent, RunSent(*gpu, problem)));
        }
      });
    }
  }
}

// Bytes of 1, but for a few.
class MarkedOnes final : public Source {
 public:
  explicit MarkedOnes(std::map<int64_t, uint8_t> marks) : marks_(std::move(marks)) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    std::memset(out.data(), 1, out.size());
    for (const auto& [at, value] : marks_) {
      if (at >= offset && at - offset < std::ssize(out)) out[at - offset] = std::byte{value};
    }
    return absl::OkStatus();
  }

 private:
  std::map<int64_t, uint8_t> marks_;
};

using GpuAnswersLong = GpuTest;
INSTANTIATE_GPU_SUITE(GpuAnswersLong);

TEST_P(GpuAnswersLong, CountAndIndexBeyond32Bits) {
  constexpr int64_t kSide = 65539;
  constexpr int64_t kRow = kSide - 2;
  constexpr int64_t kColumn = 77;
  static_assert(kRow * kSide > int64_t{1} << 32);
  const TensorSpec spec = {DType::kUint8, {kSide, kSide}};
  const auto sent =
      std::make_shared<MarkedOnes>(std::map<int64_t, uint8_t>{{kRow * kSide + kColumn, 9}});
  const auto gpu = MakeGpu({}, spec.bytes());
  const auto upload = gpu->OpenUpload(spec).value();
  std::vector<std::byte> plain(kSide);
  std::vector<std::byte> marked(kSide);
  ASSERT_OK(sent->Read(0, plain));
  ASSERT_OK(sent->Read(kRow * kSide, marked));
  for (int64_t row = 0; row < kSide; ++row) {
    upload->Push(CordOf(row == kRow ? marked : plain), [](const absl::Status&) {});
  }
  const std::shared_ptr<const Source> stored = CloseAndWait(*upload).value();

  // Only the output `at` has the mark, at `index`.
  const auto check = [&](const TensorView& tensor, std::vector<int64_t> axes, int64_t at,
                         int64_t index) {
    const Plan plan = MakePlan(tensor.spec, {.ops = {Op::kSum, Op::kArgmax}, .axes = axes}).value();
    const Outcome outcome = RunSource(*gpu, plan, tensor.source).value();
    for (int64_t i = 0; i < plan.outputs; ++i) {
      ASSERT_EQ(reference::Get(DType::kUint64, outcome.results[0].data.data(), i),
                plan.reduced + (i == at ? 8 : 0));
      ASSERT_EQ(reference::Get(DType::kInt64, outcome.results[1].data.data(), i),
                i == at ? index : 0);
    }
  };
  check({spec, sent}, {}, 0, kRow * kSide + kColumn);
  check({spec, stored}, {}, 0, kRow * kSide + kColumn);
  if (!OnDevice()) return;
  for (const std::shared_ptr<const Source>& source :
       {stored, std::shared_ptr<const Source>(sent)}) {
    check({spec, source}, {0}, kColumn, kRow);
    check({spec, source}, {1}, kRow, kColumn);
  }
  const std::vector<Slice> slices = {{}, {.start = 1}};
  check(ApplySlices({spec, stored}, slices).value(), {}, 0, kRow * (kSide - 1) + kColumn - 1);
}

}  // namespace
}  // namespace sumac::cuda
