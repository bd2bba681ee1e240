#include "core/cuda/element_format.h"

#include <algorithm>
#include <optional>

#include "core/tensor/small_floats.h"

namespace sumac::cuda {
namespace {

constexpr uint32_t kSignBit = 1U << 31;

// The least bits, sign aside, of a float that is not finite.
uint64_t FirstNonfinite(DType dtype) {
  switch (dtype) {
    case DType::kFloat8E4m3fn:
      return Float8E4m3fn::kOverflow;
    case DType::kFloat8E5m2:
      return Float8E5m2::kOverflow;
    case DType::kFloat16:
      return Float16::kOverflow;
    case DType::kBfloat16:
      return Bfloat16::kOverflow;
    case DType::kFloat32:
      return BitsAs<uint32_t>(INFINITY);
    default:
      return BitsAs<uint64_t>(static_cast<double>(INFINITY));
  }
}

// The bits of NaN, if the dtype has just one and no infinity. Its top bit is then no plain sign.
std::optional<uint64_t> OnlyNan(DType dtype) {
  if (dtype == DType::kFloat8E8m0fnu) return Float8E8m0fnu::kNan;
  if (dtype == DType::kFloat8E4m3fnuz || dtype == DType::kFloat8E5m2fnuz) {
    return Float8E4m3fnuz::kNan;
  }
  return std::nullopt;
}

}  // namespace

ElementFormat MakeElementFormat(StateKind kind, const Plan& plan) {
  const DType dtype = plan.input.dtype;
  const uint64_t ones = UINT64_MAX >> (64 - 8 * std::min<int64_t>(SizeOf(dtype), 8));
  const Quantization quantization = plan.input.quantization.value_or(Quantization());
  const QuantizedForm form = QuantizedFormOf(kind);
  const int64_t zero_point = form == QuantizedForm::kCode ? 0 : quantization.zero_point;
  const uint64_t zero = static_cast<uint64_t>(zero_point) & ones;

  ElementFormat format;
  format.kind = kind;
  format.dtype = dtype;
  format.skip_nan = plan.skip_nan;
  if (dtype == DType::kBool) format.cap = 1;
  if (IsSigned(dtype)) format.sign = ones / 2 + 1;
  format.offset = static_cast<double>(format.sign) + static_cast<double>(zero_point);
  if (form == QuantizedForm::kReal) format.scale = quantization.scale;
  const std::optional<uint64_t> only_nan = OnlyNan(dtype);
  if (IsFloat(dtype) && !only_nan) format.keep = ones / 2;
  switch (kind) {
    case StateKind::kAbsSum:
    case StateKind::kAbsMax:
      format.keep_sign = ~kSignBit;
      break;
    case StateKind::kMin:
    case StateKind::kArgmin:
      format.flip_sign = kSignBit;
      format.flip = format.sign ^ ones;
      break;
    case StateKind::kMax:
    case StateKind::kArgmax:
      format.flip = format.sign;
      break;
    case StateKind::kAny:
      format.keep_sign = ~kSignBit;
      format.flip = zero;
      break;
    case StateKind::kAll:
      // e8m0fnu has no zero.
      if (dtype == DType::kFloat8E8m0fnu) format.keep = 0;
      format.flip = format.keep == 0 ? 0 : zero ^ ones;
      format.threshold = ones;
      break;
    case StateKind::kNanCount:
    case StateKind::kNonfiniteCount:
      if (only_nan) {
        format.flip = *only_nan ^ ones;
        format.threshold = ones;
      } else {
        // e4m3fn has no infinity.
        const bool past_infinity = kind == StateKind::kNanCount && dtype != DType::kFloat8E4m3fn;
        format.threshold = FirstNonfinite(dtype) + (past_infinity ? 1 : 0);
      }
      break;
    default:
      break;
  }
  return format;
}

int64_t LongestRun(StateKind kind) {
  // An outlying pivot costs the variance a bit for each doubling of its run, and logsumexp adds
  // its terms without care.
  if (kind == StateKind::kMoments || kind == StateKind::kLogSumExp) return 1 << 10;
  // Sums of 16-bit integers fit 32 bits, and those of their squares a double's mantissa.
  return 1 << 15;
}

}  // namespace sumac::cuda
