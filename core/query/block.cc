#include "core/query/block.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/query/transpose.h"

namespace sumac {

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
