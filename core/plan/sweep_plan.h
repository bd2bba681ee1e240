// Plans a *sweep*: a reduction that has operands, windows, quantiles or bins, and so looks at each
// element together with its weight and its label. docs/architecture.md walks through one.

#ifndef SUMAC_CORE_PLAN_SWEEP_PLAN_H_
#define SUMAC_CORE_PLAN_SWEEP_PLAN_H_

#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/operands.h"
#include "core/plan/plan.h"
#include "core/plan/sketch.h"

namespace sumac {

struct SweepAxis {
  int64_t size = 1;
  // The indices behind one output: 1 if the axis is kept, and 0 if it is reduced.
  int64_t window = 1;
  int64_t outputs = 1;
  // Where a part begins in the whole tensor, from whose start its windows are counted.
  int64_t origin = 0;
  // What a step along it adds to an arg.
  int64_t index_stride = 0;
  // Whether other parts may add to any of its outputs.
  bool open = false;

  int64_t OutputOf(int64_t at) const { return window == 0 ? 0 : (origin + at) / window; }
};

// What a sweep keeps for each output of each group: `width` states of one type.
struct Tally {
  // What goes into them. Saved states hold the names that state_query.cc gives these.
  enum Feed : uint8_t {
    kValues,
    // A *pair* is a weighted sum and the sum of its weights, laid out as a ComplexSum. These differ
    // in their terms.
    kValuePairs,
    kImaginaryPairs,
    kMagnitudePairs,
    kSquarePairs,
    // Each value times the root of its weight.
    kRootWeighted,
    // Counts of the elements that are not left out: those that are not skipped, those that are not
    // NaN, and those that are not finite.
    kKept,
    kNumbers,
    kNonfinite,
    kBins,
    kWeightedBins,
    kSketch,
    // The two ways to an exact quantile; see core/sweep/ranks.h.
    kKeys,
    kDigits,
  };

  Feed feed = kValues;
  StateKind kind = StateKind::kNanCount;
  // Of the elements, as VisitState takes it.
  DType dtype = DType::kFloat64;
  int64_t width = 1;

  int64_t bytes() const;
  bool operator==(const Tally&) const = default;
};

struct SweepPlan {
  // Of the values once they are decoded and `minus` and `absolute` are applied. It has no shape.
  TensorSpec values;
  // They are folded as this: narrow floats are widened, and so are quantized codes.
  DType dtype = DType::kFloat32;
  Reduction reduction;
  std::bitset<kRoles.size()> has;
  bool negative_weights = false;

  std::vector<SweepAxis> axes;
  // The arg of the first element.
  int64_t first_index = 0;
  // 1 without labels; the outputs of each; and the most elements behind one output.
  int64_t groups = 1;
  int64_t outputs = 1;
  int64_t behind = 1;

  // ResultPlan's indices point into these.
  std::vector<Tally> tallies;
  // For a quantile: the tally that counts the elements that it ranks.
  int numbers = -1;
  SketchScale sketch;
  // For kDigits: the ranks that are sought for each output, the bits that one pass finds of each,
  // and how many passes that takes.
  int64_t ranks = 0;
  int digit_bits = 0;
  int passes = 1;

  // The index of the first tally with that feed, or -1.
  int Find(Tally::Feed feed) const;
  int key_bits() const { return static_cast<int>(8 * SizeOf(dtype)); }
  int64_t key_bytes() const { return SizeOf(dtype) <= 4 ? 4 : 8; }
};

bool NeedsSweep(const Reduction& reduction);

// Fails as MakePlan does. With groups, `group_count` must be set. A plan `for_state` has only
// tallies that can be merged, and `place` has been checked against the input.
absl::StatusOr<Plan> MakeSweepPlan(const TensorSpec& input, const Reduction& reduction,
                                   const Operands<OperandSpec>& operands, bool for_state = false,
                                   const std::optional<Place>& place = {});

// Makes the results of such a plan the bytes of each of its tallies.
void GiveTallies(Plan& plan);

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_SWEEP_PLAN_H_
