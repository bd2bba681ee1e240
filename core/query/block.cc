#include "core/query/block.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/query/transpose.h"

namespace sumac {

absl::StatusOr<Block> Join(std::vector<Block> parts, int64_t axis, bool stack) {
  const Block& first = parts.front();
  const int64_t rank = std::ssize(first.spec.shape) + (stack ? 1 : 0);
  if (axis < -rank || axis >= rank) {
    return absl::InvalidArgumentError(absl::StrCat(
        first.label, " has the shape ", ShapeText(first.spec.shape), ", so there is no axis ", axis,
        " to join along", rank == 0 ? "; stack the files instead" : ""));
  }
  Block whole = {.spec = first.spec,
                 .join_axis = static_cast<int>(axis < 0 ? axis + rank : axis),
                 .stacked = stack};
  const auto across = [&](Shape shape) {
    if (!stack && whole.join_axis < std::ssize(shape)) shape[whole.join_axis] = 0;
    return shape;
  };
  Shape& shape = whole.spec.shape = across(first.spec.shape);
  if (stack) shape.insert(shape.begin() + whole.join_axis, 0);
  for (const Block& part : parts) {
    if (across(part.spec.shape) != across(first.spec.shape)) {
      return absl::InvalidArgumentError(
          absl::StrCat(part.label, " has the shape ", ShapeText(part.spec.shape), ", and ",
                       first.label, " has ", ShapeText(first.spec.shape), "; files may ",
                       stack ? "not differ if they are stacked"
                             : absl::StrCat("differ only along axis ", whole.join_axis)));
    }
    int64_t& size = shape[whole.join_axis];
    if (__builtin_add_overflow(size, stack ? 1 : part.spec.shape[whole.join_axis], &size)) {
      return absl::InvalidArgumentError("the joined files have too many elements to count");
    }
    whole.reader_bytes = std::max(whole.reader_bytes, part.reader_bytes);
  }
  ABSL_RETURN_IF_ERROR(CheckSpec(whole.spec));
  whole.parts = std::move(parts);
  return whole;
}

absl::StatusOr<TensorView> ViewAsItLies(const Block& block, std::span<const Slice> slices) {
  TensorView view{block.spec, block.source};
  if (block.fortran_order) std::ranges::reverse(view.spec.shape);
  if (slices.empty()) return view;
  if (!block.fortran_order) return ApplySlices(std::move(view), slices);
  ABSL_RETURN_IF_ERROR(ResolveSlices(block.spec.shape, slices).status());
  std::vector<Slice> mirrored(block.spec.shape.size());
  std::ranges::copy(slices, mirrored.rbegin());
  return ApplySlices(std::move(view), mirrored);
}

absl::StatusOr<TensorView> RowMajorView(const Block& block, std::span<const Slice> slices) {
  ABSL_ASSIGN_OR_RETURN(TensorView view, ViewAsItLies(block, slices));
  if (!block.fortran_order) return view;
  return TransposedView(std::move(view));
}

}  // namespace sumac
