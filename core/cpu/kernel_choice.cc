#include "core/cpu/kernel_choice.h"

#include <optional>

#include "core/ops/wide.h"

namespace sumac::cpu {
namespace {

FoldKernel FindFold(StateKind kind, DType dtype, bool skip_nan) {
  for (const FoldKernel& kernel :
       {FindSumKernel(kind, dtype), FindProductKernel(kind, dtype), FindExtremeKernel(kind, dtype),
        FindArgKernel(kind, dtype, skip_nan), FindCountKernel(kind, dtype),
        FindStatisticKernel(kind, dtype, skip_nan)}) {
    if (kernel) return kernel;
  }
  return {};
}

// What may stand in for a skipped NaN. The other states see NaNs themselves.
std::optional<double> NanFill(StateKind kind) {
  switch (kind) {
    case StateKind::kSum:
    case StateKind::kAbsSum:
    case StateKind::kSquares:
    case StateKind::kScaledSquares:
    case StateKind::kComplexSum:
    case StateKind::kAbsMax:
    case StateKind::kAny:
      return 0;
    case StateKind::kProduct:
    case StateKind::kComplexProduct:
      return 1;
    case StateKind::kMin:
      return kInfinity;
    case StateKind::kMax:
    case StateKind::kLogSumExp:
      return -kInfinity;
    default:
      return std::nullopt;
  }
}

// A mark is a NaN, so skipping NaNs leaves missing floats out too. This is for where NaNs must be
// told from marks.
void ChooseForMarks(StateKind kind, DType dtype, KernelChoice& kernels) {
  Rewrite& rewrite = kernels.rewrite;
  rewrite.element_size = SizeOf(dtype);
  if (!IsFloat(dtype)) {
    kernels.marked_fold = FindMarkedFold(kind, dtype);
    return;
  }
  kernels.fold = FindFold(kind, dtype, /*skip_nan=*/true);
  if (kind == StateKind::kNanCount || kind == StateKind::kAll) return;
  rewrite.replace_marks = FindReplaceMarksKernel(dtype);
  rewrite.fill = kind == StateKind::kNonfiniteCount ? 0 : NanFill(kind).value_or(kMissingNan);
  // The kernels of these two skip every NaN. An infinity makes a variance NaN just as well.
  if (kind == StateKind::kMoments) rewrite.nan_fill = kInfinity;
  if (kind == StateKind::kArgmin || kind == StateKind::kArgmax) {
    kernels.marked_fold = FindMarkedFold(kind, dtype);
  }
}

}  // namespace

KernelChoice ChooseKernels(const Plan& plan, StateKind kind) {
  DType dtype = plan.dtype();
  KernelChoice kernels = {.state = FindStateKernel(kind, dtype)};
  if (kind == StateKind::kZeroCount || plan.reduced == 0) return kernels;
  const bool only_nans = plan.decoder != nullptr && plan.decoder->only_nans;
  if (plan.decoder != nullptr && plan.decoder->mark && !only_nans &&
      (!plan.skip_nan || kind == StateKind::kNonfiniteCount)) {
    ChooseForMarks(kind, dtype, kernels);
    return kernels;
  }
  // Integers of which none can be missing.
  if (kind == StateKind::kNanCount && IsInteger(dtype)) return kernels;

  Rewrite& rewrite = kernels.rewrite;
  const bool skip_nan = plan.skip_nan || only_nans;
  // What is missing is not counted as non-finite, and so has a sum's stand-in.
  const StateKind filled = only_nans && kind == StateKind::kNonfiniteCount ? StateKind::kSum : kind;
  const std::optional<double> fill = skip_nan ? NanFill(filled) : std::nullopt;
  const auto& quantization = plan.input.quantization;
  const QuantizedForm form = quantization ? QuantizedFormOf(kind) : QuantizedForm::kCode;
  const bool narrow = SizeOf(dtype) < 4;
  if (form == QuantizedForm::kCode && !(fill && narrow)) {
    kernels.fold = FindFold(kind, dtype, skip_nan);
  }
  if (!kernels.fold) {
    // Float32 holds narrow elements exactly, but logsumexp computes in the type that it is given.
    const bool in_float32 = narrow && (IsFloat(dtype) || kind != StateKind::kLogSumExp);
    dtype = in_float32 ? DType::kFloat32 : DType::kFloat64;
    kernels.fold = FindFold(kind, dtype, skip_nan);
    rewrite.widen = FindWidenKernel(plan.dtype(), dtype);
    if (quantization && form != QuantizedForm::kCode) rewrite.zero_point = quantization->zero_point;
    if (quantization && form == QuantizedForm::kReal) rewrite.scale = quantization->scale;
  }
  if (fill) {
    rewrite.replace_nan = FindReplaceNanKernel(dtype);
    rewrite.fill = *fill;
  }
  rewrite.element_size = SizeOf(dtype);
  return kernels;
}

}  // namespace sumac::cpu
