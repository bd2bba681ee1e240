// A chunked array for tests, whose reads can be counted and made to fail.

#ifndef SUMAC_TESTS_CORE_CHUNKS_IN_MEMORY_H_
#define SUMAC_TESTS_CORE_CHUNKS_IN_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/chunks/chunked_array.h"
#include "core/tensor/box.h"

namespace sumac {

// Its chunks are packed one after the other. What they hold beyond the array's edges is large.
class ChunksInMemory final : public ChunkedArray {
 public:
  ChunksInMemory(const TensorSpec& spec, std::span<const std::byte> elements, const Shape& chunk)
      : ChunkedArray({.label = "the array", .spec = spec, .chunk_shape = chunk}),
        packed_(Pack(spec, elements, chunk)),
        source_(std::span(packed_)) {}

  mutable std::atomic<int64_t> reads = 0;
  int64_t failing_read = -1;

 private:
  static std::vector<std::byte> Pack(const TensorSpec& spec, std::span<const std::byte> elements,
                                     const Shape& chunk) {
    const int64_t size = SizeOf(spec.dtype);
    const int64_t in_chunk = Box{.shape = chunk}.elements();
    int64_t chunks = 1;
    for (size_t axis = 0; axis < chunk.size(); ++axis)
      chunks *= DivideUp(spec.shape[axis], chunk[axis]);
    std::vector<std::byte> packed(chunks * in_chunk * size, std::byte{0x77});
    for (int64_t i = 0, run = 0; i < spec.elements(); i += run) {
      int64_t to = 0;
      int64_t rest = i;
      int64_t within = 1;
      int64_t between = in_chunk;
      for (size_t axis = chunk.size(); axis-- > 0; rest /= spec.shape[axis]) {
        const int64_t at = rest % spec.shape[axis];
        to += at / chunk[axis] * between + at % chunk[axis] * within;
        within *= chunk[axis];
        between *= DivideUp(spec.shape[axis], chunk[axis]);
      }
      run = chunk.empty() ? 1 : std::min(chunk.back(), spec.shape.back() - i % spec.shape.back());
      std::memcpy(&packed[to * size], &elements[i * size], run * size);
    }
    return packed;
  }

  absl::StatusOr<ChunkPlace> Locate(const Shape& index) const override {
    if (reads++ == failing_read) return absl::UnavailableError("no answer");
    int64_t before = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      before =
          before * DivideUp(layout().spec.shape[axis], layout().chunk_shape[axis]) + index[axis];
    }
    const int64_t bytes = layout().chunk_bytes();
    return ChunkPlace{.source = &source_, .offset = before * bytes, .size = bytes};
  }

  std::vector<std::byte> packed_;
  MemorySource source_;
};

}  // namespace sumac

#endif  // SUMAC_TESTS_CORE_CHUNKS_IN_MEMORY_H_
