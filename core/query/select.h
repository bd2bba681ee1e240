// Finds the chunks that some slices of a block touch, and how each is decoded.

#ifndef SUMAC_CORE_QUERY_SELECT_H_
#define SUMAC_CORE_QUERY_SELECT_H_

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "core/chunks/slab_grid.h"
#include "core/query/block.h"

namespace sumac {

struct Selected {
  ChunkSelection selection;
  // What is still to be applied to its elements. For decoded ones that only finds the missing, and
  // only if `marks_agree`; integers of several files may be marked differently.
  std::optional<Decoding> decoding;
  bool marks_agree = true;

  // Fails with InvalidArgument unless `marks_agree`.
  absl::Status CheckMarks() const;
};

// Whether the codes are decoded as they are read, or are left to the plan where all parts allow
// that.
enum class Decode : uint8_t { kAtOnce, kLaterIfAlike };

// For any block that has its elements. `decoding`, if set, takes the place of each part's own.
// Fails as ResolveSlices and Decoder::Of do, and with InvalidArgument if parts give different
// dtypes.
absl::StatusOr<Selected> Select(const Block& block, std::span<const Slice> slices,
                                const std::optional<Decoding>& decoding,
                                Decode when = Decode::kAtOnce);

// Of the values that Select would give for no slices. Fails as that does.
absl::StatusOr<TensorSpec> DecodedSpec(const Block& block,
                                       const std::optional<Decoding>& decoding = {});

// Whether the block, or any of its parts, has a decoding of its own.
bool HasDecoding(const Block& block);

// All of a row-major tensor that has elements, as they are. `within` is FlatChunks'.
ChunkSelection SelectAll(TensorView view, bool remote, const Shape& within = {});

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_SELECT_H_
