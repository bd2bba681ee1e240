// Elements as they lie: in a message, in the store or in a file.

#ifndef SUMAC_CORE_QUERY_BLOCK_H_
#define SUMAC_CORE_QUERY_BLOCK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/chunks/chunked_array.h"
#include "core/tensor/decoding.h"
#include "core/tensor/slice.h"

namespace sumac {

struct Block {
  // With the shape that NumPy would show.
  TensorSpec spec;
  // Null if there are `chunks` or `parts`, or if the elements are still to come, as in a stream.
  std::shared_ptr<const Source> source;
  // If set, `source` holds the row-major tensor of the reversed shape.
  bool fortran_order = false;
  // The most that reading `source` allocates.
  int64_t reader_bytes = 0;
  // Fails if what was read until now may not have been the block's. Null if it must have been.
  std::function<absl::Status()> verify;
  // Whether reading `source` may wait for a network.
  bool remote = false;
  // Whether the caller brought the elements: in a message, in a stream or in shared memory. A sweep
  // cuts all of those alike, and so gives them the same bits.
  bool sent = false;
  std::shared_ptr<const ChunkedArray> chunks;
  // Its own, unless a query has one.
  std::optional<Decoding> decoding;

  // If there are any, the block is these, joined along an axis of theirs or stacked along a new
  // one. Their dtypes may differ, and so `spec` has only the first's.
  std::vector<Block> parts;
  int join_axis = -1;
  bool stacked = false;
  // What messages call it, if it is such a part.
  std::string label;

  // Whether it is one run of elements, and not chunks or parts.
  bool flat() const { return chunks == nullptr && parts.empty(); }
};

// Fails with InvalidArgument if the axis is out of range, or if the parts differ along another.
absl::StatusOr<Block> Join(std::vector<Block> parts, int64_t axis, bool stack);

// The selected elements of a flat block, in its own order and with the shape that this has.
// Fails as ApplySlices does, in terms of the block's shape.
absl::StatusOr<TensorView> ViewAsItLies(const Block& block, std::span<const Slice> slices);

// The same in row-major order. For Fortran order that is a sequential source, which transposes in
// bounded memory and is slow.
absl::StatusOr<TensorView> RowMajorView(const Block& block, std::span<const Slice> slices = {});

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_BLOCK_H_
