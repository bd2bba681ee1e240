#include "core/formats/joined.h"

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "core/formats/tensor_names.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

std::string NamesText(const std::vector<std::string>& names) {
  return Quoted(absl::StrJoin(names, ", "));
}

}  // namespace

absl::StatusOr<Joined> JoinTensors(std::span<const FileTensor> tensors,
                                   std::span<const std::string> paths, std::string_view name,
                                   const JoinOptions& options, bool in_place) {
  Joined joined = {.description = tensors.front().description};
  if (tensors.size() == 1 && !options.stack) {
    joined.block = in_place ? BlockInPlace(tensors.front()) : BlockOf(tensors.front());
    if (options.raw) joined.block.decoding.reset();
    return joined;
  }
  std::vector<Block> parts;
  parts.reserve(tensors.size());
  for (const FileTensor& tensor : tensors) {
    Block& part = parts.emplace_back(BlockOf(tensor));
    part.label = TensorLabel(paths[parts.size() - 1], name);
    if (options.raw) part.decoding.reset();
    if (tensor.description == nullptr || joined.description == nullptr) continue;
    const auto& names = tensor.description->dimensions;
    const auto& first_names = joined.description->dimensions;
    if (!names.empty() && !first_names.empty() && names != first_names) {
      return Unreadable(part.label, "has the dimensions ", NamesText(names), ", and ",
                        parts.front().label, " has ", NamesText(first_names));
    }
  }
  ABSL_ASSIGN_OR_RETURN(joined.block, Join(std::move(parts), options.axis, options.stack));
  if (options.stack && joined.description != nullptr) {
    Description stacked = *joined.description;
    const int axis = joined.block.join_axis;
    if (!stacked.dimensions.empty()) stacked.dimensions.emplace(stacked.dimensions.begin() + axis);
    if (!stacked.chunk_shape.empty())
      stacked.chunk_shape.insert(stacked.chunk_shape.begin() + axis, 1);
    joined.description = std::make_shared<Description>(std::move(stacked));
  }
  return joined;
}

}  // namespace sumac
