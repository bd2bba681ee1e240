// A tensor in Fortran order is the row-major tensor of the reversed shape. So it is reduced as
// that, over the mirrored axes, and only the results are transposed.

#include "core/query/query.h"

#include <algorithm>
#include <bitset>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/query/fortran_args.h"
#include "core/query/select.h"
#include "core/query/sweep_query.h"
#include "core/query/transpose.h"

namespace sumac {
namespace {

// For the run of states that BlockStates holds.
constexpr int64_t kRunBytes = 256 << 10;

// An arg over several axes gives the first of equal values in row-major order. Which that is cannot
// be told from the first in another order.
bool NeedsRowMajorOrder(const Reduction& reduction, const Shape& shape,
                        std::bitset<kMaxRank> axes) {
  Shape reduced;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) reduced.push_back(shape[axis]);
  }
  return OrderMatters(reduced) && std::ranges::any_of(reduction.ops, IsArg);
}

// Makes the reduction one of the elements as they lie. Returns false if it has transposed those
// instead.
bool Mirror(bool has_ties, ResolvedQuery& resolved) {
  TensorSpec& spec = resolved.input.spec;
  if (has_ties || !OrderMatters(spec.shape)) {
    TensorSpec transposed = spec;
    std::ranges::reverse(transposed.shape);
    resolved.memory_bytes += TransposedViewMemory(transposed);
    resolved.input = TransposedView(std::move(resolved.input));
    return false;
  }
  // Counted from the other end, axis 0 is axis -1.
  for (int64_t& axis : resolved.reduction.axes) axis = -1 - axis;
  return true;
}

absl::Status TransposeEach(std::vector<Tensor>& results) {
  for (Tensor& result : results) ABSL_RETURN_IF_ERROR(Transpose(result));
  return absl::OkStatus();
}

// `asked` is the sliced input as the caller sees it.
absl::Status ResolveResults(const TensorSpec& asked, bool fortran_order, ResolvedQuery& resolved) {
  ABSL_ASSIGN_OR_RETURN(resolved.plan, MakePlan(asked, resolved.reduction));
  for (const ResultPlan& result : resolved.plan.results) resolved.results.push_back(result.spec);
  if (!fortran_order) return absl::OkStatus();

  ABSL_ASSIGN_OR_RETURN(const auto axes,
                        ReducedAxes(static_cast<int>(asked.shape.size()), resolved.reduction));
  const bool has_ties = NeedsRowMajorOrder(resolved.reduction, asked.shape, axes);
  const bool two_steps = has_ties && OrderMatters(asked.shape) && !resolved.reduction.decoding &&
                         ReduceArgsInTwoSteps(axes, resolved);
  if (!two_steps && Mirror(has_ties, resolved)) {
    resolved.completion.restore = TransposeEach;
    int64_t largest_copy = 0;
    for (const TensorSpec& result : resolved.results) {
      if (OrderMatters(result.shape)) largest_copy = std::max(largest_copy, result.bytes());
    }
    resolved.memory_bytes += largest_copy;
  }
  ABSL_ASSIGN_OR_RETURN(resolved.plan, MakePlan(resolved.input.spec, resolved.reduction));
  return absl::OkStatus();
}

absl::Status ResolveState(const TensorSpec& asked, bool fortran_order,
                          const PartialOptions& partial, ResolvedQuery& resolved) {
  ABSL_ASSIGN_OR_RETURN(StateQuery query, StateQuery::Of(asked, resolved.reduction, partial.place));
  if (fortran_order) {
    fortran_order =
        Mirror(NeedsRowMajorOrder(resolved.reduction, asked.shape, query.axes), resolved);
  }
  ABSL_ASSIGN_OR_RETURN(resolved.plan, MakePlanOfStates(resolved.input.spec, resolved.reduction));
  AskForState(std::move(query), asked.shape, partial, fortran_order, resolved);
  return absl::OkStatus();
}

// The reduced ones among the axes of `shape`. The reduction counts without the dropped ones.
absl::StatusOr<std::bitset<kMaxRank>> AxesOfGrid(const Shape& shape, const Reduction& reduction,
                                                 std::span<const int64_t> dropped) {
  std::vector<size_t> counted;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (std::ranges::count(dropped, static_cast<int64_t>(axis)) == 0) counted.push_back(axis);
  }
  ABSL_ASSIGN_OR_RETURN(const auto asked, ReducedAxes(static_cast<int>(counted.size()), reduction));
  std::bitset<kMaxRank> axes;
  for (size_t i = 0; i < counted.size(); ++i) axes[counted[i]] = asked[i];
  return axes;
}

absl::Status ResolvePlan(const Query& query, bool fortran_order, ResolvedQuery& resolved) {
  TensorSpec asked = resolved.input.spec;
  if (fortran_order) std::ranges::reverse(asked.shape);
  if (!query.dropped_axes.empty()) {
    ABSL_RETURN_IF_ERROR(DropAxes(query.dropped_axes, asked.shape));
    resolved.input.spec.shape = asked.shape;
    if (fortran_order) std::ranges::reverse(resolved.input.spec.shape);
  }
  return query.partial ? ResolveState(asked, fortran_order, *query.partial, resolved)
                       : ResolveResults(asked, fortran_order, resolved);
}

absl::Status ResolveFlat(const Block& block, const Query& query, ResolvedQuery& resolved) {
  if (!resolved.reduction.decoding) resolved.reduction.decoding = block.decoding;
  ABSL_ASSIGN_OR_RETURN(resolved.input, ViewAsItLies(block, query.slices));
  ABSL_RETURN_IF_ERROR(ResolvePlan(query, block.fortran_order, resolved));
  if (block.remote && resolved.input.spec.elements() > 0) {
    resolved.slabs = {
        std::make_shared<SlabGrid>(SelectAll(resolved.input, true), ~std::bitset<kMaxRank>()),
        SlabInput::kStream};
  }
  return absl::OkStatus();
}

absl::Status ResolveChunked(const Block& block, const Query& query, ResolvedQuery& resolved) {
  ABSL_ASSIGN_OR_RETURN(Selected selected, Select(block, query.slices, resolved.reduction.decoding,
                                                  Decode::kLaterIfAlike));
  ChunkSelection& selection = selected.selection;
  resolved.reduction.decoding = std::move(selected.decoding);
  resolved.input = {selection.spec, std::make_shared<MemorySource>(Buffer())};
  ABSL_RETURN_IF_ERROR(ResolvePlan(query, false, resolved));
  if (selection.parts.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto axes,
                        AxesOfGrid(selection.spec.shape, resolved.reduction, query.dropped_axes));
  resolved.slabs.grid = std::make_shared<SlabGrid>(std::move(selection), axes);
  return absl::OkStatus();
}

}  // namespace

absl::Status DropAxes(std::span<const int64_t> axes, Shape& shape) {
  Shape marked = shape;
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("dropped_axes has ", axis,
                       ", which is no axis of size 1 in the sliced shape ", ShapeText(shape)));
    }
    marked[axis] = -1;
  }
  shape.assign(marked.begin(), std::ranges::remove(marked, -1).begin());
  return absl::OkStatus();
}

void AskForState(StateQuery query, const Shape& part, const PartialOptions& partial,
                 bool fortran_order, ResolvedQuery& resolved) {
  const auto format = std::make_shared<StateFormat>(std::move(query));
  resolved.results.push_back({DType::kUint8, {format->size()}});
  resolved.memory_bytes += format->size() + kRunBytes;
  resolved.completion.states.emplace(format, part, partial.place ? partial.place->origin : Shape(),
                                     fortran_order);
}

int64_t ResolvedQuery::result_bytes() const {
  int64_t bytes = 0;
  for (const TensorSpec& result : results) bytes += result.bytes();
  return bytes;
}

absl::StatusOr<ResolvedQuery> Resolve(const Block& block, Query query) {
  ResolvedQuery resolved = {.reduction = std::move(query.reduction),
                            .completion = {block.verify},
                            .memory_bytes = block.reader_bytes};
  const bool sweeps = NeedsSweep(resolved.reduction) || HasAny(query.operands);
  ABSL_RETURN_IF_ERROR(sweeps         ? ResolveSweep(block, query, resolved)
                       : block.flat() ? ResolveFlat(block, query, resolved)
                                      : ResolveChunked(block, query, resolved));
  return resolved;
}

absl::StatusOr<ResolvedQuery> ResolveCopy(const Block& block, std::span<const Slice> slices,
                                          const std::optional<Decoding>& decoding,
                                          std::span<const int64_t> dropped_axes) {
  ABSL_ASSIGN_OR_RETURN(Selected selected, Select(block, slices, decoding));
  ABSL_RETURN_IF_ERROR(selected.CheckMarks());
  ResolvedQuery resolved = {.input = {selected.selection.spec},
                            .reduction = {.decoding = std::move(selected.decoding)},
                            .slabs = {.use = SlabInput::kCopy},
                            .completion = {block.verify},
                            .memory_bytes = block.reader_bytes};
  ABSL_RETURN_IF_ERROR(DropAxes(dropped_axes, resolved.input.spec.shape));
  resolved.results.push_back(resolved.input.spec);
  if (!selected.selection.parts.empty()) {
    resolved.slabs.grid =
        std::make_shared<SlabGrid>(std::move(selected.selection), std::bitset<kMaxRank>());
  }
  return resolved;
}

}  // namespace sumac
