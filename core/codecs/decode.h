// Turns codes into values.

#ifndef SUMAC_CORE_CODECS_DECODE_H_
#define SUMAC_CORE_CODECS_DECODE_H_

#include <cstddef>
#include <cstdint>

#include "core/plan/decoder.h"

namespace sumac {

// Writes the values of `count` codes, which may be misaligned. The two must not overlap.
void DecodeValues(const Decoder& decoder, const std::byte* codes, int64_t count, std::byte* values);

}  // namespace sumac

#endif  // SUMAC_CORE_CODECS_DECODE_H_
