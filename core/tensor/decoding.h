// Missing and packed values.

#ifndef SUMAC_CORE_TENSOR_DECODING_H_
#define SUMAC_CORE_TENSOR_DECODING_H_

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/tensor/number.h"

namespace sumac {

// Makes a tensor's elements codes. Some are missing, and count for nothing. The others stand for
// `code * scale + offset`. docs/semantics.md has the rules.
struct Decoding {
  // A NaN here matches every NaN, except for kMissingNan, which matches only itself.
  std::vector<Number> missing;
  // Codes beyond these are missing too.
  std::optional<Number> valid_min;
  std::optional<Number> valid_max;
  std::optional<double> scale;
  std::optional<double> offset;
  // Reads the bits of integer codes as unsigned, or as signed.
  std::optional<bool> is_unsigned;
};

inline constexpr int kMaxMissingValues = 64;

// What a missing float is once it is decoded, so that it can be told from a NaN that is not
// missing. Converting either to the other's type gives the other.
inline constexpr uint32_t kMissingBits32 = 0x7FD5A3AC;
inline constexpr uint64_t kMissingBits64 = 0x7FFAB47580000000;
inline constexpr double kMissingNan = std::bit_cast<double>(kMissingBits64);

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_DECODING_H_
