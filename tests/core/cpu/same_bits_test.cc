// The same request gives the same bits, whoever computes it and however its input arrives.

#include "core/reference/reference.h"
#include "gtest/gtest.h"
#include "tests/core/run_case.h"
#include "tests/status_matchers.h"

namespace sumac::reference {
namespace {

struct Kind {
  std::string name;
  Shape shape;
  std::vector<int64_t> axes;
};

// Each is large enough for several threads, and most for several parts.
std::vector<Kind> Kinds() {
  return {
      {"Whole", {400001}, {0}},
      {"LongRows", {3, 150001}, {1}},
      {"Rows", {2001, 131}, {1}},
      {"ShortRows", {70001, 3}, {1}},
      {"RowsOfAFewVectors", {9001, 19}, {1}},
      {"NarrowColumns", {100001, 3}, {0}},
      {"NarrowColumnsOfPanels", {7, 2049, 5}, {1}},
      {"NarrowColumnsAroundPanels", {9, 3, 1100, 10}, {0, 2}},
      {"Columns", {5001, 67}, {0}},
      {"ColumnStrips", {301, 4200}, {0}},
      {"FewWideRows", {3, 70001}, {0}},
      {"MiddleInStrips", {2, 70, 2100}, {1}},
      {"MiddleInNarrowedStrips", {2, 41, 4300}, {1}},
      {"OuterAndInner", {70, 3, 2100}, {0, 2}},
      {"OuterAndInnerWithManyOutputs", {5, 20000, 3}, {0, 2}},
      {"Alternating", {5, 6, 7, 8, 17, 9}, {1, 3, 5}},
      {"TinyPanels", {40001, 2, 3}, {1}},
      {"GatheredPanels", {9001, 3, 2, 3}, {0, 2}},
      {"ManyTinyPanelsInEachOutput", {50001, 2, 3}, {0, 2}},
  };
}

class SameBitsTest : public testing::Test {
 protected:
  void ExpectSameBitsEveryWay(const Case& problem) {
    SCOPED_TRACE(problem.Describe());
    const auto alone = RunWhole(*one_, problem);
    EXPECT_OK(CompareBits(alone, RunWhole(*two_, problem)));
    EXPECT_OK(CompareBits(alone, RunFragmented(*seven_, problem, random_)));
    EXPECT_OK(CompareBits(alone, RunStreamed(*two_, problem, random_)));
    EXPECT_OK(CompareBits(alone, RunSequential(*two_, problem)));
    if (!alone.ok()) return;
    const int64_t i = Between(random_, 0, std::ssize(problem.reduction.ops) - 1);
    Case single = problem;
    single.reduction.ops = {problem.reduction.ops[i]};
    const auto by_itself = RunWhole(*seven_, single);
    ASSERT_OK(by_itself);
    EXPECT_TRUE(
        std::ranges::equal(by_itself->results[0].data.span(), alone->results[i].data.span()))
        << OpName(single.reduction.ops[0]);
  }

  std::unique_ptr<Engine> one_ = CpuEngine(1);
  std::unique_ptr<Engine> two_ = CpuEngine(2);
  std::unique_ptr<Engine> seven_ = CpuEngine(7);
  Random random_{3};
};

TEST_F(SameBitsTest, OnRandomCases) {
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    const DType dtype = kKnownDTypes[i % kKnownDTypes.size()];
    ExpectSameBitsEveryWay(
        RandomCase(random_, dtype, RandomShape(random_, i % 10 == 0 ? 100000 : 3000)));
  }
}

class KindSameBitsTest : public SameBitsTest, public testing::WithParamInterface<Kind> {};

// Float64 results of values that all differ show any change in the order of arithmetic.
TEST_P(KindSameBitsTest, AndRightOnFloat64) {
  std::vector<Number> values(10007);
  for (Number& value : values) value = Between(random_, -1000000, 1000000) / 370000.1;
  const Case problem =
      Case::Of({DType::kFloat64, GetParam().shape}, values,
               {{Op::kSum, Op::kVariance, Op::kArgmax, Op::kProd}, GetParam().axes});
  EXPECT_OK(Compare(Solve(problem), RunWhole(*seven_, problem)));
  ExpectSameBitsEveryWay(problem);
}

TEST_P(KindSameBitsTest, OnOtherDTypes) {
  random_.seed(TensorSpec{.shape = GetParam().shape}.elements());
  for (const DType dtype : {DType::kFloat32, kKnownDTypes[random_() % kKnownDTypes.size()]}) {
    Case problem = RandomCase(random_, dtype, GetParam().shape);
    problem.reduction.axes = GetParam().axes;
    problem.reduction.ops.resize(std::min<size_t>(problem.reduction.ops.size(), 4));
    ExpectSameBitsEveryWay(problem);
  }
}

INSTANTIATE_TEST_SUITE_P(, KindSameBitsTest, testing::ValuesIn(Kinds()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace sumac::reference
