#include "core/formats/numpy_dtypes.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace sumac {
namespace {

// Beside each dtype's own name and code. Some are NumPy 1's alone.
constexpr auto kAliases = std::to_array<std::pair<DType, std::string_view>>({
    {DType::kBool, "? bool_ bool8"},
    {DType::kInt8, "b byte"},
    {DType::kInt16, "h short"},
    {DType::kInt32, "i intc"},
    {DType::kInt64, "l q n p int int_ int0 intp long longlong"},
    {DType::kUint8, "B ubyte"},
    {DType::kUint16, "H ushort"},
    {DType::kUint32, "I uintc"},
    {DType::kUint64, "L Q N P uint uint0 uintp ulong ulonglong"},
    {DType::kFloat16, "e half"},
    {DType::kFloat32, "f single"},
    {DType::kFloat64, "d double float float_"},
    {DType::kComplex64, "F csingle singlecomplex"},
    {DType::kComplex128, "D cdouble cfloat complex complex_"},
});

}  // namespace

std::string NumpyTypeCode(DType dtype) {
  if (dtype == DType::kBfloat16 || (IsFloat(dtype) && SizeOf(dtype) == 1)) return "";
  // NumPy's letter for each kind is the first of its name.
  return absl::StrCat(DTypeName(dtype).substr(0, 1), SizeOf(dtype));
}

std::optional<DType> ParseNumpyDType(std::string_view name) {
  if (name.empty()) return std::nullopt;
  for (const DType dtype : kKnownDTypes) {
    if (name == DTypeName(dtype) || name == NumpyTypeCode(dtype)) return dtype;
  }
  for (const auto& [dtype, aliases] : kAliases) {
    for (const std::string_view alias : absl::StrSplit(aliases, ' ')) {
      if (name == alias) return dtype;
    }
  }
  return std::nullopt;
}

}  // namespace sumac
