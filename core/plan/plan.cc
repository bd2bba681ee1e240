#include "core/plan/plan.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/ops/visit_state.h"
#include "core/plan/op_rules.h"
#include "core/plan/sweep_plan.h"

namespace sumac {
namespace {

absl::Status CheckOptions(const TensorSpec& input, const Reduction& reduction) {
  if (reduction.ops.empty()) {
    return absl::InvalidArgumentError("ops is empty; name at least one op, such as sum");
  }
  if (reduction.ops.size() > kMaxOps) {
    return absl::InvalidArgumentError(
        absl::StrCat("ops has ", reduction.ops.size(), " entries; the most is ", kMaxOps));
  }
  if (const auto dtype = reduction.result_dtype; dtype && IsFloat(*dtype) && SizeOf(*dtype) == 1) {
    return absl::InvalidArgumentError(absl::StrCat("result_dtype is ", DTypeName(*dtype),
                                                   ", which is for inputs only; use float16"));
  }
  if (!reduction.result_quantization) return absl::OkStatus();
  if (!input.quantization) {
    return absl::InvalidArgumentError("result_quantization needs an input with a quantization");
  }
  if (reduction.result_dtype) {
    return absl::InvalidArgumentError("result_quantization and result_dtype are both set; set one");
  }
  return CheckQuantization(*reduction.result_quantization, input.dtype, "result_quantization");
}

// Sets the plan's dims and counts, and returns the shape of its results.
Shape PlanLoops(std::bitset<kMaxRank> axes, bool keep_dims, Plan& plan) {
  Shape result_shape;
  auto& dims = plan.dims;
  for (size_t axis = 0; axis < plan.input.shape.size(); ++axis) {
    const int64_t size = plan.input.shape[axis];
    const bool reduced = axes[axis];
    (reduced ? plan.reduced : plan.outputs) *= size;
    if (!reduced || keep_dims) result_shape.push_back(reduced ? 1 : size);
    if (size == 1) continue;
    if (!dims.empty() && dims.back().reduced == reduced) {
      dims.back().size *= size;
    } else {
      dims.push_back({size, reduced});
    }
  }
  if (plan.outputs == 0 || plan.reduced == 0) dims = {{plan.outputs, false}, {0, true}};
  while (dims.size() < 2) dims.insert(dims.begin(), {1, dims.empty() || !dims.front().reduced});
  return result_shape;
}

int IndexOfState(StateKind kind, Plan& plan) {
  const auto index = std::ranges::find(plan.states, kind) - plan.states.begin();
  if (index == std::ssize(plan.states)) plan.states.push_back(kind);
  return static_cast<int>(index);
}

absl::Status PlanResult(Op op, const Reduction& reduction, const Shape& shape, Plan& plan) {
  const TensorSpec folded = {plan.dtype(), {}, plan.input.quantization};
  ABSL_ASSIGN_OR_RETURN(const OpChoice choice, ChooseForOp(op, folded, reduction));
  ResultPlan& result = plan.results.emplace_back();
  result.op = op;
  result.spec = {choice.dtype, shape, choice.quantization};
  result.state = IndexOfState(choice.state, plan);
  if ((plan.skip_nan || plan.decoder != nullptr) && choice.needs_count) {
    result.nan_count = IndexOfState(StateKind::kNanCount, plan);
  }
  Finishing& finishing = result.finishing;
  finishing.ending = Describe(op).ending;
  finishing.input_dtype = plan.dtype();
  finishing.dtype = choice.dtype;
  finishing.reduced = plan.reduced;
  finishing.ddof = static_cast<double>(reduction.ddof);
  if (plan.input.quantization) {
    finishing.quantized = true;
    finishing.scale = plan.input.quantization->scale;
    finishing.zero_point = plan.input.quantization->zero_point;
  }
  if (choice.quantization) {
    finishing.result_scale = choice.quantization->scale;
    finishing.result_zero_point = choice.quantization->zero_point;
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> PlanAll(const TensorSpec& input, const Reduction& reduction) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, BeginPlan(input, reduction));
  ABSL_ASSIGN_OR_RETURN(const auto axes,
                        ReducedAxes(static_cast<int>(input.shape.size()), reduction));
  plan.skip_nan = reduction.skip_nan && (IsFloat(plan.dtype()) || IsComplex(plan.dtype()));
  const Shape shape = PlanLoops(axes, reduction.keep_dims, plan);
  for (const Op op : reduction.ops) ABSL_RETURN_IF_ERROR(PlanResult(op, reduction, shape, plan));
  if (plan.outputs > kMaxOutputs) {
    return absl::ResourceExhaustedError(absl::StrCat("a result of shape ", ShapeText(shape),
                                                     " can never fit in memory; reduce more axes"));
  }
  return plan;
}

}  // namespace

int64_t Plan::result_bytes() const {
  int64_t bytes = 0;
  for (const ResultPlan& result : results) bytes += result.spec.bytes();
  return bytes;
}

absl::StatusOr<std::bitset<kMaxRank>> ReducedAxes(int rank, const Reduction& reduction) {
  std::bitset<kMaxRank> axes;
  if (rank == 0) return axes;
  if (reduction.axes.empty() && !reduction.noop_with_empty_axes && reduction.windows.empty()) {
    for (int axis = 0; axis < rank; ++axis) axes.set(axis);
  }
  for (const int64_t axis : reduction.axes) {
    if (axis < -rank || axis >= rank) {
      return absl::InvalidArgumentError(absl::StrCat("axes has axis ", axis,
                                                     ", which is out of range for rank ", rank,
                                                     "; use ", -rank, " to ", rank - 1));
    }
    axes.set(axis < 0 ? axis + rank : axis);
  }
  return axes;
}

absl::StatusOr<Plan> BeginPlan(const TensorSpec& input, const Reduction& reduction) {
  ABSL_RETURN_IF_ERROR(CheckSpec(input));
  ABSL_RETURN_IF_ERROR(CheckOptions(input, reduction));
  Plan plan;
  plan.input = input;
  if (reduction.decoding) {
    ABSL_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Of(input, *reduction.decoding));
    plan.decoder = std::make_shared<const Decoder>(std::move(decoder));
  }
  return plan;
}

absl::Status CheckArgsHaveElements(const Plan& plan) {
  const auto arg = std::ranges::find_if(plan.results, IsArg, &ResultPlan::op);
  if (plan.reduced != 0 || arg == plan.results.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("ops has ", OpName(arg->op),
                   ", which has no answer over an empty axis, and axes selects one of shape ",
                   ShapeText(plan.input.shape)));
}

absl::StatusOr<Plan> MakePlan(const TensorSpec& input, const Reduction& reduction) {
  if (NeedsSweep(reduction)) return MakeSweepPlan(input, reduction, {});
  absl::StatusOr<Plan> plan = PlanAll(input, reduction);
  if (plan.ok()) {
    ABSL_RETURN_IF_ERROR(CheckArgsHaveElements(*plan));
  }
  return plan;
}

absl::StatusOr<Plan> MakePlanOfStates(const TensorSpec& input, const Reduction& reduction) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, PlanAll(input, reduction));
  plan.gives_states = true;
  plan.results.clear();
  for (int state = 0; const StateKind kind : plan.states) {
    plan.results.push_back(
        {.spec = {DType::kUint8, {plan.outputs, SizeOfState(kind, plan.dtype())}},
         .state = state++});
  }
  return plan;
}

absl::StatusOr<std::vector<Tensor>> AllocateResults(const Plan& plan) {
  std::vector<Tensor> results;
  results.reserve(plan.results.size());
  for (const ResultPlan& result : plan.results) {
    const int64_t bytes = result.spec.bytes();
    std::byte* const place = result.destination.get();
    ABSL_ASSIGN_OR_RETURN(
        Buffer data, place == nullptr ? Buffer::Allocate(bytes)
                                      : Buffer::Borrow({place, place + bytes}, result.destination));
    results.push_back({result.spec, std::move(data)});
  }
  return results;
}

absl::Status DoesNotFitError(const ResultPlan& result) {
  const DType dtype = result.spec.dtype;
  return absl::OutOfRangeError(absl::StrCat(
      "a result of ", OpName(result.op), " does not fit ", DTypeName(dtype), ", [", LowestOf(dtype),
      ", ", HighestOf(dtype), "]; set a wider result_dtype, such as float64"));
}

}  // namespace sumac
