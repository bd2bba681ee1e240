#include "core/chunks/slab_grid.h"

#include <algorithm>
#include <utility>

namespace sumac {
namespace {

// States cost as much memory traffic as a dozen elements, so a slab should be this thick, as long
// as a few slabs stay in the last cache.
constexpr int64_t kWantedThickness = 16;
constexpr int64_t kMostSlabBytes = 16 << 20;
// A smaller slab would not repay its plan.
constexpr int64_t kLeastSlabBytes = 1 << 20;
constexpr int64_t kMostPiecesInSlab = 1024;

// The most indices in one piece.
int64_t PieceExtent(const Part::Axis& axis) {
  return std::min(axis.range.count, DivideUp(axis.chunk, axis.range.step));
}

bool CutAlike(const Part::Axis& a, const Part::Axis& b) {
  const auto uncut = [](const Part::Axis& axis) { return axis.PieceEnd(0) == axis.range.count; };
  return (uncut(a) && uncut(b)) ||
         (a.chunk == b.chunk && a.range.start == b.range.start && a.range.step == b.range.step);
}

std::optional<uint64_t> MarkOf(const Part& part) {
  return part.decoder == nullptr ? std::nullopt : part.decoder->mark;
}

}  // namespace

int64_t Part::Axis::PieceBegin(int64_t at) const {
  return std::max(first, at - InArray(at) % chunk / range.step);
}

int64_t Part::Axis::PieceEnd(int64_t at) const {
  return at + std::min(first + range.count - at, DivideUp(chunk - InArray(at) % chunk, range.step));
}

Part::Part(std::shared_ptr<const ChunkedArray> chunked, std::span<const Range> ranges, int stacked)
    : array(std::move(chunked)), stacked_axis(stacked), axes(ranges.size()) {
  const ChunkLayout& layout = array->layout();
  int64_t stride = 1;
  for (size_t i = ranges.size(); i-- > 0;) {
    const size_t axis = layout.order.empty() ? i : layout.order[i];
    const Range& range = ranges[axis];
    const int64_t end =
        (layout.written_shape.empty() ? layout.spec.shape : layout.written_shape)[axis];
    axes[axis] = {
        range, layout.chunk_shape[axis], stride,
        std::min(range.count, DivideUp(std::max<int64_t>(end - range.start, 0), range.step))};
    stride *= layout.chunk_shape[axis];
  }
  if (stacked_axis >= 0) axes.insert(axes.begin() + stacked_axis, Axis());
}

Shape Piece::ChunkIndex() const {
  Shape index;
  for (int axis = 0; axis < std::ssize(part->axes); ++axis) {
    const Part::Axis& along = part->axes[axis];
    if (axis != part->stacked_axis) index.push_back(along.InArray(box.origin[axis]) / along.chunk);
  }
  return index;
}

double CountPieces(const ChunkSelection& selection) {
  double total = 0;
  for (const Part& part : selection.parts) {
    double pieces = 1;
    for (const Part::Axis& axis : part.axes)
      pieces *= static_cast<double>(DivideUp(axis.range.count, PieceExtent(axis)));
    total += pieces;
  }
  return total;
}

Shape LargestPiece(std::span<const Part> parts) {
  Shape piece(parts.front().axes.size(), 1);
  for (const Part& part : parts) {
    for (size_t axis = 0; axis < piece.size(); ++axis)
      piece[axis] = std::max(piece[axis], PieceExtent(part.axes[axis]));
  }
  return piece;
}

const Part& PartAt(const ChunkSelection& selection, int axis, int64_t at) {
  if (axis < 0 || axis != selection.join_axis) return selection.parts.front();
  return std::ranges::upper_bound(selection.parts, at, {},
                                  [axis](const Part& part) { return part.axes[axis].first; })[-1];
}

std::vector<Piece> PiecesOf(const ChunkSelection& selection, const Box& box) {
  const int join = selection.join_axis;
  std::vector<Piece> pieces;
  const Part* part = &PartAt(selection, join, join < 0 ? 0 : box.origin[join]);
  for (; part != selection.parts.data() + selection.parts.size(); ++part) {
    Shape begin = box.origin;
    Shape end = box.origin;
    for (size_t axis = 0; axis < begin.size(); ++axis) {
      const Part::Axis& along = part->axes[axis];
      begin[axis] = std::max(begin[axis], along.first);
      end[axis] = std::min(end[axis] + box.shape[axis], along.first + along.range.count);
      if (begin[axis] >= end[axis]) return pieces;
    }
    Box next = {begin, begin};
    for (bool more = true; more;) {
      for (size_t axis = 0; axis < begin.size(); ++axis) {
        next.shape[axis] =
            std::min(part->axes[axis].PieceEnd(next.origin[axis]), end[axis]) - next.origin[axis];
      }
      pieces.push_back({part, next});
      more = false;
      for (size_t axis = begin.size(); !more && axis-- > 0;) {
        more = (next.origin[axis] += next.shape[axis]) < end[axis];
        if (!more) next.origin[axis] = begin[axis];
      }
    }
  }
  return pieces;
}

SlabGrid::SlabGrid(ChunkSelection selection, std::bitset<kMaxRank> reduced)
    : selection_(std::move(selection)), reduced_(reduced) {
  FindSeries();
  const std::span<const Part> parts = selection_.parts;
  for (size_t i = 0; i < series_.size(); ++i) {
    const size_t end = i + 1 < series_.size() ? series_[i + 1].first_part : parts.size();
    ChooseSlabs(series_[i], parts.first(end).subspan(series_[i].first_part));
  }
}

SlabGrid::SlabGrid(const Shape& shape, std::bitset<kMaxRank> reduced, Shape slab)
    : selection_{{DType::kUint8, shape}},
      reduced_(reduced),
      series_{{0, {Shape(shape.size()), shape}, std::move(slab)}} {}

void SlabGrid::FindSeries() {
  const Shape& shape = selection_.spec.shape;
  const int join = selection_.join_axis;
  for (size_t i = 0; i < selection_.parts.size(); ++i) {
    const Part& part = selection_.parts[i];
    bool alike = i > 0 && MarkOf(part) == MarkOf(selection_.parts[i - 1]);
    for (int axis = 0; alike && axis < std::ssize(shape); ++axis) {
      alike = axis == join || CutAlike(part.axes[axis], selection_.parts[i - 1].axes[axis]);
    }
    if (!alike) series_.push_back({i, {Shape(shape.size()), shape}, shape});
    if (join < 0) continue;
    Box& box = series_.back().box;
    if (!alike) box.origin[join] = part.axes[join].first;
    box.shape[join] = part.axes[join].first + part.axes[join].range.count - box.origin[join];
  }
}

void SlabGrid::ChooseSlabs(Series& series, std::span<const Part> parts) {
  Shape& slab = series.largest;
  slab = LargestPiece(parts);
  const auto bytes = [&] { return TensorSpec{selection_.spec.dtype, slab}.bytes(); };
  int64_t pieces = 1;
  // Makes the slab up to `factor` times as large, along the last axes of that kind.
  const auto grow = [&](bool reduced, int64_t factor) {
    factor = std::min(factor, kMostPiecesInSlab / pieces);
    for (size_t axis = slab.size(); axis-- > 0 && factor > 1;) {
      if (reduced_[axis] != reduced) continue;
      const int64_t times = std::min(factor, DivideUp(series.box.shape[axis], slab[axis]));
      slab[axis] = std::min(slab[axis] * times, series.box.shape[axis]);
      pieces *= times;
      factor /= times;
    }
  };
  int64_t thickness = 1;
  for (size_t axis = 0; axis < slab.size(); ++axis) thickness *= reduced_[axis] ? slab[axis] : 1;
  grow(true, std::min(DivideUp(kWantedThickness, thickness), kMostSlabBytes / bytes()));
  grow(true, DivideUp(kLeastSlabBytes, bytes()));
  grow(false, DivideUp(kLeastSlabBytes, bytes()));
}

bool SlabGrid::has_tall_piles() const {
  return std::ranges::any_of(series_, [this](const Series& series) {
    for (size_t axis = 0; axis < series.largest.size(); ++axis) {
      if (reduced_[axis] && series.largest[axis] < series.box.shape[axis]) return true;
    }
    return false;
  });
}

Slab SlabGrid::At(int series, const Shape& origin) const {
  Slab slab = {{origin, origin}, series};
  for (int axis = 0; axis < std::ssize(origin); ++axis) {
    const auto along = [&](int64_t at) -> const Part::Axis& {
      return (axis == selection_.join_axis ? PartAt(selection_, axis, at) : FirstPartOf(series))
          .axes[axis];
    };
    const int64_t at = origin[axis];
    int64_t end = End(series, axis);
    if (const int64_t most = largest(series)[axis]; most < end - at) {
      end = selection_.parts.empty()
                ? at + most
                : std::max(along(at).PieceEnd(at), along(at + most).PieceBegin(at + most));
    }
    slab.box.shape[axis] = end - at;
    if (!reduced_[axis]) continue;
    slab.first &= at == Begin(series)[axis];
    slab.last &= end == End(series, axis);
  }
  return slab;
}

std::optional<Slab> SlabGrid::After(const Slab& slab) const {
  Shape origin = slab.box.origin;
  for (const bool reduced : {true, false}) {
    for (size_t axis = origin.size(); axis-- > 0;) {
      if (reduced_[axis] != reduced) continue;
      origin[axis] += slab.box.shape[axis];
      if (origin[axis] < End(slab.series, axis)) return At(slab.series, origin);
      origin[axis] = Begin(slab.series)[axis];
    }
  }
  if (slab.series + 1 == series()) return std::nullopt;
  return At(slab.series + 1, Begin(slab.series + 1));
}

}  // namespace sumac
