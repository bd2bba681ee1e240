// Checks the plans of launches for shapes far larger than the other tests can fold.

#include "core/cuda/tiling.h"

#include <cmath>

#include "core/cuda/boxes.h"
#include "core/cuda/element_format.h"
#include "gtest/gtest.h"
#include "tests/reference/random_case.h"

namespace sumac::cuda {
namespace {

using reference::Between;
using reference::Random;

// Of up to 2^`bits` elements, in dimensions of any order of magnitude.
Plan LargePlan(Random& random, int64_t bits) {
  TensorSpec spec = {kKnownDTypes[random() % kKnownDTypes.size()]};
  Reduction reduction = {.ops = {Op::kMean}, .noop_with_empty_axes = true};
  const int64_t most_each = Between(random, 1, bits);
  for (int64_t axis = random() % 2; bits > 0 && spec.shape.size() < kMaxRank;) {
    const int64_t taken = Between(random, 1, std::min(bits, most_each));
    bits -= taken;
    if (++axis % 2 == 0) reduction.axes.push_back(std::ssize(spec.shape));
    const int64_t round = int64_t{1} << taken;
    spec.shape.push_back(random() % 2 == 0 ? round : Between(random, round / 2 + 1, round));
  }
  return MakePlan(spec, reduction).value();
}

TEST(Divisor, DividesEveryNumberUnder2To31) {
  Random random(1);
  for (int i = 0; i < 100000; ++i) {
    const auto value = static_cast<uint32_t>(Between(random, 1, int64_t{1} << (i % 32)));
    const auto any = static_cast<uint32_t>(Between(random, 0, INT32_MAX));
    const Divisor divisor = Divisor::Of(value);
    for (const uint32_t n : {any, any / value * value, value - 1, uint32_t{INT32_MAX}}) {
      uint32_t quotient = n;
      ASSERT_EQ(divisor.Take(quotient), n % value);
      ASSERT_EQ(quotient, n / value);
    }
  }
}

TEST(Boxes, CoverTheInputInOrderAndCloseEachOutputOnce) {
  Random random(2);
  for (int round = 0; round < 300; ++round) {
    const Plan plan = LargePlan(random, 36);
    const Boxes boxes(plan, kMaxBoxBytes, Tuning().box_outputs);
    int64_t offset = 0;
    int64_t opened = 0;
    int64_t closed = 0;
    for (int64_t i = 0; i < boxes.count(); ++i) {
      const Box box = boxes[i];
      ASSERT_EQ(box.offset, offset);
      ASSERT_LE(box.bytes, std::min(boxes[0].bytes, kMaxBoxBytes));
      ASSERT_LE(box.outputs, std::min(boxes[0].outputs, Tuning().box_outputs));
      ASSERT_LE(box.first_open + box.outputs, boxes.open_outputs());
      offset += box.bytes;
      if (box.opens) opened += box.outputs;
      ASSERT_LE(opened - closed, boxes.open_outputs());
      if (box.closes) {
        ASSERT_EQ(box.first_output, std::exchange(closed, closed + box.outputs));
      }
    }
    ASSERT_EQ(offset, plan.input.bytes());
    ASSERT_EQ(closed, plan.outputs);
  }
}

TEST(Tiling, KeepsWithinTheLimitsOfCudaAndOfAccuracy) {
  Random random(3);
  for (int round = 0; round < 30000; ++round) {
    const Plan plan = LargePlan(random, Between(random, 1, 34));
    const Box box = Boxes(plan, kMaxBoxBytes, Tuning().box_outputs)[0];
    const FoldTraits fold = {SizeOf(plan.input.dtype), 48, LongestRun(StateKind::kMoments)};
    const auto skew = static_cast<uint32_t>(random() % 2 * fold.element_bytes % kChunk);
    const Tiling t = PlanTiling(box.dims, skew, fold, Tuning());
    const auto ceil = [](double a, double b) { return std::ceil(a / b); };
    const double run = ceil(t.steps, t.splits) * ceil(t.tile.outer, t.outer_lanes) *
                       ceil(t.tile.depth, t.depth_lanes.value);
    const std::string shape = ShapeText(plan.input.shape);
    ASSERT_LE(t.grid.shared_bytes, 48 << 10) << shape;
    ASSERT_LE(int64_t{t.patches.value} * t.splits, INT32_MAX) << shape;
    ASSERT_LE(int64_t{t.splits} * t.outputs, INT32_MAX) << shape;
    ASSERT_EQ(t.outputs, box.outputs) << shape;
    ASSERT_LE(run, fold.longest_run) << shape;
  }
}

}  // namespace
}  // namespace sumac::cuda
