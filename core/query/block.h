// Elements as they lie: in a message, in the store or in a file.

#ifndef SUMAC_CORE_QUERY_BLOCK_H_
#define SUMAC_CORE_QUERY_BLOCK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/tensor/slice.h"

namespace sumac {

struct Block {
  // With the shape that NumPy would show.
  TensorSpec spec;
  // Null if the elements are still to come, as in a stream.
  std::shared_ptr<const Source> source;
  // If set, `source` holds the row-major tensor of the reversed shape.
  bool fortran_order = false;
  // The most that reading `source` allocates.
  int64_t reader_bytes = 0;
  // Fails if what was read until now may not have been the block's. Null if it must have been.
  std::function<absl::Status()> verify;
};

// The selected elements in the block's own order, with the shape that this order has. Fails as
// ApplySlices does, in terms of the block's shape.
absl::StatusOr<TensorView> ViewAsItLies(const Block& block, std::span<const Slice> slices);

// The same in row-major order. For Fortran order that is a sequential source, which transposes in
// bounded memory and is slow.
absl::StatusOr<TensorView> RowMajorView(const Block& block, std::span<const Slice> slices = {});

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_BLOCK_H_
