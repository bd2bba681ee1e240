// Compares the CPU's answers with the reference, on every SIMD target that this CPU can run.

#include <cmath>
#include <iostream>

#include "core/ops/descriptor.h"
#include "core/reference/reference.h"
#include "gtest/gtest.h"
#include "tests/core/run_case.h"
#include "tests/core/simd_targets.h"
#include "tests/reference/known_cases.h"
#include "tests/status_matchers.h"

namespace sumac::reference {
namespace {

class AnswersTest : public testing::Test {
 protected:
  void Check(const Case& problem, const Expected& expected) {
    ForEachTarget([&] {
      const auto whole = RunWhole(*engine_, problem);
      EXPECT_OK(Compare(expected, whole)) << problem.Describe();
      EXPECT_OK(CompareBits(whole, RunFragmented(*engine_, problem, cuts_))) << problem.Describe();
    });
  }
  void Check(const Case& problem) { Check(problem, Solve(problem)); }

  std::unique_ptr<Engine> engine_ = CpuEngine(2);
  Random cuts_{1};
};

TEST_F(AnswersTest, EachSimdTargetCanBeChosen) {
  std::vector<std::string> targets;
  ForEachTarget([&] { targets.push_back(engine_->simd_target()); });
  std::cout << "SIMD targets under test: " << testing::PrintToString(targets) << "\n";
  ASSERT_FALSE(targets.empty());
  EXPECT_EQ(std::ranges::adjacent_find(targets), targets.end());
  EXPECT_EQ(engine_->simd_target(), targets.front());
}

class DTypeAnswersTest : public AnswersTest, public testing::WithParamInterface<DType> {
 protected:
  void CheckRandomCases(uint64_t seed, int count) {
    Random random(seed * 100 + static_cast<int>(GetParam()));
    for (int i = 0; i < count && !HasFailure(); ++i) {
      SCOPED_TRACE(i);
      const int64_t most = i % 40 == 0 ? 100000 : (i % 4 == 0 ? 8000 : 700);
      Check(RandomCase(random, GetParam(), RandomShape(random, most)));
    }
  }
};

TEST_P(DTypeAnswersTest, RandomCasesMatchTheReference) { CheckRandomCases(1, Trials(200)); }

// Each width has its own tail, and the narrow ones their own way of being transposed.
TEST_P(DTypeAnswersTest, EveryWidthMatchesTheReference) {
  Random random(static_cast<int>(GetParam()));
  for (int64_t width = 1; width <= 136 / SizeOf(GetParam()) && !HasFailure();
       width += 1 + width / 20) {
    for (const int64_t axis : {0, 1}) {
      Case problem = RandomCase(random, GetParam(), {Between(random, 64, 100), width});
      problem.reduction.axes = {axis};
      Check(problem);
    }
  }
}

// From 16 KiB up, short rows come from four runs, of which the last repeats up to three.
TEST_P(DTypeAnswersTest, ManyShortRowsMatchTheReference) {
  Random random(static_cast<int>(GetParam()));
  for (int i = 0; i < 12 && !HasFailure(); ++i) {
    const int64_t bytes = i % 2 == 0 ? Between(random, 20, 70) : Between(random, 70, 600);
    const int64_t width = bytes / SizeOf(GetParam());
    const int64_t rows = Between(random, 16500, 24000) / (width * SizeOf(GetParam()));
    Case problem = RandomCase(random, GetParam(), {rows, width});
    problem.reduction.axes = {1};
    Check(problem);
  }
}

// Each has its own columns, or a piece of every row. Those narrower than a vector are read beyond.
TEST_P(DTypeAnswersTest, BatchesOfSmallPanelsMatchTheReference) {
  Random random(static_cast<int>(GetParam()));
  for (int i = 0; i < 32 && !HasFailure(); ++i) {
    const int64_t width = Between(random, 2, i % 3 == 0 ? 50 : 11);
    const int64_t row_bytes = width * SizeOf(GetParam());
    const int64_t most_rows = i % 5 == 0 ? std::min<int64_t>(2048 / row_bytes, 128) : 7;
    const int64_t rows = Between(random, 2, most_rows);
    const int64_t panels = (i % 8 < 2 ? 17000 : 2100) / (rows * row_bytes) + Between(random, 1, 4);
    Case problem = RandomCase(random, GetParam(), {Between(random, 1, 2), panels, rows, width});
    problem.reduction.axes = i % 2 == 0 ? std::vector<int64_t>{0, 2} : std::vector<int64_t>{1, 3};
    Check(problem);
  }
}

// Up to four rows of one vector have a loop of their own, which stores no more than it must.
TEST_P(DTypeAnswersTest, ManyTinyPanelsMatchTheReference) {
  Random random(static_cast<int>(GetParam()));
  for (const int64_t width : {2, 3, 4, 5, 8, 9, 16, 17}) {
    const int64_t rows = Between(random, 2, 5);
    const int64_t panels = Between(random, 16500, 18000) / (rows * width * SizeOf(GetParam()));
    Case problem = RandomCase(random, GetParam(), {panels, rows, width});
    problem.reduction.axes = {1};
    Check(problem);
  }
}

// Narrow rows are stacked, with some left over, and long rows are cut in quarters.
TEST_P(DTypeAnswersTest, TallAndLongShapesMatchTheReference) {
  Random random(static_cast<int>(GetParam()));
  for (int i = 0; i < 12 && !HasFailure(); ++i) {
    const int64_t few = Between(random, 1, i % 3 == 0 ? 40 : 7);
    const int64_t many = Between(random, 4000, 40000) / few;
    Case problem = RandomCase(random, GetParam(), i % 2 == 0 ? Shape{many, few} : Shape{few, many});
    problem.reduction.axes = {i % 2};
    Check(problem);
  }
}

// A single op reads long rows where their fragments lie, whatever their alignment.
TEST_P(DTypeAnswersTest, EachOpAloneMatchesTheReferenceOnLongRows) {
  Random random(static_cast<int>(GetParam()));
  for (const Op op : kAllOps) {
    const Shape shape = {Between(random, 1, 6), Between(random, 2048, 9000) / SizeOf(GetParam())};
    Case problem = RandomCase(random, GetParam(), shape);
    problem.reduction = {.ops = {op}, .axes = {1}, .skip_nan = random() % 4 == 0};
    if (MakePlan(problem.spec, problem.reduction).ok()) Check(problem);
  }
}

// From 16 KiB up, the last four rows are added piece by piece, unless the tile is a copy.
TEST_P(DTypeAnswersTest, EachOpAloneMatchesTheReferenceDownWideRows) {
  Random random(static_cast<int>(GetParam()));
  for (const Op op : kAllOps) {
    const Shape shape = {Between(random, 3, 10),
                         Between(random, 16400, 18000) / SizeOf(GetParam())};
    Case problem = RandomCase(random, GetParam(), shape);
    problem.reduction = {.ops = {op}, .axes = {0}, .skip_nan = random() % 4 == 0};
    if (MakePlan(problem.spec, problem.reduction).ok()) Check(problem);
  }
}

// Asked for once, a result of short rows or columns is written by the kernel; twice, from its
// states.
TEST_P(DTypeAnswersTest, ResultsThatSkipTheStatesHaveTheSameBits) {
  Random random(static_cast<int>(GetParam()));
  const std::vector<std::pair<Shape, int64_t>> shapes = {{{5, 4200}, 0}, {{3, 40, 70}, 1},
                                                         {{900, 3}, 1},  {{400, 2, 3}, 1},
                                                         {{130, 21}, 1}, {{9, 100}, 1}};
  for (const auto& [shape, axis] : shapes) {
    Case problem = RandomCase(random, GetParam(), shape);
    for (const Op op : kAllOps) {
      problem.reduction = {.ops = {op, op}, .axes = {axis}};
      auto twice = RunWhole(*engine_, problem);
      if (absl::IsInvalidArgument(twice.status())) continue;  // The dtype lacks the op.
      if (twice.ok()) twice->results.pop_back();
      problem.reduction.ops = {op};
      Check(problem);
      EXPECT_OK(CompareBits(twice, RunWhole(*engine_, problem))) << problem.Describe();
    }
  }
}

// With the max at 0 the bound is at its tightest, and equal terms all err the same way.
TEST_F(AnswersTest, LogsumexpKeepsItsBoundAtEveryDistanceFromTheMax) {
  for (const Shape& shape : {Shape{1000}, Shape{128}, Shape{128, 16}}) {
    for (int step = 1; step < 300 && !HasFailure(); ++step) {
      Case problem =
          Case::Of({DType::kFloat32, shape}, {-0.0371 * step},
                   {.ops = {Op::kLogsumexp}, .axes = {0}, .result_dtype = DType::kFloat64});
      Set(DType::kFloat32, problem.data.data(), 0, 0);
      Check(problem);
    }
  }
}

// Each column has one of these in its first block of rows, and one in its second.
TEST_F(AnswersTest, LogsumexpMergesBlocksWithEveryPairOfMaxima) {
  const std::vector<double> maxima = {-INFINITY, -1e308, -800, -1, 0, 30, 1e308, INFINITY, NAN};
  const int64_t count = std::ssize(maxima);
  const int64_t columns = count * count;
  for (const int64_t width : {columns, 4 * columns}) {
    Case problem = Case::Of({DType::kFloat64, {200, width}}, {-INFINITY},
                            {.ops = {Op::kLogsumexp}, .axes = {0}});
    for (int64_t i = 0; i < columns; ++i) {
      Set(DType::kFloat64, problem.data.data(), i, maxima[i / count]);
      Set(DType::kFloat64, problem.data.data(), 199 * width + i, maxima[i % count]);
    }
    Check(problem);
  }
}

using DTypeAnswersLong = DTypeAnswersTest;

TEST_P(DTypeAnswersLong, ManyMoreRandomCasesMatchTheReference) { CheckRandomCases(2, 3000); }

const auto kNameOfDType = [](const auto& info) { return std::string(DTypeName(info.param)); };
INSTANTIATE_TEST_SUITE_P(, DTypeAnswersTest, testing::ValuesIn(kKnownDTypes), kNameOfDType);
INSTANTIATE_TEST_SUITE_P(, DTypeAnswersLong, testing::ValuesIn(kKnownDTypes), kNameOfDType);

TEST_F(AnswersTest, NanIsSeenAtEveryPosition) {
  const std::vector<Op> ops(kAllOps.begin(), kAllOps.end());
  const std::vector<std::pair<Shape, int64_t>> shapes = {
      {{3}, 0}, {{85}, 0}, {{6, 19}, 0}, {{19, 3}, 1}};
  for (const DType dtype : kKnownDTypes) {
    if (!IsFloat(dtype)) continue;
    for (const auto& [shape, axis] : shapes) {
      for (int64_t at = 0; at < TensorSpec{dtype, shape}.elements() && !HasFailure(); ++at) {
        for (const bool skip_nan : {false, true}) {
          Case problem = Case::Of({dtype, shape}, {1, -2, 0.5, 3, -1, 0.25, 2},
                                  {.ops = ops, .axes = {axis}, .skip_nan = skip_nan});
          Set(dtype, problem.data.data(), at, at % 2 == 0 ? NAN : -NAN);
          SCOPED_TRACE(at);
          Check(problem);
        }
      }
    }
  }
}

// The lanes of a row need one pivot, even where its first pieces have nothing to offer.
TEST_F(AnswersTest, VarianceSkipsPanelsThatAreAllNan) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Case problem = Case::Of({dtype, {20, 3, 9}}, {1, -2, 0.5, 3, -1, 0.25, 2},
                            {.ops = {Op::kVariance}, .axes = {0, 2}, .skip_nan = true});
    for (int64_t at = 0; at < 60; ++at) Set(dtype, problem.data.data(), at, NAN);
    Check(problem);
  }
}

// Equal terms round the same way each time, so their errors add up as far as they can.
TEST_F(AnswersTest, LongRunsOfEqualValuesAfterAnOutlierKeepTheBounds) {
  const std::vector<Op> ops = {Op::kSum, Op::kL1, Op::kL2, Op::kVariance, Op::kLogsumexp};
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat64}) {
    for (const Shape& shape :
         {Shape{300000}, Shape{2048}, Shape{5000, 32}, Shape{128}, Shape{32}}) {
      for (const Number outlier : {0.4, 1001.1}) {
        Case problem = Case::Of({dtype, shape}, {0.1},
                                {.ops = ops, .axes = {0}, .result_dtype = DType::kFloat64});
        Set(dtype, problem.data.data(), 0, outlier);
        Check(problem);
      }
    }
  }
}

TEST_F(AnswersTest, EverySmallFloatIsReadAsItsValue) {
  for (const DType dtype : kKnownDTypes) {
    if (!IsFloat(dtype) || SizeOf(dtype) > 2) continue;
    const int64_t count = 1 << (8 * SizeOf(dtype));
    Case problem = Case::Of({dtype, {count}}, {0},
                            {.ops = {Op::kMax, Op::kSum, Op::kL1}, .noop_with_empty_axes = true});
    for (int64_t bits = 0; bits < count; ++bits) {
      Set(SizeOf(dtype) == 1 ? DType::kUint8 : DType::kUint16, problem.data.data(), bits, bits);
    }
    Check(problem);
  }
}

class KnownAnswersTest : public AnswersTest, public testing::WithParamInterface<KnownCase> {};

TEST_P(KnownAnswersTest, IsRight) { Check(GetParam().MakeCase(), GetParam().MakeExpected()); }

INSTANTIATE_TEST_SUITE_P(, KnownAnswersTest, testing::ValuesIn(KnownCases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace sumac::reference
