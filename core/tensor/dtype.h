// The types that a tensor's elements can have.

#ifndef SUMAC_CORE_TENSOR_DTYPE_H_
#define SUMAC_CORE_TENSOR_DTYPE_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/tensor/host_device.h"

namespace sumac {

// The predicates below rely on this order.
enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat8E4m3fn,
  kFloat8E5m2,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat8E4m3fnuz,
  kFloat8E5m2fnuz,
  kFloat8E8m0fnu,
};

// Those that every server and client knows. This list never grows.
inline constexpr auto kAllDTypes = [] {
  std::array<DType, static_cast<size_t>(DType::kComplex128) + 1> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

// Those, and the ones that an older server or client lacks.
inline constexpr auto kKnownDTypes = [] {
  std::array<DType, static_cast<size_t>(DType::kFloat8E8m0fnu) + 1> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

SUMAC_HD constexpr bool IsSigned(DType t) { return t >= DType::kInt8 && t <= DType::kInt64; }
SUMAC_HD constexpr bool IsUnsigned(DType t) { return t >= DType::kUint8 && t <= DType::kUint64; }
// Bool is not an integer, and complex types are not floats.
SUMAC_HD constexpr bool IsInteger(DType t) { return IsSigned(t) || IsUnsigned(t); }
SUMAC_HD constexpr bool IsFloat(DType t) {
  return (t >= DType::kFloat8E4m3fn && t <= DType::kFloat64) || t >= DType::kFloat8E4m3fnuz;
}
SUMAC_HD constexpr bool IsComplex(DType t) {
  return t == DType::kComplex64 || t == DType::kComplex128;
}

// Bytes in one element.
SUMAC_HD constexpr int64_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kInt16:
    case DType::kUint16:
    case DType::kFloat16:
    case DType::kBfloat16:
      return 2;
    case DType::kInt32:
    case DType::kUint32:
    case DType::kFloat32:
      return 4;
    case DType::kInt64:
    case DType::kUint64:
    case DType::kFloat64:
    case DType::kComplex64:
      return 8;
    case DType::kComplex128:
      return 16;
    default:
      return 1;
  }
}

// The least and the greatest value of an integer dtype or of bool.
SUMAC_HD constexpr int64_t LowestOf(DType dtype) {
  return IsSigned(dtype) ? INT64_MIN >> (64 - 8 * SizeOf(dtype)) : 0;
}
SUMAC_HD constexpr uint64_t HighestOf(DType dtype) {
  if (dtype == DType::kBool) return 1;
  return UINT64_MAX >> (64 - 8 * SizeOf(dtype) + (IsSigned(dtype) ? 1 : 0));
}

// NumPy's name, such as "float32".
std::string_view DTypeName(DType dtype);

// The inverse of DTypeName. Fails with InvalidArgument, listing the names.
absl::StatusOr<DType> ParseDType(std::string_view name);

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_DTYPE_H_
