#include "core/plan/sweep_plan.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/ops/visit_state.h"
#include "core/plan/op_rules.h"
#include "core/plan/sweep_checks.h"
#include "core/tensor/number.h"

namespace sumac {
namespace {

// Up to this many elements behind an output, they are gathered and sorted.
constexpr int64_t kMostSorted = 1 << 17;
// Counters of digits for all outputs, if there are few.
constexpr int64_t kWantedCounters = 1 << 13;

bool FitsFloat32(const TensorSpec& spec) {
  return SizeOf(spec.dtype) <= 2 || spec.dtype == DType::kFloat32;
}

DType UnsignedTwinOf(DType dtype) {
  if (dtype == DType::kInt8) return DType::kUint8;
  if (dtype == DType::kInt16) return DType::kUint16;
  return dtype == DType::kInt32 ? DType::kUint32 : DType::kUint64;
}

TensorSpec ValuesOf(TensorSpec spec, bool absolute, const std::optional<OperandSpec>& minus) {
  spec.shape.clear();
  if (minus)
    return {FitsFloat32(spec) && FitsFloat32(minus->spec) ? DType::kFloat32 : DType::kFloat64};
  if (!absolute || spec.quantization) return spec;
  // The magnitude of the lowest integer does not fit its own dtype.
  if (IsSigned(spec.dtype)) return {UnsignedTwinOf(spec.dtype)};
  return {PartDType(spec.dtype)};
}

DType FoldedAs(const TensorSpec& values) {
  if (values.quantization) return DType::kFloat64;
  return IsFloat(values.dtype) && SizeOf(values.dtype) < 4 ? DType::kFloat32 : values.dtype;
}

absl::Status PlanWindows(const std::optional<Place>& place, bool for_state, SweepPlan& sweep) {
  const int64_t rank = std::ssize(sweep.axes);
  std::bitset<kMaxRank> seen;
  for (const auto [given, size] : sweep.reduction.windows) {
    const auto refuse = [given](const auto&... why) {
      return absl::InvalidArgumentError(absl::StrCat("windows has axis ", given, why...));
    };
    if (given < -rank || given >= rank) return refuse(", which is out of range for rank ", rank);
    const int64_t at = given < 0 ? given + rank : given;
    SweepAxis& axis = sweep.axes[at];
    if (seen[at]) return refuse(" twice");
    if (axis.window == 0) return refuse(", which is also in axes; name it in one of them");
    if (size < 1) return refuse(" with the size ", size, "; use 1 or more");
    if (for_state && !place) {
      return refuse(", whose state needs the part's place; give origin and whole_shape");
    }
    seen.set(at);
    const int64_t whole = place ? place->whole_shape[at] : axis.size;
    axis.window = std::min(size, std::max<int64_t>(whole, 1));
    axis.outputs = whole == 0 ? 0 : (whole - 1) / axis.window + 1;
    axis.origin = place ? place->origin[at] : 0;
    axis.open = for_state;
  }
  return absl::OkStatus();
}

// Gives the shape of one group's outputs.
absl::StatusOr<Shape> PlanAxes(const Shape& shape, const std::optional<Place>& place,
                               bool for_state, SweepPlan& sweep) {
  ABSL_ASSIGN_OR_RETURN(const auto reduced,
                        ReducedAxes(static_cast<int>(shape.size()), sweep.reduction));
  sweep.axes.resize(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    sweep.axes[i] = {.size = shape[i], .outputs = shape[i]};
    if (!reduced[i]) continue;
    sweep.axes[i] = {.size = shape[i], .window = 0, .index_stride = stride};
    sweep.first_index += place ? place->origin[i] * stride : 0;
    stride *= place ? place->whole_shape[i] : shape[i];
  }
  ABSL_RETURN_IF_ERROR(PlanWindows(place, for_state, sweep));
  Shape kept;
  for (const SweepAxis& axis : sweep.axes) {
    if (axis.window != 0 || sweep.reduction.keep_dims) kept.push_back(axis.outputs);
    sweep.behind *=
        axis.window == 0 ? axis.size : std::min(axis.window, std::max<int64_t>(axis.size, 1));
  }
  ABSL_RETURN_IF_ERROR(CheckSpec({DType::kUint8, kept}));
  sweep.outputs = TensorSpec{DType::kUint8, kept}.elements();
  return kept;
}

class ResultPlanner {
 public:
  ResultPlanner(SweepPlan& sweep, Shape kept, bool for_state)
      : sweep_(sweep), asked_(sweep.reduction), kept_(std::move(kept)), for_state_(for_state) {}

  absl::StatusOr<ResultPlan> For(Op op) {
    const bool weighted = sweep_.has[kWeights];
    TensorSpec values = sweep_.values;
    const bool integers =
        !values.quantization && !IsFloat(values.dtype) && !IsComplex(values.dtype);
    if (weighted && integers && (op == Op::kSum || op == Op::kMean)) values.dtype = DType::kFloat64;
    ABSL_ASSIGN_OR_RETURN(const OpChoice choice, ChooseForOp(op, values, asked_));
    ResultPlan result = {.op = op, .spec = {choice.dtype, kept_, choice.quantization}};
    if (op == Op::kSumWeights || (op == Op::kHistogram && weighted))
      result.spec.dtype = DType::kFloat64;
    ABSL_ASSIGN_OR_RETURN(result.state, TallyFor(op, choice));

    Shape& shape = result.spec.shape;
    if (op == Op::kHistogram) shape.push_back(std::ssize(asked_.bins) - 1);
    if (op == Op::kQuantile) shape.insert(shape.begin(), std::ssize(asked_.q));
    if (sweep_.has[kGroups]) shape.insert(shape.begin(), sweep_.groups);

    const Gives gives = Describe(op).gives;
    const bool heeds_min_count =
        op == Op::kSumWeights ||
        (gives != Gives::kTruth && gives != Gives::kIndex && gives != Gives::kCount);
    const bool may_be_short = heeds_min_count && asked_.min_count > 0;
    if (may_be_short && !IsFloat(PartDType(result.spec.dtype))) {
      return absl::InvalidArgumentError(absl::StrCat(
          "min_count needs a result that can be NaN, and ", OpName(op), " gives ",
          DTypeName(result.spec.dtype), "; set result_dtype to a float, such as float64"));
    }
    const bool counted = choice.needs_count && sweep_.tallies[result.state].feed == Tally::kValues;
    if (may_be_short || counted || op == Op::kQuantile) result.nan_count = Add({Tally::kKept});
    result.min_count = may_be_short ? asked_.min_count : 0;
    result.finishing = {
        .ending = Describe(op).ending,
        .input_dtype = sweep_.dtype,
        .dtype = result.spec.dtype,
        .ddof = static_cast<double>(asked_.ddof),
        .result_zero_point = choice.quantization.value_or(Quantization()).zero_point,
        .result_scale = choice.quantization ? choice.quantization->scale : 0};
    return result;
  }

 private:
  int Add(const Tally& tally) {
    std::vector<Tally>& all = sweep_.tallies;
    const auto index = std::ranges::find(all, tally) - all.begin();
    if (index == std::ssize(all)) all.push_back(tally);
    return static_cast<int>(index);
  }

  int AddPairs(Tally::Feed feed) { return Add({feed, StateKind::kComplexSum}); }

  int AddNumbers() {
    return Add({IsFloat(sweep_.dtype) && !asked_.skip_nan ? Tally::kNumbers : Tally::kKept});
  }

  absl::StatusOr<int> TallyFor(Op op, const OpChoice& choice) {
    const bool weighted = sweep_.has[kWeights];
    if (op == Op::kCount) return AddNumbers();
    if (op == Op::kCountNonfinite) return Add({Tally::kNonfinite});
    if (op == Op::kSumWeights) return weighted ? AddPairs(Tally::kValuePairs) : Add({Tally::kKept});
    if (op == Op::kQuantile) return AddQuantiles();
    if (op == Op::kHistogram) {
      return Add({.feed = weighted ? Tally::kWeightedBins : Tally::kBins,
                  .kind = weighted ? StateKind::kSum : StateKind::kNanCount,
                  .width = std::ssize(asked_.bins) - 1});
    }
    if ((op == Op::kSum || op == Op::kMean) && (weighted || IsFloat(sweep_.dtype))) {
      if (IsComplex(sweep_.dtype)) AddPairs(Tally::kImaginaryPairs);
      return AddPairs(Tally::kValuePairs);
    }
    if (weighted && op == Op::kL1) return AddPairs(Tally::kMagnitudePairs);
    if (weighted && op == Op::kSumSquares) return AddPairs(Tally::kSquarePairs);
    if (weighted && op == Op::kL2) return Add({Tally::kRootWeighted, StateKind::kScaledSquares});
    if (!sweep_.values.quantization) return Add({Tally::kValues, choice.state, sweep_.dtype});
    ABSL_ASSIGN_OR_RETURN(const OpChoice of_reals, ChooseForOp(op, {sweep_.dtype}, {}));
    return Add({Tally::kValues, of_reals.state, sweep_.dtype});
  }

  int AddQuantiles() {
    sweep_.numbers = AddNumbers();
    if (asked_.relative_error) {
      sweep_.sketch = SketchScale::For(sweep_.dtype, *asked_.relative_error);
      const int64_t buckets = sweep_.sketch.buckets();
      // Else the elements themselves take less room, and the exact answer is within any error.
      if (for_state_ || sweep_.behind / std::max<int64_t>(sweep_.groups, 1) > buckets) {
        return Add({.feed = Tally::kSketch, .width = buckets});
      }
      return Add({Tally::kKeys});
    }
    const bool between =
        asked_.method == QuantileMethod::kLinear || asked_.method == QuantileMethod::kMidpoint;
    sweep_.ranks = std::ssize(asked_.q) * (between ? 2 : 1);
    const int64_t room = kWantedCounters / sweep_.ranks / std::max<int64_t>(sweep_.groups, 1) /
                         std::max<int64_t>(sweep_.outputs, 1);
    const int most_bits =
        std::clamp(static_cast<int>(std::bit_width(static_cast<uint64_t>(room))) - 1, 8, 11);
    const int passes = (sweep_.key_bits() - 1) / most_bits + 1;
    const int bits = (sweep_.key_bits() - 1) / passes + 1;
    // Each rank has its digits so far, and then the counts of the next one.
    const int64_t width = sweep_.ranks * (1 + (int64_t{1} << bits));
    if (sweep_.behind <= std::max(kMostSorted, 2 * width * sweep_.groups))
      return Add({Tally::kKeys});
    sweep_.passes = passes;
    sweep_.digit_bits = bits;
    return Add({.feed = Tally::kDigits, .width = width});
  }

  SweepPlan& sweep_;
  const Reduction& asked_;
  const Shape kept_;
  const bool for_state_;
};

absl::Status CheckSizes(const Plan& plan, const SweepPlan& sweep) {
  double states = 0;
  for (const Tally& tally : sweep.tallies) states += static_cast<double>(tally.width);
  states += static_cast<double>(sweep.reduction.q.size());
  if (states * static_cast<double>(sweep.groups) * static_cast<double>(sweep.outputs) >
      kMaxOutputs) {
    return absl::ResourceExhaustedError(absl::StrCat("a result of shape ",
                                                     ShapeText(plan.results.front().spec.shape),
                                                     " can never fit in memory; reduce more axes"));
  }
  for (const ResultPlan& result : plan.results) {
    ABSL_RETURN_IF_ERROR(CheckSpec(result.spec)).SetPrepend()
        << "the result of " << OpName(result.op) << ": ";
  }
  return absl::OkStatus();
}

}  // namespace

int64_t Tally::bytes() const { return width * SizeOfState(kind, dtype); }

int SweepPlan::Find(Tally::Feed feed) const {
  const auto found = std::ranges::find(tallies, feed, &Tally::feed);
  return found == tallies.end() ? -1 : static_cast<int>(found - tallies.begin());
}

bool NeedsSweep(const Reduction& reduction) {
  return !reduction.windows.empty() || reduction.absolute || reduction.min_count != 0 ||
         reduction.group_count || !reduction.q.empty() || reduction.relative_error ||
         reduction.method != QuantileMethod::kLinear || !reduction.bins.empty() ||
         std::ranges::any_of(reduction.ops, [](Op op) { return Describe(op).needs_sweep; });
}

absl::StatusOr<Plan> MakeSweepPlan(const TensorSpec& input, const Reduction& reduction,
                                   const Operands<OperandSpec>& operands, bool for_state,
                                   const std::optional<Place>& place) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, BeginPlan(input, reduction));
  const TensorSpec decoded = {plan.dtype(), input.shape, input.quantization};
  ABSL_RETURN_IF_ERROR(CheckSweep(decoded, reduction, operands, for_state));
  SweepPlan sweep = {.values = ValuesOf(decoded, reduction.absolute, operands[kMinus]),
                     .reduction = reduction,
                     .groups = reduction.group_count.value_or(1)};
  if (reduction.result_quantization && !sweep.values.quantization) {
    return absl::InvalidArgumentError("result_quantization and minus are both set; set one");
  }
  sweep.dtype = FoldedAs(sweep.values);
  sweep.reduction.decoding.reset();
  plan.skip_nan = sweep.reduction.skip_nan = reduction.skip_nan && IsFloat(PartDType(sweep.dtype));
  if (reduction.relative_error) sweep.reduction.method = QuantileMethod::kLower;
  for (const Role role : kRoles) sweep.has[role] = operands[role].has_value();
  sweep.negative_weights = std::ranges::all_of(reduction.ops, [](Op op) { return op == Op::kSum; });

  ABSL_ASSIGN_OR_RETURN(Shape kept, PlanAxes(input.shape, place, for_state, sweep));
  ResultPlanner planner(sweep, std::move(kept), for_state);
  for (const Op op : reduction.ops) {
    ABSL_ASSIGN_OR_RETURN(plan.results.emplace_back(), planner.For(op));
  }
  ABSL_RETURN_IF_ERROR(CheckSizes(plan, sweep));
  plan.outputs = sweep.groups * sweep.outputs;
  plan.reduced = sweep.behind;
  plan.sweep = std::make_shared<const SweepPlan>(std::move(sweep));
  if (!for_state) {
    ABSL_RETURN_IF_ERROR(CheckArgsHaveElements(plan));
  }
  return plan;
}

void GiveTallies(Plan& plan) {
  plan.gives_states = true;
  plan.results.clear();
  for (int state = 0; const Tally& tally : plan.sweep->tallies) {
    plan.results.push_back(
        {.spec = {DType::kUint8, {plan.outputs, tally.bytes()}}, .state = state++});
  }
}

}  // namespace sumac
