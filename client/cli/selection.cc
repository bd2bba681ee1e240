#include "client/cli/selection.h"

#include <algorithm>
#include <optional>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/plan/plan.h"

namespace sumac::cli {
namespace {

const int64_t* IndexAt(const Selection& selection, size_t axis) {
  return axis < selection.entries.size() ? std::get_if<int64_t>(&selection.entries[axis]) : nullptr;
}

}  // namespace

std::vector<int64_t> Selection::IndexedAxes() const {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < std::ssize(entries); ++axis) {
    if (IndexAt(*this, axis) != nullptr) axes.push_back(axis);
  }
  return axes;
}

std::vector<Slice> Selection::Slices() const {
  std::vector<Slice> slices;
  for (const auto& entry : entries) {
    if (const int64_t* index = std::get_if<int64_t>(&entry)) {
      const bool last = *index == -1 || *index == INT64_MAX;
      slices.push_back({*index, last ? std::nullopt : std::optional(*index + 1)});
    } else {
      slices.push_back(std::get<Slice>(entry));
    }
  }
  return slices;
}

absl::StatusOr<TensorSpec> Selection::Apply(TensorSpec whole) const {
  ABSL_ASSIGN_OR_RETURN(const StridedLayout layout, ResolveSlices(whole.shape, Slices()));
  Shape shape;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    const int64_t* index = IndexAt(*this, axis);
    if (index == nullptr) {
      shape.push_back(layout.shape[axis]);
    } else if (layout.shape[axis] != 1) {
      return absl::InvalidArgumentError(absl::StrCat("--slice has the index ", *index,
                                                     ", which is out of range for axis ", axis,
                                                     " of shape ", ShapeText(whole.shape)));
    }
  }
  whole.shape = shape;
  return whole;
}

absl::StatusOr<int64_t> Selection::AxisNamed(const std::string& word,
                                             std::span<const std::string> dimensions) const {
  if (int64_t number = 0; absl::SimpleAtoi(word, &number)) return number;
  std::vector<std::string> left;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    if (IndexAt(*this, axis) == nullptr) left.push_back(dimensions[axis]);
  }
  if (std::ranges::count(left, word) == 1) return std::ranges::find(left, word) - left.begin();
  return absl::InvalidArgumentError(absl::StrCat("'", word,
                                                 "' is not the number of an axis, such as 0 or -1, "
                                                 "nor the name of one dimension; the tensor's ",
                                                 left.empty() ? "have no names" : "are ",
                                                 absl::StrJoin(left, ", ")));
}

absl::StatusOr<Reduction> Selection::WithSlicedAxes(Reduction reduction, int rank) const {
  if (reduction.axes.empty()) return reduction;
  ABSL_ASSIGN_OR_RETURN(const auto reduced, ReducedAxes(rank, reduction));
  reduction.axes.clear();
  for (int axis = 0, sliced = 0; axis < rank; ++axis, ++sliced) {
    while (IndexAt(*this, sliced) != nullptr) ++sliced;
    if (reduced[axis]) reduction.axes.push_back(sliced);
  }
  return reduction;
}

}  // namespace sumac::cli
