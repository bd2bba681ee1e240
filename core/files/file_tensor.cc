// A tensor in Fortran order is the row-major tensor of the reversed shape. So it is reduced as
// that, over the mirrored axes, and only the results are transposed.

#include "core/files/file_tensor.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/files/fortran_args.h"
#include "core/files/transpose.h"
#include "core/plan/plan.h"

namespace sumac {
namespace {

// Over zlib's state and the buffers of a deflated member, and the window of a slice.
constexpr int64_t kReaderBytes = 256 << 10;

// The selected elements in the file's own order, with the shape that this order has.
absl::StatusOr<TensorView> StoredView(const FileTensor& tensor, std::span<const Slice> slices) {
  TensorView view{tensor.spec, tensor.stored};
  if (!tensor.fortran_order) return ApplySlices(std::move(view), slices);
  ABSL_RETURN_IF_ERROR(ResolveSlices(tensor.spec.shape, slices).status());
  std::vector<Slice> mirrored(tensor.spec.shape.size());
  std::ranges::copy(slices, mirrored.rbegin());
  std::ranges::reverse(view.spec.shape);
  return ApplySlices(std::move(view), mirrored);
}

// An arg over several axes gives the first of equal values in row-major order. Which that is cannot
// be told from the first in another order.
bool NeedsRowMajorOrder(const Reduction& reduction, const Shape& shape,
                        std::bitset<kMaxRank> axes) {
  Shape reduced;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) reduced.push_back(shape[axis]);
  }
  return OrderMatters(reduced) && std::ranges::any_of(reduction.ops, [](Op op) {
           return op == Op::kArgmin || op == Op::kArgmax;
         });
}

absl::Status TransposeEach(std::vector<Tensor>& results) {
  for (Tensor& result : results) ABSL_RETURN_IF_ERROR(Transpose(result));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FileReduction> PrepareReduction(const FileTensor& tensor,
                                               std::span<const Slice> slices,
                                               const Reduction& reduction) {
  FileReduction job{.reduction = reduction, .memory_bytes = kReaderBytes};
  ABSL_ASSIGN_OR_RETURN(job.input, StoredView(tensor, slices));
  TensorSpec spec = job.input.spec;
  if (tensor.fortran_order) std::ranges::reverse(spec.shape);
  ABSL_ASSIGN_OR_RETURN(job.asked, MakePlan(spec, reduction));
  if (!tensor.fortran_order) return job;

  const int rank = static_cast<int>(spec.shape.size());
  ABSL_ASSIGN_OR_RETURN(const auto axes, ReducedAxes(rank, reduction));
  const bool has_ties = NeedsRowMajorOrder(reduction, spec.shape, axes);
  if (has_ties && OrderMatters(spec.shape) && ReduceArgsInTwoSteps(axes, job)) return job;
  if (!OrderMatters(spec.shape) || has_ties) {
    job.memory_bytes += TransposedViewMemory(spec);
    job.input = TransposedView(std::move(job.input));
    return job;
  }
  // Counted from the other end, axis 0 is axis -1.
  for (int64_t& axis : job.reduction.axes) axis = -1 - axis;
  job.restore = TransposeEach;
  int64_t largest_copy = 0;
  for (const ResultPlan& result : job.asked.results) {
    if (OrderMatters(result.spec.shape)) largest_copy = std::max(largest_copy, result.spec.bytes());
  }
  job.memory_bytes += largest_copy;
  return job;
}

absl::StatusOr<TensorView> RowMajorView(const FileTensor& tensor, std::span<const Slice> slices) {
  ABSL_ASSIGN_OR_RETURN(TensorView view, StoredView(tensor, slices));
  if (!tensor.fortran_order) return view;
  return TransposedView(std::move(view));
}

}  // namespace sumac
