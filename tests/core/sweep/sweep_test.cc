// Compares sweeps with the reference, wherever their inputs and operands lie.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/reference/elements.h"
#include "core/reference/reference.h"
#include "gtest/gtest.h"
#include "tests/core/run_as.h"
#include "tests/core/run_case.h"
#include "tests/core/run_in_parts.h"
#include "tests/core/simd_targets.h"
#include "tests/status_matchers.h"

namespace sumac::reference {
namespace {

class SweepTest : public testing::Test {
 protected:
  void Check(const Case& problem, const Expected& expected, Form form) {
    const uint64_t seed = random_();
    const auto outcome = RunAs(*alone_, problem, form, seed);
    EXPECT_OK(Compare(expected, outcome)) << "form " << +form << ": " << problem.Describe();
    EXPECT_OK(CompareBits(outcome, RunAs(*several_, problem, form, seed)))
        << "form " << +form << ": " << problem.Describe();
  }

  void CheckEveryForm(const Case& problem) {
    const Expected expected = Solve(problem);
    for (const Form form : {kStored, kSent, kChunked, kJoined, kFortran, kSequential, kStreamed}) {
      Check(problem, expected, form);
    }
  }

  std::unique_ptr<Engine> alone_ = CpuEngine(1);
  std::unique_ptr<Engine> several_ = CpuEngine(3);
  Random random_{1};
};

class DTypeSweepTest : public SweepTest, public testing::WithParamInterface<DType> {};

TEST_P(DTypeSweepTest, RandomOptionsMatchTheReference) {
  random_.seed(static_cast<int>(GetParam()));
  for (int i = 0; i < Trials(150) && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    const int64_t most = i % 50 == 49 ? 60000 : (i % 5 == 4 ? 5000 : 500);
    const Case problem = RandomSweep(random_, GetParam(), RandomShape(random_, most));
    const Expected expected = Solve(problem);
    ForEachTarget([&] {
      EXPECT_OK(Compare(expected, RunAs(*alone_, problem, kStored, i))) << problem.Describe();
    });
    Check(problem, expected, static_cast<Form>(Between(random_, kSent, kStreamed)));
  }
}

TEST_P(DTypeSweepTest, MergedStatesMatchTheReference) {
  random_.seed(100 + static_cast<int>(GetParam()));
  for (int i = 0; i < Trials(60) && !HasFailure(); ++i) {
    SCOPED_TRACE(i);
    const std::optional<Case> problem = RandomSweepWithState(random_, GetParam());
    if (!problem) continue;
    const Device cpu = Device::kCpu;
    EXPECT_OK(Compare(Solve(*problem), RunInParts(*several_, *problem, {&cpu, 1}, random_)))
        << problem->Describe();
  }
}

INSTANTIATE_TEST_SUITE_P(All, DTypeSweepTest, testing::ValuesIn(kAllDTypes),
                         [](const auto& info) { return std::string(DTypeName(info.param)); });

// Only these are cut into several slabs, and have operands that are not read whole.
class LargeSweepTest : public SweepTest, public testing::WithParamInterface<int> {};

TEST_P(LargeSweepTest, ManySlabsMatchTheReference) {
  random_.seed(GetParam());
  const Shape shape =
      Pick<Shape>(random_, {{700001}, {3, 230000}, {150000, 5}, {37, 130, 141}, {820, 830}});
  Case problem =
      RandomSweep(random_, Pick(random_, {DType::kFloat32, DType::kFloat64, DType::kInt16}), shape);
  Reduction& reduction = problem.reduction;
  // The reference is slow for many ops and many outputs.
  const auto old = [](Op op) { return op <= kAllOps.back(); };
  while (std::ranges::count_if(reduction.ops, old) > 2)
    reduction.ops.erase(std::ranges::find_if(reduction.ops, old));
  if (Elements(problem).outputs() > 20000) {
    reduction.axes = {std::ranges::max_element(shape) - shape.begin()};
    reduction.windows.clear();
  }
  reduction.q.resize(std::min<size_t>(reduction.q.size(), 2));
  CheckEveryForm(problem);
}

INSTANTIATE_TEST_SUITE_P(Seeds, LargeSweepTest, testing::Range(0, Trials(12)));

// With so many elements behind an output, its ranks are found digit by digit.
TEST_F(SweepTest, QuantilesOfSeveralPassesMatchTheReference) {
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat64, DType::kBfloat16, DType::kInt8, DType::kUint64}) {
    Case problem = RandomCase(random_, dtype, {2, 140000});
    problem.reduction = {
        .ops = {Op::kQuantile, Op::kCount}, .axes = {1}, .skip_nan = true, .q = {0.999, 0, 0.31}};
    CheckEveryForm(problem);
  }
}

TEST_F(SweepTest, ManyQuantilesOfSeveralPassesMatchTheReference) {
  Case problem = RandomCase(random_, DType::kFloat32, {140000});
  problem.reduction = {.ops = {Op::kQuantile}, .skip_nan = true};
  for (int i = 0; i <= 20; ++i) problem.reduction.q.push_back(i / 20.0);
  CheckEveryForm(problem);
}

}  // namespace
}  // namespace sumac::reference
