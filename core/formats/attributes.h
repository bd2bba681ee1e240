// A tensor's attributes, and what the CF conventions make of them.

#ifndef SUMAC_CORE_FORMATS_ATTRIBUTES_H_
#define SUMAC_CORE_FORMATS_ATTRIBUTES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "core/tensor/description.h"

namespace sumac {

// The most memory that the names and attributes of one file may take.
inline constexpr int64_t kMaxDescriptionBytes = 48 << 20;
// An attribute that takes more in its file is left out.
inline constexpr int64_t kMaxAttributeBytes = 1 << 20;

int64_t MemoryOf(const Description& description);
absl::Status TooMuchToDescribeError(std::string_view path);

// Of real, little-endian elements. One is a value, and any other number a list.
Attribute NumbersAttribute(std::string_view name, DType dtype, std::span<const std::byte> elements);

// What _FillValue, missing_value, scale_factor, add_offset and _Unsigned say, as xarray reads them.
// Absent if they change nothing. `fill`, if set, takes the place of _FillValue.
std::optional<Decoding> DecodingOf(std::span<const Attribute> attributes, DType dtype,
                                   std::optional<Number> fill = {});

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_ATTRIBUTES_H_
