#include "core/plan/decoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac {
namespace {

// Holds every Number exactly.
long double Exactly(Number number) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  return std::visit([](auto value) { return static_cast<long double>(value); }, number);
}

// The code that `number` is, or that it rounds to if the codes are floats.
std::optional<Number> AsCode(Number number, DType dtype) {
  std::array<std::byte, 8> code{};
  if (!StoreNumber(number, dtype, code.data()).ok()) return std::nullopt;
  return LoadNumber(dtype, code.data());
}

Number IntegerCode(long double whole, DType dtype) {
  return IsSigned(dtype) ? Number(static_cast<int64_t>(whole)) : static_cast<uint64_t>(whole);
}

absl::Status Check(const TensorSpec& input, const Decoding& decoding) {
  const auto refuse = [](const auto&... why) {
    return absl::InvalidArgumentError(absl::StrCat("decoding", why...));
  };
  if (input.quantization) return refuse(" and quantization are both set; set one");
  if (IsComplex(input.dtype)) {
    return refuse(" is for real dtypes, and the input is ", DTypeName(input.dtype));
  }
  if (decoding.missing.size() > kMaxMissingValues) {
    return refuse(".missing has ", decoding.missing.size(), " values; the most is ",
                  kMaxMissingValues);
  }
  if (!std::isfinite(decoding.scale.value_or(1)) || !std::isfinite(decoding.offset.value_or(0))) {
    return refuse(" has the scale ", decoding.scale.value_or(1), " and the offset ",
                  decoding.offset.value_or(0), "; both must be finite");
  }
  if (decoding.is_unsigned.value_or(false) && IsFloat(input.dtype)) {
    return refuse(".unsigned is for integers, and the input is ", DTypeName(input.dtype));
  }
  const Number least = decoding.valid_min.value_or(-HUGE_VAL);
  const Number most = decoding.valid_max.value_or(HUGE_VAL);
  if (Exactly(least) <= Exactly(most)) return absl::OkStatus();
  return refuse(" has valid_min ", NumberText(least), " and valid_max ", NumberText(most),
                ", between which no number lies");
}

DType CodeDType(DType dtype, std::optional<bool> is_unsigned) {
  if (dtype == DType::kBool) return DType::kUint8;
  if (!IsInteger(dtype) || is_unsigned.value_or(IsUnsigned(dtype)) == IsUnsigned(dtype)) {
    return dtype;
  }
  constexpr int kToUnsigned = static_cast<int>(DType::kUint8) - static_cast<int>(DType::kInt8);
  return static_cast<DType>(static_cast<int>(dtype) + (*is_unsigned ? kToUnsigned : -kToUnsigned));
}

void SetFloatRange(const Decoding& decoding, Decoder& decoder) {
  const auto bound = [&](Number number) {
    return AsCode(number, decoder.code_dtype).value_or(static_cast<double>(Exactly(number)));
  };
  if (decoding.valid_min) decoder.least = bound(*decoding.valid_min);
  if (decoding.valid_max) decoder.most = bound(*decoding.valid_max);
}

// Keeps only the bounds that some code lies beyond.
void SetIntegerRange(const Decoding& decoding, Decoder& decoder) {
  const DType dtype = decoder.code_dtype;
  const auto lowest = static_cast<long double>(LowestOf(dtype));
  const auto highest = static_cast<long double>(HighestOf(dtype));
  long double least = std::max(std::ceil(Exactly(decoding.valid_min.value_or(-HUGE_VAL))), lowest);
  long double most = std::min(std::floor(Exactly(decoding.valid_max.value_or(HUGE_VAL))), highest);
  if (least > most) {
    least = highest;
    most = lowest;
  }
  if (least > lowest) decoder.least = IntegerCode(least, dtype);
  if (most < highest) decoder.most = IntegerCode(most, dtype);
}

std::optional<uint64_t> MarkOf(const Decoder& decoder) {
  if (decoder.dtype == DType::kFloat32) return kMissingBits32;
  if (decoder.dtype == DType::kFloat64) return kMissingBits64;
  if (!decoder.missing.empty()) {
    return std::visit([](auto code) { return static_cast<uint64_t>(code); }, decoder.missing[0]);
  }
  if (decoder.least) return static_cast<uint64_t>(LowestOf(decoder.dtype));
  if (decoder.most) return HighestOf(decoder.dtype);
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Decoder> Decoder::Of(const TensorSpec& input, const Decoding& decoding) {
  ABSL_RETURN_IF_ERROR(Check(input, decoding));
  const DType codes = CodeDType(input.dtype, decoding.is_unsigned);
  Decoder decoder = {.code_dtype = codes,
                     .scaled = decoding.scale || decoding.offset,
                     .scale = decoding.scale.value_or(1),
                     .offset = decoding.offset.value_or(0)};
  const bool narrow = SizeOf(codes) <= 2 || codes == DType::kFloat32;
  const bool exact = IsInteger(codes) && SizeOf(codes) == 8 && !decoder.scaled;
  decoder.dtype = exact ? codes : narrow ? DType::kFloat32 : DType::kFloat64;

  for (const Number number : decoding.missing) {
    if (const double* real = std::get_if<double>(&number); real != nullptr && std::isnan(*real)) {
      const bool mark = std::bit_cast<uint64_t>(*real) == kMissingBits64;
      (mark ? decoder.mark_is_missing : decoder.nan_is_missing) = IsFloat(codes);
    } else if (const std::optional<Number> code = AsCode(number, codes)) {
      if (std::ranges::count(decoder.missing, *code) == 0) decoder.missing.push_back(*code);
    }
  }
  IsFloat(codes) ? SetFloatRange(decoding, decoder) : SetIntegerRange(decoding, decoder);
  decoder.mark = MarkOf(decoder);
  const bool plain = codes == decoder.dtype && !decoder.scaled && !decoder.least && !decoder.most &&
                     decoder.missing.size() <= (exact ? 1 : 0);
  decoder.only_nans = plain && decoder.nan_is_missing;
  decoder.changes_nothing =
      plain && (exact || (decoder.mark_is_missing && !decoder.nan_is_missing));
  return decoder;
}

Decoding Decoder::OfValues() const {
  if (IsFloat(dtype)) return {.missing = {kMissingNan}};
  if (!mark) return {};
  return {.missing = {IsSigned(dtype) ? Number(static_cast<int64_t>(*mark)) : *mark}};
}

}  // namespace sumac
