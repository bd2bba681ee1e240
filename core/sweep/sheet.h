// Reads a sheet: its values once they are decoded and `minus` and `absolute` are applied, what is
// left out of them, their weights, and the outputs that they go to.

#ifndef SUMAC_CORE_SWEEP_SHEET_H_
#define SUMAC_CORE_SWEEP_SHEET_H_

#include <array>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "core/sweep/arena.h"
#include "core/sweep/grid.h"
#include "core/sweep/loops.h"
#include "core/sweep/walk.h"

namespace sumac::sweep {

// What a sheet has of one tensor. It has one row if all are alike, and likewise one column.
struct Plane {
  const std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t stride = 1;

  const std::byte* Row(int64_t row) const {
    return data + (rows == 1 ? 0 : row) * stride * SizeOf(dtype);
  }
  template <class T>
  Grid<T> As() const {
    return {reinterpret_cast<const T*>(data), rows == 1 ? 0 : stride, columns == 1 ? 0 : 1};
  }
};

// All that it gives lies in the layers or the arena. What is worked out on demand is kept, so ask
// for it outside of any narrower Arena::Scope.
class Sheet {
 public:
  Sheet(const SweepPlan& plan, const Layers& layers, const SheetShape& shape, Arena& arena)
      : plan_(plan), layers_(layers), shape_(shape), arena_(arena) {}

  // What the arena needs for a sheet of that many elements, and for folding it.
  static int64_t ScratchBytes(const SweepPlan& plan, int64_t elements);

  // These fail with InvalidArgument for a weight or a label that is not allowed.
  absl::Status Read();
  // Negative where the label is, or where it is missing.
  absl::StatusOr<Grid<int64_t>> ReadLabels();

  const SheetShape& shape() const { return shape_; }
  const Plane& values() const { return values_; }
  const Plane& weights() const { return weights_; }
  // Whether no NaN among the values counts.
  bool skips_nans() const { return skips_nans_; }

  // Each is within the one before it: what no operand leaves out, though a missing float may be
  // among that; what is not left out; what is not skipped either; and what is not NaN.
  Mask Allowed();
  Mask Present();
  Mask Kept();
  Mask Numbers();
  // The weights, or else ones, with 0 for what is not kept. With `but_for_nans` and skips_nans(),
  // NaNs may still have a weight.
  Grid<double> KeptWeights(bool but_for_nans);

  // The rest make something new each time.

  Mask Narrow(Mask within, Test test, const Plane& plane, uint64_t mark = 0);
  Plane Doubles(const Plane& plane);
  // With the element at `fill` wherever `keep` is not set.
  Plane Filled(const Plane& plane, Mask keep, const void* fill);

  // Calls `convert(row, in, count, out)` for runs of the plane. Unless `by_row`, one may be all
  // rows.
  template <class Convert>
  Plane Converted(const Plane& plane, DType dtype, Convert convert, bool by_row = false) {
    const int64_t row_bytes = plane.columns * SizeOf(dtype);
    std::byte* const out = arena_.Take(plane.rows * row_bytes);
    if (!by_row && plane.stride == plane.columns) {
      convert(0, plane.data, plane.rows * plane.columns, out);
    } else {
      for (int64_t r = 0; r < plane.rows; ++r)
        convert(r, plane.Row(r), plane.columns, out + r * row_bytes);
    }
    return {out, dtype, plane.rows, plane.columns, plane.columns};
  }

 private:
  Plane Gather(size_t track);
  Plane Values(size_t track);
  // Takes the missing ones of a layer's values out of `within`.
  Mask NotMissing(Mask within, size_t track, const Plane& values);
  Plane Subtracted(const Plane& a, const Plane& b);
  absl::Status ReadWeights();

  const SweepPlan& plan_;
  const Layers& layers_;
  const SheetShape shape_;
  Arena& arena_;
  const Loops& loops_ = FindLoops();

  Plane decoded_;
  Plane values_;
  Plane weights_;
  bool skips_nans_ = false;
  // As Allowed, but with the weights of 0.
  Mask given_;
  std::optional<Mask> allowed_;
  std::optional<Mask> present_;
  std::optional<Mask> numbers_;
  std::array<Grid<double>, 2> kept_weights_;
};

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_SHEET_H_
