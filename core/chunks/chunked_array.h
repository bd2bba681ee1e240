// A tensor that is kept as a regular grid of *chunks*, each packed by itself.

#ifndef SUMAC_CORE_CHUNKS_CHUNKED_ARRAY_H_
#define SUMAC_CORE_CHUNKS_CHUNKED_ARRAY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/codecs/codec.h"
#include "core/storage/storage.h"
#include "core/tensor/tensor.h"

namespace sumac {

inline constexpr int64_t kMaxChunkBytes = int64_t{4} << 30;
inline constexpr size_t kMaxCodecs = 32;

struct ChunkLayout {
  // What messages call the tensor.
  std::string label;
  TensorSpec spec;
  Shape chunk_shape;
  // A chunk's axes as it is kept, from the slowest to the fastest. Empty for row-major order.
  Shape order;
  bool big_endian = false;
  // In the order in which the writer applied them.
  std::vector<Codec> codecs;
  // The element that a chunk holds if it was never written. Little-endian.
  std::array<std::byte, 16> fill{};
  // All beyond this is fill too. Empty if it is the whole shape.
  Shape written_shape;
  // Whether a chunk at the edge ends with the tensor, and is not padded to its full size.
  bool short_edges = false;
  // As a File's, and as a Source's.
  bool remote = false;
  bool sequential = false;

  // Fails with InvalidArgument for a bad spec, or for chunks that are empty or too large.
  absl::Status Check() const;
  int64_t chunk_bytes() const { return TensorSpec{spec.dtype, chunk_shape}.bytes(); }
};

// Where a chunk's packed bytes are. None of the first three is set if it was never written.
struct ChunkPlace {
  // Either of these has them at `offset`.
  std::shared_ptr<const File> file;
  const Source* source = nullptr;
  // Or they are all of the file `path`, if there is one.
  const Storage* storage = nullptr;
  std::string path;
  int64_t offset = 0;
  int64_t size = 0;
  // A bit for each of the codecs that was not applied to this chunk.
  uint32_t skipped_codecs = 0;
};

struct PackedChunk {
  // In the grid of chunks.
  Shape index;
  bool written = false;
  std::span<std::byte> bytes;
  uint32_t skipped_codecs = 0;
};

// Thread-safe, unless it is sequential. Errors name the chunk.
class ChunkedArray {
 public:
  // `layout` has passed its Check.
  explicit ChunkedArray(ChunkLayout layout) : layout_(std::move(layout)) {}
  virtual ~ChunkedArray() = default;

  const ChunkLayout& layout() const { return layout_; }
  // What one chunk may take while it is packed.
  int64_t room_bytes() const { return PackedBound(layout_.chunk_bytes()); }

  // Fills `chunks` in, from their indices, and blocks. `room` has room_bytes() for each. Neighbours
  // in a file share one read.
  absl::Status Read(std::span<PackedChunk> chunks, std::span<std::byte> room) const;

  // The little-endian elements of a chunk that was written. They lie in its own bytes, which this
  // may change; in `scratch`, which has twice room_bytes() if there are codecs; or in `home`, which
  // is empty or has the size of a chunk.
  absl::StatusOr<std::span<const std::byte>> Unpack(const PackedChunk& chunk,
                                                    std::span<std::byte> scratch,
                                                    std::span<std::byte> home = {}) const;

  // For after the last read: fails if what was read may not have been this tensor's. Blocks.
  virtual absl::Status Verify() const { return absl::OkStatus(); }

 private:
  // Blocks.
  virtual absl::StatusOr<ChunkPlace> Locate(const Shape& index) const = 0;

  absl::Status Named(const Shape& index, const absl::Status& cause) const;

  ChunkLayout layout_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_CHUNKS_CHUNKED_ARRAY_H_
