#include "core/query/select.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/chunks/flat_chunks.h"

namespace sumac {
namespace {

absl::StatusOr<std::vector<Range>> RangesOf(const Shape& shape, std::span<const Slice> slices) {
  ABSL_RETURN_IF_ERROR(ResolveSlices(shape, slices).status());
  std::vector<Range> ranges;
  for (const int64_t size : shape) {
    const size_t axis = ranges.size();
    ABSL_ASSIGN_OR_RETURN(
        const StridedLayout line,
        ResolveSlices({size}, axis < slices.size() ? slices.subspan(axis, 1) : slices.first(0)));
    ranges.push_back({line.offset, line.strides[0], line.shape[0]});
  }
  return ranges;
}

// What `range` has of the `size` indices from `start` on, counted from there.
Range Within(const Range& range, int64_t start, int64_t size) {
  const auto before = [&](int64_t index) {
    return index <= range.start ? 0
                                : std::min(range.count, (index - range.start - 1) / range.step + 1);
  };
  const int64_t count = before(start + size) - before(start);
  return {count == 0 ? 0 : range.start + before(start) * range.step - start, range.step, count};
}

Part WholePart(std::shared_ptr<const ChunkedArray> array, int stacked_axis) {
  std::vector<Range> ranges;
  for (const int64_t size : array->layout().spec.shape) ranges.push_back({0, 1, size});
  return {std::move(array), ranges, stacked_axis};
}

// A flat block is sliced before it is cut, so that only what is selected is read.
absl::StatusOr<Part> PartOf(const Block& block, std::span<const Range> ranges, int stacked_axis) {
  if (block.chunks != nullptr) return Part(block.chunks, ranges, stacked_axis);
  std::vector<Slice> slices;
  for (const auto& [start, step, count] : ranges)
    slices.push_back({start, start + (count - 1) * step + 1, step});
  ABSL_ASSIGN_OR_RETURN(TensorView view, ViewAsItLies(block, slices));
  return WholePart(FlatChunks(std::move(view), block.fortran_order, block.remote), stacked_axis);
}

std::span<const Block> PartsOf(const Block& block) {
  return block.parts.empty() ? std::span(&block, 1) : block.parts;
}

// Null for each part, unless some part is decoded.
absl::StatusOr<std::vector<std::shared_ptr<const Decoder>>> DecodersOf(
    const Block& block, const std::optional<Decoding>& asked) {
  const std::span<const Block> parts = PartsOf(block);
  std::vector<std::shared_ptr<const Decoder>> decoders(parts.size());
  const bool decoded = asked || HasDecoding(block);
  const auto dtype = [&](size_t i) { return decoded ? decoders[i]->dtype : parts[i].spec.dtype; };
  for (size_t i = 0; i < parts.size(); ++i) {
    if (decoded) {
      ABSL_ASSIGN_OR_RETURN(
          Decoder decoder,
          Decoder::Of(parts[i].spec, asked ? *asked : parts[i].decoding.value_or(Decoding())),
          _ << (asked ? "" : "the file's attributes ask for that, and raw ignores them"));
      decoders[i] = std::make_shared<const Decoder>(std::move(decoder));
    }
    if (dtype(i) != dtype(0)) {
      return absl::InvalidArgumentError(
          absl::StrCat(parts[i].label, " gives ", DTypeName(dtype(i)), ", and ", parts[0].label,
                       " gives ", DTypeName(dtype(0)), "; join files of one dtype"));
    }
  }
  return decoders;
}

}  // namespace

absl::Status Selected::CheckMarks() const {
  if (marks_agree) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the files mark their missing 64-bit integers differently, so that one tensor cannot hold "
      "them; take one file at a time");
}

absl::StatusOr<Selected> Select(const Block& block, std::span<const Slice> slices,
                                const std::optional<Decoding>& decoding, Decode when) {
  const std::span<const Block> parts = PartsOf(block);
  const int join = block.join_axis;
  ABSL_ASSIGN_OR_RETURN(auto decoders, DecodersOf(block, decoding));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Range> ranges, RangesOf(block.spec.shape, slices));
  Selected selected = {{.spec = block.spec, .join_axis = join}};
  ChunkSelection& selection = selected.selection;
  std::ranges::transform(ranges, selection.spec.shape.begin(), &Range::count);
  const auto like_first = [&](const auto& decoder) { return *decoder == *decoders[0]; };
  if (decoders[0] != nullptr && when == Decode::kLaterIfAlike &&
      std::ranges::all_of(decoders, like_first)) {
    selected.decoding = decoding ? *decoding : parts[0].decoding.value_or(Decoding());
    std::ranges::fill(decoders, nullptr);
  } else if (decoders[0] != nullptr) {
    selection.spec.dtype = decoders[0]->dtype;
    selected.decoding = decoders[0]->OfValues();
  }
  ABSL_RETURN_IF_ERROR(CheckSpec(selection.spec));
  if (selection.spec.elements() == 0) return selected;

  int64_t start = 0;
  int64_t first = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    std::vector<Range> own = ranges;
    if (join >= 0) {
      const int64_t size = block.stacked ? 1 : parts[i].spec.shape[join];
      own[join] = Within(ranges[join], std::exchange(start, start + size), size);
      if (own[join].count == 0) continue;
      if (block.stacked) own.erase(own.begin() + join);
    }
    ABSL_ASSIGN_OR_RETURN(Part part, PartOf(parts[i], own, block.stacked ? join : -1));
    part.decoder = decoders[i];
    if (join >= 0)
      part.axes[join].first = std::exchange(first, first + part.axes[join].range.count);
    selection.parts.push_back(std::move(part));
    if (decoders[i] == nullptr) continue;
    if (selection.parts.size() == 1) selected.decoding = decoders[i]->OfValues();
    selected.marks_agree &= decoders[i]->mark == selection.parts[0].decoder->mark;
  }
  return selected;
}

absl::StatusOr<TensorSpec> DecodedSpec(const Block& block,
                                       const std::optional<Decoding>& decoding) {
  TensorSpec spec = block.spec;
  if (!decoding && !block.decoding && block.parts.empty()) return spec;
  ABSL_ASSIGN_OR_RETURN(const auto decoders, DecodersOf(block, decoding));
  if (decoders[0] != nullptr) spec.dtype = decoders[0]->dtype;
  ABSL_RETURN_IF_ERROR(CheckSpec(spec));
  return spec;
}

bool HasDecoding(const Block& block) {
  return block.decoding || std::ranges::any_of(block.parts, HasDecoding);
}

ChunkSelection SelectAll(TensorView view, bool remote, const Shape& within) {
  ChunkSelection selection = {view.spec};
  selection.parts.push_back(WholePart(FlatChunks(std::move(view), false, remote, within), -1));
  return selection;
}

}  // namespace sumac
