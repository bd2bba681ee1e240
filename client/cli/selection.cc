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

absl::StatusOr<std::vector<int64_t>> Selection::AxesNamed(
    std::span<const std::string> words, std::span<const std::string> dimensions) const {
  std::vector<std::string> left;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    if (IndexAt(*this, axis) == nullptr) left.push_back(dimensions[axis]);
  }
  std::vector<int64_t> axes;
  for (const std::string& word : words) {
    if (absl::SimpleAtoi(word, &axes.emplace_back())) continue;
    axes.back() = std::ranges::find(left, word) - left.begin();
    if (std::ranges::count(left, word) != 1) {
      return absl::InvalidArgumentError(absl::StrCat(
          "--axes: '", word,
          "' is not a list of axes, such as 0,-1, nor the name of one dimension; the tensor's ",
          left.empty() ? "have no names" : "are ", absl::StrJoin(left, ", ")));
    }
  }
  return axes;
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
