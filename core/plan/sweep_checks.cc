#include "core/plan/sweep_checks.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/tensor/number.h"

namespace sumac {
namespace {

template <class... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool Asks(const Reduction& reduction, Op op) { return std::ranges::count(reduction.ops, op) != 0; }

absl::Status CheckOperand(Role role, const OperandSpec& operand, const TensorSpec& input) {
  const auto& [dtype, shape, quantization] = operand.spec;
  const std::string_view name = kRoleNames[role];
  const auto broadcasts = [](int64_t own, int64_t size) { return own == 1 || own == size; };
  if (shape.size() > input.shape.size() ||
      !std::equal(shape.rbegin(), shape.rend(), input.shape.rbegin(), broadcasts)) {
    return Refuse(name, " has the shape ", ShapeText(shape), ", which does not broadcast to ",
                  ShapeText(input.shape),
                  "; axes are matched from the last, so add some of size 1");
  }
  if (IsComplex(dtype) || (role == kMinus && IsComplex(input.dtype))) {
    return Refuse(name, " is for real dtypes, not for complex ones");
  }
  if (role == kWeights || role == kMinus || operand.decoded) return absl::OkStatus();
  if (!IsFloat(dtype) && !quantization) return absl::OkStatus();
  return Refuse(name, " is ", quantization ? "quantized " : "", DTypeName(dtype), "; give ",
                role == kWhere ? "bools" : "integer labels");
}

absl::Status CheckWeights(const Reduction& reduction) {
  for (const Op op : {Op::kProd, Op::kLogsumexp, Op::kQuantile}) {
    if (Asks(reduction, op)) {
      return Refuse("ops has ", OpName(op),
                    ", which takes no weights; to leave elements out, use where");
    }
  }
  if (reduction.ddof != 0 && (Asks(reduction, Op::kVariance) || Asks(reduction, Op::kStd))) {
    return Refuse("ddof is ", reduction.ddof, ", but a weighted variance has none; leave it out");
  }
  return absl::OkStatus();
}

absl::Status CheckGroups(const Reduction& reduction, bool grouped) {
  const std::optional<int64_t> count = reduction.group_count;
  if (!grouped) return count ? Refuse("group_count is set, but groups is not") : absl::OkStatus();
  if (!count) return Refuse("a state with groups needs group_count, so that all parts agree");
  if (*count >= 0 && *count <= kMaxGroups) return absl::OkStatus();
  return Refuse("group_count is ", *count, "; use 0 to ", kMaxGroups);
}

absl::Status CheckQuantiles(const Reduction& reduction, bool for_state) {
  const auto& [q, error] = std::tie(reduction.q, reduction.relative_error);
  if (!Asks(reduction, Op::kQuantile)) {
    if (q.empty() && !error && reduction.method == QuantileMethod::kLinear) return absl::OkStatus();
    return Refuse("q, method and relative_error are for quantile, which ops does not have");
  }
  if (q.empty() || q.size() > kMaxQuantiles) {
    return Refuse("q has ", q.size(), " entries; quantile takes 1 to ", kMaxQuantiles);
  }
  for (const double share : q) {
    if (std::isnan(share) || share < 0 || share > 1) {
      return Refuse("q has ", share, "; use 0 to 1, such as 0.95 for the 95th percentile");
    }
  }
  if (error && (std::isnan(*error) || *error < 0.0001 || *error > 0.1)) {
    return Refuse("relative_error is ", *error,
                  "; use 0.0001 to 0.1, or none for an exact quantile");
  }
  if (error && reduction.method > QuantileMethod::kLower) {
    return Refuse("relative_error is measured from the method lower; leave method out");
  }
  if (for_state && !error) return Refuse("an exact quantile has no state; set relative_error");
  return absl::OkStatus();
}

absl::Status CheckBins(const Reduction& reduction) {
  const std::vector<double>& edges = reduction.bins;
  if (!Asks(reduction, Op::kHistogram)) {
    return edges.empty() ? absl::OkStatus()
                         : Refuse("bins is for histogram, which ops does not have");
  }
  if (edges.size() < 2 || edges.size() > kMaxBins + 1) {
    return Refuse("bins has ", edges.size(), " edges; a histogram takes 2 to ", kMaxBins + 1);
  }
  for (size_t i = 0; i < edges.size(); ++i) {
    if (std::isnan(edges[i]) || (i > 0 && edges[i] < edges[i - 1])) {
      return Refuse("bins has ", edges[i], " as edge ", i,
                    "; edges are numbers that do not decrease");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSweep(const TensorSpec& input, const Reduction& reduction,
                        const Operands<OperandSpec>& operands, bool for_state) {
  for (const Role role : kRoles) {
    if (const auto& operand = operands[role]) {
      ABSL_RETURN_IF_ERROR(CheckOperand(role, *operand, input));
    }
  }
  if (operands[kWeights]) {
    ABSL_RETURN_IF_ERROR(CheckWeights(reduction));
  }
  if (reduction.min_count < 0)
    return Refuse("min_count is ", reduction.min_count, "; use 0 or more");
  const auto arg = std::ranges::find_if(reduction.ops, IsArg);
  if (!reduction.windows.empty() && arg != reduction.ops.end()) {
    return Refuse("ops has ", OpName(*arg), ", which takes no windows");
  }
  ABSL_RETURN_IF_ERROR(CheckGroups(reduction, operands[kGroups].has_value()));
  ABSL_RETURN_IF_ERROR(CheckQuantiles(reduction, for_state));
  return CheckBins(reduction);
}

absl::Status BadWeightError(double weight) {
  return absl::InvalidArgumentError(absl::StrCat(
      "weights has ", weight,
      std::isfinite(weight) ? "; only sum takes negative weights"
                            : "; weights must be finite, and 0 leaves an element out"));
}

absl::Status BadLabelError(double label, int64_t groups) {
  return absl::InvalidArgumentError(
      absl::StrCat("groups has the label ", NumberText(label),
                   "; labels are integers below group_count, which is ", groups));
}

}  // namespace sumac
