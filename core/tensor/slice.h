// Selects part of a tensor without copying it.

#ifndef SUMAC_CORE_TENSOR_SLICE_H_
#define SUMAC_CORE_TENSOR_SLICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/source.h"
#include "core/tensor/tensor.h"

namespace sumac {

// Python's `start:stop:step`, with a positive step.
struct Slice {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  std::optional<int64_t> step;

  bool operator==(const Slice&) const = default;
};

// A tensor whose elements are read on demand.
struct TensorView {
  TensorSpec spec;
  std::shared_ptr<const Source> source;
};

// Where the selected elements lie in a row-major tensor, counted in elements: the one at index
// (i, j, ...) is at `offset + i * strides[0] + j * strides[1] + ...`. Strides are positive, and the
// positions rise in row-major order.
struct StridedLayout {
  int64_t offset = 0;
  Shape shape;
  Shape strides;
};

// What `slices` select from the leading dimensions of `shape`, which has passed CheckSpec. Fails
// with InvalidArgument for more slices than dimensions, or a step that is not positive.
absl::StatusOr<StridedLayout> ResolveSlices(const Shape& shape, std::span<const Slice> slices);

// The part of `tensor` that `slices` select. Its source is a StridedSource, or the tensor's own if
// they select everything. Fails as ResolveSlices does.
absl::StatusOr<TensorView> ApplySlices(TensorView tensor, std::span<const Slice> slices);

// The elements of `base` that a layout selects. It reads `base` in rising order, and reads through
// a gap only where that is cheaper than a second read. If `base` can always be peeked at, the
// strides may be any, even negative or 0.
class StridedSource final : public Source {
 public:
  StridedSource(std::shared_ptr<const Source> base, DType dtype, StridedLayout layout);

  const std::shared_ptr<const Source>& base() const { return base_; }
  const StridedLayout& layout() const { return layout_; }

  const std::byte* Peek(int64_t offset, int64_t size) const override;
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  bool sequential() const override { return base_->sequential(); }
  absl::StatusOr<int64_t> Approach(int64_t offset, int64_t size) const override;
  bool may_block() const override { return base_->may_block(); }
  std::optional<int> gpu() const override { return base_->gpu(); }

 private:
  class Gather;

  // A dimension outside the contiguous runs. An item is what one index of it selects. In bytes.
  struct Level {
    int64_t count;
    int64_t stride;
    int64_t item_size;
    // From an item's first byte in the base to its last, gaps included.
    int64_t item_extent;
    // The widest gap in or between items.
    int64_t gap;
  };

  // Where the byte at `offset` lies in the base.
  int64_t InBase(int64_t offset) const;

  std::shared_ptr<const Source> base_;
  int64_t element_size_;
  StridedLayout layout_;
  int64_t start_;
  int64_t run_;
  // Outermost first.
  std::vector<Level> levels_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_SLICE_H_
