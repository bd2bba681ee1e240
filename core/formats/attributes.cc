#include "core/formats/attributes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/match.h"
#include "core/plan/decoder.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

bool IsNanNumber(Number number) {
  const double* real = std::get_if<double>(&number);
  return real != nullptr && std::isnan(*real);
}

// Anything but one number gives NaN, which no decoding takes.
double Factor(const Attribute& attribute) {
  if (attribute.numbers.size() != 1) return NAN;
  return std::visit([](auto value) { return static_cast<double>(value); }, attribute.numbers[0]);
}

// A missing value is written in the stored dtype, as -1 is for the unsigned 255.
Number WithOtherSign(Number number, DType stored) {
  std::array<std::byte, 8> code{};
  if (!StoreNumber(number, stored, code.data()).ok()) return number;
  const DType other = Decoder::Of({stored}, {.is_unsigned = IsSigned(stored)})->code_dtype;
  return LoadNumber(other, code.data());
}

}  // namespace

int64_t MemoryOf(const Description& description) {
  constexpr auto kStringBytes = static_cast<int64_t>(sizeof(std::string));
  int64_t bytes = 0;
  for (const std::string& name : description.dimensions) bytes += kStringBytes + std::ssize(name);
  for (const auto& [name, texts, numbers, is_list, json] : description.attributes) {
    bytes += static_cast<int64_t>(sizeof(Attribute) + name.size() + json.size() +
                                  numbers.size() * sizeof(Number));
    for (const std::string& text : texts) bytes += kStringBytes + std::ssize(text);
  }
  return bytes;
}

absl::Status TooMuchToDescribeError(std::string_view path) {
  return Unreadable(FileLabel(path), "has over ", kMaxDescriptionBytes,
                    " bytes of names and attributes; split it into several files");
}

Attribute NumbersAttribute(std::string_view name, DType dtype,
                           std::span<const std::byte> elements) {
  Attribute attribute = {.name = AsUtf8(name), .is_list = std::ssize(elements) != SizeOf(dtype)};
  for (size_t at = 0; at < elements.size(); at += SizeOf(dtype))
    attribute.numbers.push_back(LoadNumber(dtype, &elements[at]));
  return attribute;
}

std::optional<Decoding> DecodingOf(std::span<const Attribute> attributes, DType dtype,
                                   std::optional<Number> fill) {
  Decoding decoding;
  std::vector<Number>& missing = decoding.missing;
  if (fill) missing.push_back(*fill);
  for (const Attribute& attribute : attributes) {
    const std::string& name = attribute.name;
    if ((name == "_FillValue" && !fill) || name == "missing_value") {
      missing.insert(missing.end(), attribute.numbers.begin(), attribute.numbers.end());
    }
    if (name == "scale_factor") decoding.scale = Factor(attribute);
    if (name == "add_offset") decoding.offset = Factor(attribute);
    if (name == "_Unsigned" && IsInteger(dtype) && attribute.texts.size() == 1 &&
        absl::EqualsIgnoreCase(attribute.texts[0], IsSigned(dtype) ? "true" : "false")) {
      decoding.is_unsigned = IsSigned(dtype);
    }
  }
  if (!IsFloat(dtype)) std::erase_if(missing, IsNanNumber);
  for (Number& number : missing) {
    if (IsNanNumber(number)) number = double{NAN};
    if (decoding.is_unsigned) number = WithOtherSign(number, dtype);
  }
  if (missing.empty() && !decoding.scale && !decoding.offset && !decoding.is_unsigned)
    return std::nullopt;
  return decoding;
}

}  // namespace sumac
