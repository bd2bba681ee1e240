#include "core/tensor/number.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/tensor/small_floats.h"

namespace sumac {
namespace {

static_assert(std::endian::native == std::endian::little);

uint64_t LoadBits(DType dtype, const std::byte* from) {
  uint64_t bits = 0;
  std::memcpy(&bits, from, SizeOf(dtype));
  return bits;
}

double DecodeFloat(DType dtype, uint64_t bits) {
  const auto low = static_cast<uint32_t>(bits);
  switch (dtype) {
    case DType::kFloat8E4m3fn:
      return Float8E4m3fn::Decode(low);
    case DType::kFloat8E5m2:
      return Float8E5m2::Decode(low);
    case DType::kFloat8E4m3fnuz:
      return Float8E4m3fnuz::Decode(low);
    case DType::kFloat8E5m2fnuz:
      return Float8E5m2fnuz::Decode(low);
    case DType::kFloat8E8m0fnu:
      return Float8E8m0fnu::Decode(low);
    case DType::kFloat16:
      return Float16::Decode(low);
    case DType::kBfloat16:
      return Bfloat16::Decode(low);
    case DType::kFloat32:
      return std::bit_cast<float>(low);
    default:
      return std::bit_cast<double>(bits);
  }
}

uint64_t EncodeFloat(DType dtype, double value) {
  switch (dtype) {
    case DType::kFloat8E4m3fn:
      return Float8E4m3fn::Encode(value);
    case DType::kFloat8E5m2:
      return Float8E5m2::Encode(value);
    case DType::kFloat8E4m3fnuz:
      return Float8E4m3fnuz::Encode(value);
    case DType::kFloat8E5m2fnuz:
      return Float8E5m2fnuz::Encode(value);
    case DType::kFloat8E8m0fnu:
      return Float8E8m0fnu::Encode(value);
    case DType::kFloat16:
      return Float16::Encode(value);
    case DType::kBfloat16:
      return Bfloat16::Encode(value);
    case DType::kFloat32:
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    default:
      return std::bit_cast<uint64_t>(value);
  }
}

// A double from which a narrower float rounds as it would from `value` itself: the bits that do
// not fit are cut off, and leave their trace in the last one that does.
template <class Integer>
double RoundToOdd(Integer value) {
  const bool negative = std::cmp_less(value, 0);
  const auto bits = static_cast<uint64_t>(value);
  const uint64_t magnitude = negative ? -bits : bits;
  const int cut = std::max(0, static_cast<int>(std::bit_width(magnitude)) - 53);
  const uint64_t kept = magnitude >> cut;
  const uint64_t sticky = (kept << cut) != magnitude ? 1 : 0;
  const double result = std::ldexp(static_cast<double>(kept | sticky), cut);
  return negative ? -result : result;
}

absl::Status OutsideError(Number number, DType dtype) {
  const std::string range =
      IsFloat(dtype) ? "" : absl::StrCat(", [", LowestOf(dtype), ", ", HighestOf(dtype), "]");
  return absl::InvalidArgumentError(absl::StrCat(NumberText(number), ", outside the range of ",
                                                 DTypeName(dtype), range, "; use a wider dtype"));
}

template <class T>
absl::Status Store(T value, DType dtype, std::byte* to) {
  uint64_t bits = 0;
  if (IsFloat(dtype)) {
    auto wide = static_cast<double>(value);
    if constexpr (std::is_integral_v<T>) {
      if (dtype != DType::kFloat64) wide = RoundToOdd(value);
    }
    bits = EncodeFloat(dtype, wide);
    if (std::fpclassify(wide) != FP_NAN) {
      const double stored = DecodeFloat(dtype, bits);
      if (!std::isfinite(stored) && stored != wide) return OutsideError(value, dtype);
    }
  } else if constexpr (std::is_integral_v<T>) {
    if (std::cmp_less(value, LowestOf(dtype)) || std::cmp_greater(value, HighestOf(dtype))) {
      return OutsideError(value, dtype);
    }
    bits = static_cast<uint64_t>(value);
  } else {
    if (!std::isfinite(value) || value != std::trunc(value)) {
      return absl::InvalidArgumentError(absl::StrCat(NumberText(value), ", but ", DTypeName(dtype),
                                                     " holds no fraction, NaN or infinity; ",
                                                     "use a float dtype"));
    }
    if (value < -0x1p63 || value >= 0x1p64) return OutsideError(value, dtype);
    return value < 0 ? Store(static_cast<int64_t>(value), dtype, to)
                     : Store(static_cast<uint64_t>(value), dtype, to);
  }
  std::memcpy(to, &bits, SizeOf(dtype));
  return absl::OkStatus();
}

}  // namespace

Number LoadNumber(DType dtype, const std::byte* from) {
  dtype = PartDType(dtype);
  const uint64_t bits = LoadBits(dtype, from);
  if (IsFloat(dtype)) return DecodeFloat(dtype, bits);
  if (IsUnsigned(dtype)) return bits;
  if (dtype == DType::kBool) return int64_t{bits != 0 ? 1 : 0};
  const int64_t unused = 64 - 8 * SizeOf(dtype);
  return static_cast<int64_t>(bits << unused) >> unused;
}

absl::Status StoreNumber(Number number, DType dtype, std::byte* to) {
  return std::visit([&](auto value) { return Store(value, PartDType(dtype), to); }, number);
}

std::string NumberText(Number number) {
  std::array<char, 32> text{};
  char* end = std::visit(
      [&](auto value) { return std::to_chars(text.data(), text.data() + text.size(), value).ptr; },
      number);
  return {text.data(), end};
}

}  // namespace sumac
