#include "proto/datasets.h"

#include <algorithm>
#include <variant>

#include "absl/functional/overload.h"

namespace sumac {
namespace {

template <class... Lists>
std::vector<Number> NumbersIn(const Lists&... lists) {
  std::vector<Number> numbers;
  (numbers.insert(numbers.end(), lists.begin(), lists.end()), ...);
  return numbers;
}

// A list keeps its order, so one of several kinds is all doubles.
void AttributeToProto(const Attribute& attribute, v1::Attribute& message) {
  message.set_name(attribute.name);
  message.mutable_texts()->Assign(attribute.texts.begin(), attribute.texts.end());
  message.set_is_list(attribute.is_list);
  message.set_json(attribute.json);
  const bool mixed = std::ranges::adjacent_find(attribute.numbers, std::not_equal_to(),
                                                &Number::index) != attribute.numbers.end();
  for (const Number& number : attribute.numbers) {
    if (mixed || std::holds_alternative<double>(number)) {
      message.add_values(std::visit([](auto value) { return static_cast<double>(value); }, number));
    } else if (const int64_t* integer = std::get_if<int64_t>(&number)) {
      message.add_int_values(*integer);
    } else {
      message.add_uint_values(std::get<uint64_t>(number));
    }
  }
}

}  // namespace

void DecodingToProto(const Decoding& decoding, v1::Decoding& message) {
  for (const Number& code : decoding.missing) {
    std::visit(absl::Overload{[&](double x) { message.add_missing(x); },
                              [&](int64_t x) { message.add_int_missing(x); },
                              [&](uint64_t x) { message.add_uint_missing(x); }},
               code);
  }
  if (decoding.valid_min) {
    std::visit(absl::Overload{[&](double x) { message.set_valid_min(x); },
                              [&](int64_t x) { message.set_int_valid_min(x); },
                              [&](uint64_t x) { message.set_uint_valid_min(x); }},
               *decoding.valid_min);
  }
  if (decoding.valid_max) {
    std::visit(absl::Overload{[&](double x) { message.set_valid_max(x); },
                              [&](int64_t x) { message.set_int_valid_max(x); },
                              [&](uint64_t x) { message.set_uint_valid_max(x); }},
               *decoding.valid_max);
  }
  if (decoding.scale) message.set_scale(*decoding.scale);
  if (decoding.offset) message.set_offset(*decoding.offset);
  if (decoding.is_unsigned) message.set_unsigned_(*decoding.is_unsigned);
}

Decoding DecodingFromProto(const v1::Decoding& message) {
  Decoding decoding = {NumbersIn(message.missing(), message.int_missing(), message.uint_missing())};
  if (message.has_valid_min()) decoding.valid_min = message.valid_min();
  if (message.has_int_valid_min()) decoding.valid_min = message.int_valid_min();
  if (message.has_uint_valid_min()) decoding.valid_min = message.uint_valid_min();
  if (message.has_valid_max()) decoding.valid_max = message.valid_max();
  if (message.has_int_valid_max()) decoding.valid_max = message.int_valid_max();
  if (message.has_uint_valid_max()) decoding.valid_max = message.uint_valid_max();
  if (message.has_scale()) decoding.scale = message.scale();
  if (message.has_offset()) decoding.offset = message.offset();
  if (message.has_unsigned_()) decoding.is_unsigned = message.unsigned_();
  return decoding;
}

void DescriptionToProto(const Description& description, v1::FileTensorInfo& message) {
  const auto& [dimensions, attributes, chunk_shape, codecs, decoding] = description;
  message.mutable_dimensions()->Assign(dimensions.begin(), dimensions.end());
  for (const Attribute& attribute : attributes)
    AttributeToProto(attribute, *message.add_attributes());
  message.mutable_chunk_shape()->Assign(chunk_shape.begin(), chunk_shape.end());
  message.mutable_codecs()->Assign(codecs.begin(), codecs.end());
  SetDecoding(decoding, message);
}

Description DescriptionFromProto(const v1::FileTensorInfo& message) {
  Description description = {
      .dimensions = {message.dimensions().begin(), message.dimensions().end()},
      .chunk_shape = {message.chunk_shape().begin(), message.chunk_shape().end()},
      .codecs = {message.codecs().begin(), message.codecs().end()},
      .decoding = DecodingIn(message)};
  for (const v1::Attribute& each : message.attributes()) {
    description.attributes.push_back(
        {each.name(),
         {each.texts().begin(), each.texts().end()},
         NumbersIn(each.values(), each.int_values(), each.uint_values()),
         each.is_list(),
         each.json()});
  }
  return description;
}

}  // namespace sumac
