#include "client/cli/operands.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sumac::cli {
namespace {

using Names = std::span<const std::string>;

// Empty unless some dimension has a name.
Names NamesOf(const FileEntry& entry) {
  if (entry.description == nullptr) return {};
  const Names names = entry.description->dimensions;
  return std::ranges::all_of(names, &std::string::empty) ? Names() : names;
}

// The input's axis for each of the operand's. That of an axis of size 1 means nothing.
absl::StatusOr<Shape> AxesByName(const Shape& shape, Names own, Names of_input) {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has the dimensions (", absl::StrJoin(own, ", "), "), and the input has (",
                     absl::StrJoin(of_input, ", "), "); ", why...));
  };
  Shape axes(shape.size());
  int64_t last = -1;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    if (own[i].empty() || std::ranges::count(of_input, own[i]) != 1) {
      return refuse("'", own[i], "' is not the name of one of those");
    }
    axes[i] = std::ranges::find(of_input, own[i]) - of_input.begin();
    if (axes[i] <= std::exchange(last, axes[i])) return refuse("save it in the input's order");
  }
  return axes;
}

absl::StatusOr<Shape> AxesFromTheLast(const Shape& shape, const Shape& whole,
                                      std::span<const int64_t> indexed) {
  if (shape.size() > whole.size()) {
    return absl::InvalidArgumentError(absl::StrCat("it has the shape ", ShapeText(shape),
                                                   ", with more axes than the input's ",
                                                   ShapeText(whole)));
  }
  Shape axes(whole.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (shape.size() + indexed.size() <= whole.size()) {
    for (const int64_t axis : indexed) axes.erase(std::ranges::find(axes, axis));
  }
  return Shape(axes.end() - std::ssize(shape), axes.end());
}

absl::StatusOr<Operand> ReadOperand(const Client& client, const OperandOptions& named,
                                    const FileEntry& input, Options options) {
  const Selection selection = std::move(options.input.selection);
  options.input = named.Beside(options.input);
  options.reduction.decoding.reset();
  ABSL_ASSIGN_OR_RETURN(const Input file, Input::Open(std::move(options)));
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, file.Find(client));
  ABSL_ASSIGN_OR_RETURN(Alignment alignment, LineUp(entry, input, selection));
  ABSL_ASSIGN_OR_RETURN(Operand operand,
                        file.AsOperand(entry.name, Selection::Of(alignment.slices)));
  TensorView* const sent = std::get_if<TensorView>(&operand.input);
  (sent != nullptr ? sent->spec.shape : operand.shape) = std::move(alignment.shape);
  return operand;
}

}  // namespace

absl::StatusOr<Alignment> LineUp(const FileEntry& operand, const FileEntry& input,
                                 const Selection& selection) {
  const Shape& own = operand.spec->shape;
  const Shape& whole = input.spec->shape;
  const std::vector<Slice> slices = selection.Slices();
  const std::vector<int64_t> indexed = selection.IndexedAxes();
  ABSL_ASSIGN_OR_RETURN(const StridedLayout part, ResolveSlices(whole, slices));
  const Names own_names = NamesOf(operand);
  const Names names = NamesOf(input);
  const bool by_name =
      !own_names.empty() && !names.empty() && !std::ranges::equal(own_names, names);
  ABSL_ASSIGN_OR_RETURN(const Shape axes, by_name ? AxesByName(own, own_names, names)
                                                  : AxesFromTheLast(own, whole, indexed));

  Alignment alignment = {.shape = Shape(whole.size(), 1)};
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] == 1) continue;
    const int64_t axis = axes[i];
    alignment.shape[axis] = part.shape[axis];
    if (own[i] == part.shape[axis]) continue;
    if (own[i] != whole[axis]) {
      return absl::InvalidArgumentError(absl::StrCat(
          "it has the shape ", ShapeText(own), ", whose ", own[i], " does not match axis ", axis,
          " of the input's ", ShapeText(whole),
          by_name ? "" : "; axes are matched from the last, so it may need some of size 1"));
    }
    alignment.slices.resize(i);
    alignment.slices.push_back(slices[axis]);
  }
  ABSL_RETURN_IF_ERROR(DropAxes(indexed, alignment.shape));
  return alignment;
}

absl::Status AddOperands(const Client& client, const Input& input, const Options& options,
                         Request& request) {
  if (!options.HasOperands()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, input.Find(client));
  // In the order of the roles.
  const std::array fields = {&request.weights, &request.where, &request.minus, &request.groups};
  for (const Role role : kRoles) {
    const OperandOptions& named = options.operands[role];
    if (!named.given()) continue;
    ABSL_ASSIGN_OR_RETURN(*fields[role], ReadOperand(client, named, entry, options),
                          _.SetPrepend() << named.flag << ": ");
  }
  return absl::OkStatus();
}

}  // namespace sumac::cli
