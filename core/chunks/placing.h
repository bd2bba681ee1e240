// Takes pieces from their chunks to their places in a buffer.

#ifndef SUMAC_CORE_CHUNKS_PLACING_H_
#define SUMAC_CORE_CHUNKS_PLACING_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/chunks/slab_grid.h"

namespace sumac {

// Some pieces of one part, and their chunks once those have been read.
class PieceGroup {
 public:
  explicit PieceGroup(std::span<const Piece> pieces) : pieces_(pieces) {}

  // What Read needs for that many pieces, and what Place needs.
  static int64_t RoomBytes(const Part& part, int64_t pieces) {
    return pieces * part.array->room_bytes();
  }
  static int64_t ScratchBytes(const Part& part) {
    return part.array->layout().codecs.empty() ? 0 : 2 * part.array->room_bytes();
  }

  // Blocks. `room` must stay until they are placed.
  absl::Status Read(std::span<std::byte> room);

  // Unpacks and decodes them into `values`, which is the row-major buffer of `box`.
  absl::Status Place(const Box& box, std::byte* values, std::span<std::byte> scratch) const;

 private:
  std::span<const Piece> pieces_;
  std::vector<PackedChunk> chunks_;
};

// Up to `most` of the first of `pieces`, all of one part.
std::span<const Piece> LeadingGroup(std::span<const Piece> pieces, int64_t most);

}  // namespace sumac

#endif  // SUMAC_CORE_CHUNKS_PLACING_H_
