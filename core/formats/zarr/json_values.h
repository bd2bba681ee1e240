// Reads the values in Zarr's JSON. A value of the wrong type reads as an absent one.

#ifndef SUMAC_CORE_FORMATS_ZARR_JSON_VALUES_H_
#define SUMAC_CORE_FORMATS_ZARR_JSON_VALUES_H_

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/description.h"
#include "nlohmann/json.hpp"

namespace sumac::zarr {

using Json = nlohmann::json;

// Takes a bare NaN too. Fails with InvalidArgument, beginning with `label`.
absl::StatusOr<Json> ParseObject(std::string_view text, std::string_view label);

// Null if `object` is none, or lacks `key`.
const Json& Member(const Json& object, const char* key);
std::string TextOf(const Json& json, std::string_view absent = "");
// A list of numbers that are not negative.
std::optional<Shape> SizesOf(const Json& json);
// Empty unless there is one for each axis. A null is an empty name.
std::vector<std::string> NamesOf(const Json& json, size_t rank);

// The little-endian element that a fill_value stands for.
std::optional<std::array<std::byte, 16>> FillOf(const Json& json, DType dtype);

std::vector<Attribute> AttributesOf(const Json& object);

}  // namespace sumac::zarr

#endif  // SUMAC_CORE_FORMATS_ZARR_JSON_VALUES_H_
