#include "core/formats/zarr/json_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/base/no_destructor.h"
#include "absl/strings/numbers.h"
#include "core/formats/attributes.h"
#include "core/formats/json_words.h"
#include "core/storage/messages.h"

namespace sumac::zarr {
namespace {

// Writing or copying a value recurses.
constexpr int kMostDepth = 64;

bool IsTooDeep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= kMostDepth; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > kMostDepth;
}

std::optional<Number> NumberOf(const Json& json) {
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<uint64_t>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  const std::string word = TextOf(json);
  if (!IsNonfiniteWord(word)) return std::nullopt;
  return word == "NaN" ? double{NAN} : word == "Infinity" ? HUGE_VAL : -HUGE_VAL;
}

bool StoreFill(const Json& json, DType dtype, std::byte* to) {
  if (const std::string text = TextOf(json); text.starts_with("0x")) {
    uint64_t bits = 0;
    if (std::ssize(text) > 2 + 2 * SizeOf(dtype) || !absl::SimpleHexAtoi(text, &bits)) return false;
    std::memcpy(to, &bits, SizeOf(dtype));
    return true;
  }
  const std::optional<Number> number =
      json.is_boolean() ? Number(int64_t{json.get<bool>()}) : NumberOf(json);
  return number && StoreNumber(*number, dtype, to).ok();
}

}  // namespace

absl::StatusOr<Json> ParseObject(std::string_view text, std::string_view label) {
  if (IsTooDeep(text))
    return Unreadable(label, "has metadata that is nested over ", kMostDepth, " deep");
  Json json = Json::parse(QuoteWords(text, IsNonfiniteWord), nullptr, /*allow_exceptions=*/false);
  if (json.is_object()) return json;
  return Unreadable(label, "has damaged metadata: it is no JSON object in UTF-8");
}

const Json& Member(const Json& object, const char* key) {
  static const absl::NoDestructor<Json> absent;
  const auto found = object.find(key);
  return found == object.end() ? *absent : *found;
}

std::string TextOf(const Json& json, std::string_view absent) {
  return json.is_string() ? json.get<std::string>() : std::string(absent);
}

std::optional<Shape> SizesOf(const Json& json) {
  if (!json.is_array()) return std::nullopt;
  Shape sizes;
  for (const Json& size : json) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX) return std::nullopt;
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

std::vector<std::string> NamesOf(const Json& json, size_t rank) {
  std::vector<std::string> names;
  if (!json.is_array() || json.size() != rank) return names;
  for (const Json& name : json) names.push_back(TextOf(name));
  return names;
}

std::optional<std::array<std::byte, 16>> FillOf(const Json& json, DType dtype) {
  std::array<std::byte, 16> fill{};
  const DType part = PartDType(dtype);
  const bool pair = IsComplex(dtype) && json.is_array() && json.size() == 2;
  const bool stored =
      pair ? StoreFill(json[0], part, fill.data()) && StoreFill(json[1], part, &fill[SizeOf(part)])
           : json.is_null() || StoreFill(json, part, fill.data());
  return stored ? std::optional(fill) : std::nullopt;
}

std::vector<Attribute> AttributesOf(const Json& object) {
  std::vector<Attribute> attributes;
  if (!object.is_object()) return attributes;
  for (const auto& [name, value] : object.items()) {
    Attribute attribute = {.name = name, .is_list = value.is_array()};
    std::string json = value.dump();
    if (std::ssize(json) > kMaxAttributeBytes) continue;
    // Anything but a list or an object is its own one item.
    const bool plain = !value.is_object() && !value.is_null();
    if (plain && std::all_of(value.begin(), value.end(),
                             [](const Json& item) { return NumberOf(item).has_value(); })) {
      for (const Json& item : value) attribute.numbers.push_back(*NumberOf(item));
    } else if (plain && std::all_of(value.begin(), value.end(),
                                    [](const Json& item) { return item.is_string(); })) {
      for (const Json& item : value) attribute.texts.push_back(TextOf(item));
    } else {
      attribute = {.name = name, .json = std::move(json)};
    }
    attributes.push_back(std::move(attribute));
  }
  return attributes;
}

}  // namespace sumac::zarr
