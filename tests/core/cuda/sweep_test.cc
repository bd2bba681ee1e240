// Sweeps, and decoded, chunked and remote inputs, on a GPU: their answers, bits and failures.

#include <array>
#include <cstring>
#include <string>

#include "core/codecs/decode.h"
#include "core/engine/await.h"
#include "core/reference/reference.h"
#include "tests/core/cuda/gpu_test.h"
#include "tests/core/cuda/host_runtime.h"
#include "tests/core/run_as.h"
#include "tests/core/run_in_parts.h"
#include "tests/status_matchers.h"

namespace sumac::cuda {
namespace {

using enum absl::StatusCode;
using enum reference::Form;
using reference::Between;
using reference::Case;
using reference::Form;
using reference::OneIn;
using reference::Random;

constexpr Device kGpu = Device::kCuda;
constexpr std::array kForms = {kStored,     kSent,     kChunked, kJoined, kFortran,
                               kSequential, kStreamed, kRemote,  kOnGpu};

Case::Operand OperandOf(const TensorSpec& spec, const std::vector<reference::Number>& values) {
  Case filled = Case::Of(spec, values, {});
  return {spec, std::move(filled.data)};
}

// With SmallTuning it has several boxes and tables, and results that come back in several runs.
Case SomeSweep() {
  Case problem = Case::Of({DType::kInt16, {100, 24}}, {3, -1, 4, 1, -5, 9, 2},
                          {.ops = {Op::kMean, Op::kHistogram},
                           .axes = {0},
                           .decoding = Decoding{.missing = {int64_t{9}, int64_t{1}}, .scale = 0.5},
                           .group_count = 2,
                           .bins = {-3, 0, 3}});
  problem.operands[kWeights] = OperandOf({DType::kFloat32, {24}}, {0.5, 2, 0});
  problem.operands[kGroups] = OperandOf({DType::kInt8, {100, 1}}, {0, 1, 1, -1});
  return problem;
}

// The reference knows no codes. It gets their values, with a mask that leaves the missing out.
reference::Expected SolveDecoded(Case problem) {
  const std::optional<Decoding> decoding = std::exchange(problem.reduction.decoding, {});
  if (!decoding) return Solve(problem);
  const Decoder decoder = Decoder::Of(problem.spec, *decoding).value();
  const int64_t size = SizeOf(problem.spec.dtype = decoder.dtype);
  std::vector<std::byte> values(problem.spec.bytes());
  DecodeValues(decoder, problem.data.data(), problem.spec.elements(), values.data());
  problem.data = std::move(values);
  Case::Operand mask = {{DType::kBool, problem.spec.shape}};
  for (size_t at = 0; at < problem.data.size(); at += size) {
    const bool missing = decoder.mark && std::memcmp(&problem.data[at], &*decoder.mark, size) == 0;
    mask.data.push_back(std::byte{!missing});
  }
  if (!mask.data.empty()) problem.operands[kWhere] = std::move(mask);
  return Solve(problem);
}

Decoding RandomDecoding(Random& random, const Case& problem) {
  const DType dtype = problem.spec.dtype;
  const auto some_code = [&]() -> Number {
    if (problem.data.empty()) return int64_t{0};
    return LoadNumber(
        dtype, &problem.data[Between(random, 0, problem.spec.elements() - 1) * SizeOf(dtype)]);
  };
  Decoding decoding;
  for (int64_t left = Between(random, 0, 3); left > 0; --left)
    decoding.missing.push_back(some_code());
  if (OneIn(random, 3)) decoding.missing.emplace_back(NAN);
  if (OneIn(random, 4)) (OneIn(random, 2) ? decoding.valid_min : decoding.valid_max) = some_code();
  if (OneIn(random, 3)) decoding.scale = reference::Pick(random, {0.1, -2.0});
  if (OneIn(random, 4)) decoding.offset = 7.3;
  if (IsInteger(dtype) && OneIn(random, 4)) decoding.is_unsigned = OneIn(random, 2);
  return decoding;
}

class GpuSweeps : public GpuTest {
 protected:
  // Also that a second run gives the same bits.
  static void Check(Engine& engine, const Case& problem, Form form, uint64_t seed) {
    const auto outcome = RunAs(engine, problem, form, seed, kGpu);
    ASSERT_OK(Compare(SolveDecoded(problem), outcome))
        << "form " << +form << ": " << problem.Describe();
    ASSERT_OK(reference::CompareBits(outcome, RunAs(engine, problem, form, seed, kGpu)))
        << "form " << +form << ": " << problem.Describe();
  }

  // Calls `test(engine, dtype)` `times` for each dtype, on GPUs that cut their work in several
  // ways.
  template <class Test>
  void ForEachDType(int times, Test test) {
    for (int cuts = 0; cuts < 3; ++cuts) {
      const auto engine = EngineWith(MakeGpu(cuts == 0 ? Tuning() : RandomTuning(random_)));
      for (const DType dtype : kKnownDTypes) {
        for (int i = 0; i < reference::Trials(times) && !HasFailure(); ++i) test(*engine, dtype);
      }
    }
  }

  Form RandomForm() { return OneIn(random_, 3) ? kOnGpu : kForms[random_() % kForms.size()]; }

  Random random_{5};
};
INSTANTIATE_GPU_SUITE(GpuSweeps);

TEST_P(GpuSweeps, RandomOptionsMatchTheReference) {
  ForEachDType(20, [&](Engine& engine, DType dtype) {
    const auto problem =
        reference::RandomSweepWithState(random_, dtype, OneIn(random_, 6) ? 6000 : 400);
    if (problem) Check(engine, *problem, RandomForm(), random_());
  });
}

TEST_P(GpuSweeps, ChunkedAndRemoteInputsMatchTheReference) {
  ForEachDType(4, [&](Engine& engine, DType dtype) {
    const Case problem =
        reference::RandomCase(random_, dtype, reference::RandomShape(random_, 1500));
    Check(engine, problem, reference::Pick(random_, {kChunked, kJoined, kRemote}), random_());
  });
}

TEST_P(GpuSweeps, DecodedInputsMatchTheReference) {
  ForEachDType(10, [&](Engine& engine, DType dtype) {
    if (IsComplex(dtype)) return;
    std::optional<Case> problem = reference::RandomSweepWithState(random_, dtype);
    if (!problem || OneIn(random_, 2)) {
      problem = reference::RandomCase(random_, dtype, reference::RandomShape(random_, 1500));
    }
    problem->operands[kWhere].reset();
    problem->spec.quantization.reset();
    problem->reduction.result_quantization.reset();
    problem->reduction.result_dtype.reset();
    problem->reduction.min_count = 0;
    problem->reduction.decoding = RandomDecoding(random_, *problem);
    if (!Decoder::Of(problem->spec, *problem->reduction.decoding).ok()) return;
    Check(engine, *problem, RandomForm(), random_());
  });
}

TEST_P(GpuSweeps, TheirStatesMergeWithThoseOfTheCpu) {
  constexpr std::array kDevices = {kGpu, kGpu, Device::kCpu};
  ForEachDType(5, [&](Engine& engine, DType dtype) {
    const std::optional<Case> problem = reference::RandomSweepWithState(random_, dtype);
    if (!problem) return;
    ASSERT_OK(Compare(Solve(*problem), RunInParts(engine, *problem, kDevices, random_)))
        << problem->Describe();
  });
}

TEST_P(GpuSweeps, AFlatInputGivesTheSameBitsWhereverOnTheHostItLies) {
  const auto engine = EngineWith(MakeGpu());
  // Several slabs.
  Case problem = reference::RandomCase(random_, DType::kFloat64, {1100, 500});
  problem.reduction = {.ops = {Op::kStd}, .axes = {0}, .skip_nan = true};
  for (const bool decoded : {false, true}) {
    if (decoded) problem.reduction.decoding = Decoding{.scale = 0.1};
    const auto first = RunAs(*engine, problem, kStored, 1, kGpu);
    ASSERT_OK(Compare(SolveDecoded(problem), first));
    for (const Form form : {kSent, kSequential, kStreamed, kRemote}) {
      EXPECT_OK(reference::CompareBits(first, RunAs(*engine, problem, form, 1, kGpu))) << +form;
    }
  }
}

TEST_P(GpuSweeps, OperandsAndJoinedFilesHaveDecodingsOfTheirOwn) {
  const auto engine = EngineWith(MakeGpu(SmallTuning()));
  const auto block = [](const std::vector<reference::Number>& values, int64_t missing) {
    const Case filled = Case::Of({DType::kInt64, {std::ssize(values)}}, values, {});
    return Block{.spec = filled.spec,
                 .source = std::make_shared<MemorySource>(Buffer::CopyOf(filled.data).value()),
                 .decoding = Decoding{.missing = {missing}}};
  };
  const auto first_result = [&](const Block& input, const Query& query) {
    const Outcome outcome =
        Await<Outcome>([&](Done done) {
          engine->Submit(Resolve(input, query).value(), {kGpu}, std::move(done));
        }).value();
    return reference::Get(outcome.results[0].spec.dtype, outcome.results[0].data.data(), 0);
  };
  const Block joined = Join({block({1, 7, 8}, 7), block({7, 8, 20}, 8)}, 0, false).value();
  EXPECT_EQ(first_result(joined, {{}, {.ops = {Op::kSum}}}), 1 + 8 + 7 + 20);

  Query query = {{}, {.ops = {Op::kSum}, .group_count = 1}};
  query.operands[kWeights] = {block({-9, 1, 1, 1, 2, 3}, -9)};
  query.operands[kWhere] = {block({1, 9, 1, 1, 1, 1}, 9)};
  query.operands[kMinus] = {block({1, 1, 9, 1, 1, 1}, 9)};
  query.operands[kGroups] = {block({0, 0, 0, 9, 0, 0}, 9)};
  EXPECT_EQ(first_result(block({2, 3, 5, 7, 11, 13}, 0), query), 2 * 10 + 3 * 12);
}

TEST_P(GpuSweeps, LongRunsLoseNothing) {
  const auto engine = EngineWith(MakeGpu({.sweep_threads = 64}));
  // The first element is far from the others, which are far from zero.
  Case problem = Case::Of({DType::kFloat64, {100000, 2}}, {1e6 + 0.1, 1e6 + 0.7, 1e6 - 0.3},
                          {.ops = {Op::kMean, Op::kVariance, Op::kL2}, .axes = {0}});
  reference::Set(DType::kFloat64, problem.data.data(), 0, 1e6 + 300);
  problem.operands[kWeights] = OperandOf({DType::kFloat64, {100000, 1}}, {0.1, 3, 0.7, 1.9});
  Check(*engine, problem, kOnGpu, 1);
}

TEST_P(GpuSweeps, RefuseWhatTheCpuRefusesInItsWords) {
  const auto engine = EngineWith(MakeGpu(SmallTuning()));
  const auto refusal = [&](Role role, DType dtype, reference::Number bad) {
    Case problem = SomeSweep();
    problem.operands[role] = OperandOf({dtype, {100, 1}}, {0, 1, 1, bad, 0, 0, 0});
    const absl::Status status = RunAs(*engine, problem, kOnGpu, 1, kGpu).status();
    EXPECT_EQ(status, RunAs(*engine, problem, kStored, 1, Device::kCpu).status());
    return status;
  };
  EXPECT_THAT(refusal(kWeights, DType::kInt8, -2), Fails(kInvalidArgument, "weights has -2"));
  EXPECT_THAT(refusal(kWeights, DType::kFloat32, INFINITY), Fails(kInvalidArgument, "finite"));
  EXPECT_THAT(refusal(kGroups, DType::kInt64, 2), Fails(kInvalidArgument, "the label 2"));
}

TEST_P(GpuSweeps, AnExactQuantileStaysOnTheCpu) {
  const auto engine = EngineWith(MakeGpu(SmallTuning()));
  const Case problem =
      Case::Of({DType::kFloat32, {5}}, {3, 1, 2, 5, 4}, {.ops = {Op::kQuantile}, .q = {0.5}});
  EXPECT_THAT(RunAs(*engine, problem, kOnGpu, 1, kGpu),
              Fails(kFailedPrecondition, "set relative_error"));
  EXPECT_EQ(RunAs(*engine, problem, kOnGpu, 1).value().device, Device::kCpu);
  EXPECT_EQ(RunAs(*engine, SomeSweep(), kOnGpu, 1).value().device, kGpu);
}

TEST(GpuSweepLimits, CancellingStopsOneOnAStoredTensorMidway) {
  auto made = std::make_unique<HostRuntime>();
  HostRuntime& runtime = *made;
  const auto engine = EngineWith(
      std::make_unique<GpuBackend>(std::move(made), 0, Tuning{.sweep_threads = 1}), false);
  const TensorSpec spec = {DType::kUint8, {1 << 20}};
  const Block stored = {
      spec, Fill(engine->OpenGpuUpload(spec), std::vector<std::byte>(spec.bytes())).value()};
  const auto stop = std::make_shared<StopSignal>();
  runtime.OnCall([&] {
    if (runtime.launches() >= 5) stop->Cancel();
  });
  const Query query = {{}, {.ops = {Op::kSum}, .absolute = true}};
  EXPECT_THAT(Await<Outcome>([&](Done done) {
                engine->Submit(Resolve(stored, query).value(), {kGpu, stop}, std::move(done));
              }),
              Fails(kCancelled, ""));
  runtime.OnCall(nullptr);
  // A whole job takes some 1,000.
  EXPECT_LT(runtime.launches(), 10);
}

struct Request {
  const char* name;
  Form form;
  bool sweeps;
};

// Its engine skips the self-check, which would take most of the time.
class GpuSweepFaults : public testing::TestWithParam<Request> {
 protected:
  // Runs the request with a fault after 0, 1, 2 and so on, until none strikes. Gives how many did.
  static int64_t InjectEverywhere(void (HostRuntime::*inject)(int64_t), absl::StatusCode code) {
    Case problem = SomeSweep();
    if (!GetParam().sweeps)
      problem = {problem.spec, problem.data, {.ops = {Op::kArgmax}, .axes = {1}}};
    const reference::Expected expected = SolveDecoded(problem);
    for (int64_t after = 0;; ++after) {
      SCOPED_TRACE(after);
      auto made = std::make_unique<HostRuntime>();
      HostRuntime& runtime = *made;
      const auto engine =
          EngineWith(std::make_unique<GpuBackend>(std::move(made), 0, SmallTuning()), false);
      (runtime.*inject)(after);
      const auto outcome = RunAs(*engine, problem, GetParam().form, 3, kGpu);
      if (outcome.status().code() != code) {
        EXPECT_OK(Compare(expected, outcome));
      }
      if (!runtime.struck() || HasFailure()) return after;
      // Only a call that cannot do without the GPU is lost with it.
      const Device next = code == kResourceExhausted ? kGpu : Device::kAny;
      EXPECT_OK(Compare(expected, RunAs(*engine, problem, kStored, 3, next)));
    }
  }
};

TEST_P(GpuSweepFaults, AFailureAtAnyCallEndsTheJobAndLeaksNothing) {
  EXPECT_GT(InjectEverywhere(&HostRuntime::FailAfter, kFailedPrecondition), 20);
}

TEST_P(GpuSweepFaults, RunningOutOfMemoryAtAnyPointFailsOneJobOnly) {
  EXPECT_GT(InjectEverywhere(&HostRuntime::RunOutAfter, kResourceExhausted), 2);
}

INSTANTIATE_TEST_SUITE_P(Each, GpuSweepFaults,
                         testing::Values(Request{"SweepInMemory", kStored, true},
                                         Request{"SweepOnGpu", kOnGpu, true},
                                         Request{"SweepOfStream", kStreamed, true},
                                         Request{"SweepOfChunks", kChunked, true},
                                         Request{"Chunks", kChunked, false},
                                         Request{"RemoteFile", kRemote, false}),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace sumac::cuda
