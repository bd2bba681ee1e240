#include "core/tensor/dtype.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sumac {
namespace {

constexpr std::array<std::string_view, kKnownDTypes.size()> kNames = {
    "bool",        "int8",       "int16",           "int32",           "int64",
    "uint8",       "uint16",     "uint32",          "uint64",          "float8_e4m3fn",
    "float8_e5m2", "float16",    "bfloat16",        "float32",         "float64",
    "complex64",   "complex128", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"};

}  // namespace

std::string_view DTypeName(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

absl::StatusOr<DType> ParseDType(std::string_view name) {
  for (const DType dtype : kKnownDTypes) {
    if (DTypeName(dtype) == name) return dtype;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown dtype \"", name, "\"; use one of ", absl::StrJoin(kNames, ", ")));
}

}  // namespace sumac
