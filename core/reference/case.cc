#include "core/reference/case.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/tensor/number.h"

namespace sumac::reference {

Number Get(DType dtype, const std::byte* data, int64_t i) {
  const DType part = PartDType(dtype);
  return std::visit([](auto x) { return static_cast<Number>(x); },
                    LoadNumber(part, data + i * SizeOf(part)));
}

void Set(DType dtype, std::byte* data, int64_t i, Number value) {
  const DType part = PartDType(dtype);
  std::byte* const to = data + i * SizeOf(part);
  if (!IsFloat(part)) {
    const auto bits = static_cast<uint64_t>(static_cast<__int128>(value));
    std::memcpy(to, &bits, SizeOf(part));
  } else if (!StoreNumber(static_cast<double>(value), part, to).ok()) {
    // Outside the dtype. Every one holds this, though one has no sign.
    const bool negative = value < 0 && part != DType::kFloat8E8m0fnu;
    StoreNumber(negative ? -128.0 : 128.0, part, to).IgnoreError();
  }
}

Case Case::Of(TensorSpec spec, const std::vector<Number>& values, Reduction reduction) {
  Case made = {std::move(spec), {}, std::move(reduction)};
  made.data.resize(made.spec.bytes());
  const int64_t once = std::min(std::ssize(values), NumberCount(made.spec));
  for (int64_t i = 0; i < once; ++i) Set(made.spec.dtype, made.data.data(), i, values[i]);
  for (size_t filled = once * SizeOf(PartDType(made.spec.dtype)); filled < made.data.size();
       filled *= 2) {
    std::memcpy(&made.data[filled], made.data.data(), std::min(filled, made.data.size() - filled));
  }
  return made;
}

std::string Case::Describe() const {
  std::string text = absl::StrCat(DTypeName(spec.dtype), ShapeText(spec.shape), " axes ",
                                  ShapeText(reduction.axes));
  for (const Op op : reduction.ops) absl::StrAppend(&text, " ", OpName(op));
  if (reduction.noop_with_empty_axes) text += " noop_with_empty_axes";
  if (reduction.keep_dims) text += " keep_dims";
  if (reduction.skip_nan) text += " skip_nan";
  if (reduction.ddof != 0) absl::StrAppend(&text, " ddof ", reduction.ddof);
  if (reduction.result_dtype) absl::StrAppend(&text, " as ", DTypeName(*reduction.result_dtype));
  for (const auto& quantization : {spec.quantization, reduction.result_quantization}) {
    if (!quantization) continue;
    absl::StrAppend(&text, " quantized ", quantization->scale, "/", quantization->zero_point);
  }
  for (const Role role : kRoles) {
    if (const auto& operand = operands[role]) {
      absl::StrAppend(&text, " ", kRoleNames[role], " ", DTypeName(operand->spec.dtype),
                      ShapeText(operand->spec.shape));
    }
  }
  for (const auto [axis, size] : reduction.windows)
    absl::StrAppend(&text, " window ", axis, "=", size);
  if (reduction.absolute) text += " absolute";
  if (reduction.min_count != 0) absl::StrAppend(&text, " min_count ", reduction.min_count);
  if (reduction.group_count) absl::StrAppend(&text, " group_count ", *reduction.group_count);
  if (reduction.relative_error)
    absl::StrAppend(&text, " relative_error ", *reduction.relative_error);
  return text;
}

}  // namespace sumac::reference
