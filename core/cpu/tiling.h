// Cuts a plan into tiles, and so fixes the order of arithmetic from shape, axes and dtype alone.
//
// A *tile* is a box in the plan's dimensions. It covers a run of outputs (a *patch*) and a run of
// the elements behind each of them (a *step*). The steps of a patch are folded in order within
// each *part*, and the parts are merged in order. Threads and streams only decide who does that.

#ifndef SUMAC_CORE_CPU_TILING_H_
#define SUMAC_CORE_CPU_TILING_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/plan/plan.h"

namespace sumac::cpu {

// How the last two dimensions of a tile, a *panel*, reach a kernel.
enum class Layout : uint8_t {
  kDirect,      // [1000, 4096]: as they lie.
  kBatched,     // [1000, 4, 3]: as they lie, but many small panels in each call.
  kStacked,     // [100000, 3], reduced along the first: `ways` narrow rows are read as one.
  kTransposed,  // [1000, 3] otherwise: rows too short for a vector trade places with the columns,
                // in L1.
  kGathered,    // [1000, 2, 2, 3]: panels too small for any of these are picked apart element by
                // element.
};

// Everything counts elements.
struct Tile {
  int64_t patch = 0;
  int64_t step = 0;
  // Of its first element.
  int64_t offset = 0;
  int64_t first_output = 0;
  int64_t first_index = 0;
  int64_t outputs = 1;
  int64_t reduced = 1;
  // The size of each of its panels. They follow each other, and only a single one can be narrower
  // than the plan's last dimension.
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t elements() const { return outputs * reduced; }
};

class Tiling {
 public:
  struct Axis {
    int64_t size = 1;
    bool reduced = false;
    // Of a whole tile along it, and how many tiles that makes.
    int64_t extent = 1;
    int64_t tiles = 1;
  };

  // An input without elements is tiled as if each output had one.
  explicit Tiling(const Plan& plan);

  Layout layout() const { return layout_; }
  bool regrouped() const { return layout_ == Layout::kTransposed || layout_ == Layout::kGathered; }
  // The most panels that a kernel takes in one call.
  int64_t batch() const { return layout_ == Layout::kBatched ? axes_.rbegin()[2].extent : 1; }
  // A power of two; 1 unless the layout is kStacked.
  int64_t ways() const { return ways_; }
  const absl::InlinedVector<Axis, 6>& axes() const { return axes_; }
  int64_t patches() const { return patches_; }
  int64_t steps() const { return steps_; }
  int64_t parts() const { return (steps_ + steps_per_part_ - 1) / steps_per_part_; }
  int64_t steps_per_part() const { return steps_per_part_; }
  // The first tile, which none exceeds.
  const Tile& largest() const { return largest_; }

  Tile At(int64_t patch, int64_t step) const;

  // Tiles in the order of their offsets, as a stream meets them.
  Tile InOrder(int64_t index) const;
  // In that order, how many patches can be begun and not finished.
  int64_t LivePatches() const;
  // A *band* is the shortest run of the input that holds whole tiles: how many, and how many
  // elements in the band that starts with `first`.
  int64_t TilesPerBand() const { return largest_.rows == 1 ? 1 : axes_.back().tiles; }
  int64_t BandElements(const Tile& first) const {
    return TilesPerBand() == 1 ? first.elements() : first.rows * axes_.back().size;
  }

 private:
  bool SuitsBatches(DType dtype) const;
  void ChooseLayout(DType dtype);
  void ChooseExtents(int64_t element_size);
  void ChooseParts(int64_t element_size);

  absl::InlinedVector<Axis, 6> axes_;
  Layout layout_ = Layout::kDirect;
  int64_t ways_ = 1;
  int64_t patches_ = 1;
  int64_t steps_ = 1;
  int64_t steps_per_part_ = 1;
  Tile largest_;
};

}  // namespace sumac::cpu

#endif  // SUMAC_CORE_CPU_TILING_H_
