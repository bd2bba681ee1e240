#include "core/plan/op_rules.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"

namespace sumac {
namespace {

DType DefaultDType(Gives gives, const TensorSpec& input) {
  const DType dtype = input.dtype;
  if (gives == Gives::kTruth) return DType::kBool;
  if (gives == Gives::kIndex || gives == Gives::kCount) return DType::kInt64;
  if (input.quantization) return DType::kFloat32;
  if (IsFloat(dtype) || IsComplex(dtype)) {
    const bool cannot_grow = gives == Gives::kElement || gives == Gives::kMagnitude;
    return SizeOf(dtype) >= (cannot_grow ? 2 : 4) ? dtype : DType::kFloat32;
  }
  if (gives == Gives::kElement) return dtype;
  if (gives == Gives::kTotal) return IsUnsigned(dtype) ? DType::kUint64 : DType::kInt64;
  return DType::kFloat64;
}

absl::Status CheckResultDType(DType dtype, Op op, Gives gives, const TensorSpec& input) {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat("result_dtype is ", DTypeName(dtype), ", but ", why...));
  };
  if (dtype == DefaultDType(gives, input)) return absl::OkStatus();
  if (IsComplex(input.dtype) && !IsComplex(dtype)) {
    return refuse("complex input gives complex results only; use complex64 or complex128");
  }
  if (dtype == DType::kBool)
    return refuse(OpName(op), " gives a number; for a bool use any or all");
  if (!IsInteger(dtype)) return absl::OkStatus();
  if (IsFloat(input.dtype) || input.quantization) {
    return refuse("an integer result needs plain integer or bool input, not ",
                  input.quantization ? "quantized " : "", DTypeName(input.dtype));
  }
  if (gives == Gives::kReal || gives == Gives::kMagnitude) {
    return refuse(OpName(op), " has no integer result; only sum, prod, mean, min and max have");
  }
  return absl::OkStatus();
}

StateKind StateFor(StateKind state, Ending ending, const TensorSpec& input, DType result) {
  if (IsComplex(input.dtype)) {
    return state == StateKind::kSum ? StateKind::kComplexSum : StateKind::kComplexProduct;
  }
  if (IsFloat(input.dtype)) {
    const bool norm = state == StateKind::kSquares && ending.root;
    return norm && input.dtype == DType::kFloat64 ? StateKind::kScaledSquares : state;
  }
  if (input.dtype == DType::kBool) {
    if (state == StateKind::kMin || state == StateKind::kProduct) return StateKind::kAll;
    if (state == StateKind::kMax) return StateKind::kAny;
  }
  switch (state) {
    case StateKind::kSum:
      return StateKind::kIntegerSum;
    case StateKind::kProduct:
      return IsInteger(result) && !input.quantization ? StateKind::kIntegerProduct : state;
    case StateKind::kNanCount:
    case StateKind::kNonfiniteCount:
      return StateKind::kZeroCount;
    default:
      return state;
  }
}

}  // namespace

absl::StatusOr<OpChoice> ChooseForOp(Op op, const TensorSpec& input, const Reduction& reduction) {
  const auto [name, gives, state, ending, needs_sweep] = Describe(op);
  if (IsComplex(input.dtype) && gives != Gives::kTotal && gives != Gives::kMean &&
      op != Op::kSumWeights) {
    return absl::InvalidArgumentError(absl::StrCat("ops has ", name, ", which the dtype ",
                                                   DTypeName(input.dtype),
                                                   " lacks; it has sum, mean and prod"));
  }
  OpChoice choice;
  choice.dtype = DefaultDType(gives, input);
  if (gives != Gives::kTruth && gives != Gives::kIndex && gives != Gives::kCount) {
    if (reduction.result_quantization) {
      choice.dtype = input.dtype;
      choice.quantization = reduction.result_quantization;
    } else if (reduction.result_dtype) {
      ABSL_RETURN_IF_ERROR(CheckResultDType(*reduction.result_dtype, op, gives, input));
      choice.dtype = *reduction.result_dtype;
    }
  }
  // Even integers can be missing.
  const bool counts_missing = reduction.decoding && state == StateKind::kNanCount;
  choice.state = counts_missing ? state : StateFor(state, ending, input, choice.dtype);
  choice.needs_count = ending.divide || gives == Gives::kElement || gives == Gives::kMagnitude;
  return choice;
}

}  // namespace sumac
