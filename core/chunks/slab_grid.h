// Cuts the selected elements of chunked arrays into slabs, and so fixes the order of arithmetic
// from the chunks, the slices and the axes alone.
//
// The *selection* is what the slices leave of one array, or of several *parts* that are joined
// along an axis. What it has of one chunk is a *piece*. A *slab* is a box of whole pieces, which
// are decoded side by side into one row-major buffer, and then folded like any other tensor. Slabs
// that share their outputs are a *pile*, and follow each other.
//
// Say a mean over time has chunks of one step and half a map. Then a slab may take four steps:
//
//                 pile 0      pile 1
//              +-----------+-----------+
//    t   0-3   |  slab 0   |  slab 3   |    Each output's state is touched once for four
//    i         +-----------+-----------+    elements, and not for each. Only the states of
//    m   4-7   |  slab 1   |  slab 4   |    a pile that has been begun take memory.
//    e         +-----------+-----------+
//        8-9   |  slab 2   |  slab 5   |
//              +-----------+-----------+
//
// Parts that are chunked alike are a *series*. No slab reaches from one series into the next.

#ifndef SUMAC_CORE_CHUNKS_SLAB_GRID_H_
#define SUMAC_CORE_CHUNKS_SLAB_GRID_H_

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/chunks/chunked_array.h"
#include "core/plan/decoder.h"
#include "core/tensor/box.h"

namespace sumac {

// `count` indices of an axis, from `start` on and `step` apart.
struct Range {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 1;
};

struct Part {
  // How one axis of the selection lies in the array.
  struct Axis {
    Range range;
    // A chunk's size, and the elements from one of its indices to the next.
    int64_t chunk = 1;
    int64_t stride = 0;
    // How many of the selected indices lie in the array's written shape.
    int64_t written = 1;
    // Where they begin in the selection.
    int64_t first = 0;

    // These take and give indices of the selection.
    int64_t InArray(int64_t at) const { return range.start + (at - first) * range.step; }
    int64_t PieceBegin(int64_t at) const;
    int64_t PieceEnd(int64_t at) const;
  };

  // There is a range for each axis of `array`, and none is empty. If the parts are stacked, the
  // selection has one more axis at `stacked_axis`; else that is -1.
  Part(std::shared_ptr<const ChunkedArray> array, std::span<const Range> ranges, int stacked_axis);

  std::shared_ptr<const ChunkedArray> array;
  // Null if the elements are taken as they are.
  std::shared_ptr<const Decoder> decoder;
  int stacked_axis;
  absl::InlinedVector<Axis, 4> axes;
};

struct ChunkSelection {
  // Of the elements, once each part's decoder has been applied.
  TensorSpec spec;
  // None if there are no elements.
  std::vector<Part> parts;
  // -1 for one array.
  int join_axis = -1;
};

struct Piece {
  const Part* part;
  Box box;

  // In the array's grid of chunks.
  Shape ChunkIndex() const;
};

// What `box` has of each chunk, part by part, and in row-major order within each.
std::vector<Piece> PiecesOf(const ChunkSelection& selection, const Box& box);

// About how many pieces there are.
double CountPieces(const ChunkSelection& selection);

// The most indices that a piece has along each axis.
Shape LargestPiece(std::span<const Part> parts);

// The part that holds the index `at` of `axis`. Along any but the join axis, that is the first.
const Part& PartAt(const ChunkSelection& selection, int axis, int64_t at);

struct Slab {
  Box box;
  int series = 0;
  // Of its pile.
  bool first = true;
  bool last = true;
};

class SlabGrid {
 public:
  // `selection` has elements.
  SlabGrid(ChunkSelection selection, std::bitset<kMaxRank> reduced);
  // Cuts `shape` into slabs of `slab`, whatever its chunks are. Its selection has no parts.
  SlabGrid(const Shape& shape, std::bitset<kMaxRank> reduced, Shape slab);

  const ChunkSelection& selection() const { return selection_; }
  std::bitset<kMaxRank> reduced() const { return reduced_; }
  int series() const { return static_cast<int>(series_.size()); }
  // Whether each series has all the outputs.
  bool series_share_outputs() const { return series() > 1 && reduced_[selection_.join_axis]; }
  const Part& FirstPartOf(int series) const { return selection_.parts[series_[series].first_part]; }
  // No slab of that series is larger along any axis.
  const Shape& largest(int series) const { return series_[series].largest; }
  // Whether some pile has several slabs.
  bool has_tall_piles() const;

  Slab First() const { return At(0, Begin(0)); }
  std::optional<Slab> After(const Slab& slab) const;

 private:
  struct Series {
    size_t first_part = 0;
    // The part of the selection that it covers.
    Box box;
    Shape largest;
  };

  void FindSeries();
  void ChooseSlabs(Series& series, std::span<const Part> parts);
  const Shape& Begin(int series) const { return series_[series].box.origin; }
  int64_t End(int series, size_t axis) const {
    return Begin(series)[axis] + series_[series].box.shape[axis];
  }
  Slab At(int series, const Shape& origin) const;

  ChunkSelection selection_;
  std::bitset<kMaxRank> reduced_;
  std::vector<Series> series_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_CHUNKS_SLAB_GRID_H_
