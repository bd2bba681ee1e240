// Undoes what a writer did to a chunk's bytes: compression, shuffling and checksums.

#ifndef SUMAC_CORE_CODECS_CODEC_H_
#define SUMAC_CORE_CODECS_CODEC_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"

namespace sumac {

struct Codec {
  enum Kind : uint8_t {
    kZlib,
    kGzip,
    kZstd,
    kBlosc,
    // One block after its size, as numcodecs writes it; and the blocks of the HDF5 filter.
    kLz4,
    kLz4Blocks,
    kSzip,
    kShuffle,
    kCrc32c,
    kLeadingCrc32c,
    kFletcher32,
  };

  Kind kind;
  // For kShuffle: the size of an element, which is positive. For kSzip: the HDF5 filter's values.
  std::array<int, 4> values{};
};

// The most that `size` bytes may take once they are packed, and at any stage on the way.
constexpr int64_t PackedBound(int64_t size) { return size + size / 8 + 4096; }

// Gives the bytes that `codec` made `in` of. They lie in `in` or in `room`. Fails with
// InvalidArgument if they are damaged or do not fit; the message goes on from "is damaged: ".
absl::StatusOr<std::span<std::byte>> Unpack(const Codec& codec, std::span<std::byte> in,
                                            std::span<std::byte> room);

}  // namespace sumac

#endif  // SUMAC_CORE_CODECS_CODEC_H_
