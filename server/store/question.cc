#include "server/store/question.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/plan/sweep_checks.h"
#include "core/states/running_total.h"
#include "proto/convert.h"
#include "proto/datasets.h"

namespace sumac::server {
namespace {

template <class T>
OperandQuery Scalar(DType dtype, T value) {
  absl::Cord bytes(std::string_view(reinterpret_cast<const char*>(&value), sizeof value));
  return {{.spec = {dtype}, .source = std::make_shared<CordSource>(std::move(bytes))}};
}

}  // namespace

absl::Status Question::AddOperand(Role role, const v1::Operand& operand) {
  if (!operand.has_tensor() || operand.tensor().has_shared()) {
    return absl::InvalidArgumentError("an accumulator keeps its operands, so send the elements");
  }
  ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, SpecFromProto(operand.tensor()));
  if (role == kWeights && (operand.has_decoding() || spec.quantization)) {
    return absl::InvalidArgumentError("an accumulator takes plain numbers, and no codes");
  }
  ABSL_ASSIGN_OR_RETURN(const absl::Cord elements, ElementsFromProto(operand.tensor(), spec));
  // A copy, since the Cord would keep gRPC's buffers.
  ABSL_ASSIGN_OR_RETURN(Buffer own, Buffer::Allocate(spec.bytes()));
  CopyCordTo(elements, own.data());
  const absl::Cord kept = ToCord(std::move(own));
  v1::Tensor& tensor = *sumac::AddOperand(request_, role).mutable_tensor();
  tensor.Clear();
  SpecToProto(spec, tensor);
  tensor.set_data(kept);
  query_.operands[role] = {{.spec = spec, .source = std::make_shared<CordSource>(kept)},
                           SlicesFromProto(operand.slices()),
                           DecodingIn(operand),
                           {operand.shape().begin(), operand.shape().end()}};
  return absl::OkStatus();
}

absl::StatusOr<Question> Question::Of(const v1::ReduceRequest& request) {
  if (request.input_case() != v1::ReduceRequest::INPUT_NOT_SET || !request.slices().empty() ||
      !request.dropped_axes().empty() || request.has_partial() || request.has_output() ||
      request.return_values()) {
    return absl::InvalidArgumentError(
        "reduction takes no input, slices, dropped_axes, partial, output or return_values");
  }
  Question question;
  question.request_ = request;
  Reduction& reduction = question.query_.reduction;
  ABSL_ASSIGN_OR_RETURN(reduction, ReductionFromProto(request));
  ABSL_ASSIGN_OR_RETURN(question.device_, DeviceFromProto(request.device()));
  if (const auto arg = std::ranges::find_if(reduction.ops, IsArg); arg != reduction.ops.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "ops has ", OpName(*arg), ", but contributions have no order, and so no index"));
  }
  Operands<OperandSpec> scalars;
  for (const Role role : kRoles) {
    const v1::Operand* const operand = OperandIn(request, role);
    if (operand == nullptr) continue;
    ABSL_RETURN_IF_ERROR(question.AddOperand(role, *operand)).SetPrepend()
        << kRoleNames[role] << ": ";
    OperandSpec& scalar = scalars[role].emplace();
    scalar.spec.dtype = question.query_.operands[role]->block.spec.dtype;
    scalar.decoded = operand->has_decoding();
  }
  // Those of its faults that depend on no tensor.
  ABSL_RETURN_IF_ERROR(BeginPlan({DType::kFloat64}, {.ops = reduction.ops}).status());
  ABSL_RETURN_IF_ERROR(CheckSweep({DType::kFloat64}, reduction, scalars, /*for_state=*/true));
  question.bytes_ = static_cast<int64_t>(question.request_.ByteSizeLong());
  return question;
}

absl::Status Question::CheckWeight(double weight) const {
  const bool only_sums = std::ranges::all_of(reduction().ops, [](Op op) { return op == Op::kSum; });
  if (std::isfinite(weight) && (weight >= 0 || only_sums)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "weight is ", weight, "; it must be finite, and not negative unless every op is sum"));
}

bool Question::SumsElementsOf(const TensorSpec& spec, bool decoded) const {
  return !decoded && device_ != Device::kCuda && !HasAny(query_.operands) &&
         RunningTotal::TakesElements(spec, reduction());
}

bool Question::CanWeigh(const Block& input) const {
  const auto dtypes = [&](std::optional<double> weight) {
    std::vector<DType> all;
    const absl::StatusOr<ResolvedQuery> resolved = Resolve(input, For(input, weight));
    if (!resolved.ok() || !resolved->completion.states) return all;
    for (const ResultPlan& result : resolved->completion.states->format()->plan().results)
      all.push_back(result.spec.dtype);
    return all;
  };
  return dtypes(1) == dtypes(std::nullopt);
}

Query Question::For(const Block& input, std::optional<double> weight) const {
  Query query = query_;
  PartialOptions& partial = query.partial.emplace();
  if (!reduction().windows.empty()) {
    partial.place = {Shape(input.spec.shape.size(), 0), input.spec.shape};
  }
  std::optional<OperandQuery>& weights = query.operands[kWeights];
  if (weight && (!weights || *weight == 0)) {
    weights = Scalar(DType::kFloat64, *weight);
  } else if (weight && weights && *weight != 1) {
    weights->decoding = Decoding{.scale = *weight};
  }
  // The states of a sweep are alike whether their input was decoded or not.
  if (!HasAny(query.operands)) query.operands[kWhere] = Scalar(DType::kBool, true);
  return query;
}

}  // namespace sumac::server
