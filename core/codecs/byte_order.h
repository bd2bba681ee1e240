// Puts the bytes of elements in order.

#ifndef SUMAC_CORE_CODECS_BYTE_ORDER_H_
#define SUMAC_CORE_CODECS_BYTE_ORDER_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/tensor/dtype.h"

namespace sumac {

// Makes big-endian elements little-endian.
void SwapBytes(DType dtype, std::span<std::byte> elements);

// Undoes the shuffle that puts the first bytes of all elements first, then their second, and so
// on. Bytes after the last whole element are copied as they are. `out` has room for `in`.
void Unshuffle(std::span<const std::byte> in, int64_t element_size, std::byte* out);

}  // namespace sumac

#endif  // SUMAC_CORE_CODECS_BYTE_ORDER_H_
