// Cuts a tile of a sweep into *sheets*: a few rows that fit in a core's cache, and whose columns
// are either all behind one output, or each behind its own.
//
// A window is a split axis: [8] in windows of 3 is [2, 3] and then [1, 2], of which the first axis
// is kept. Axes are merged where nothing tells them apart, and the columns are the innermost that
// is long enough for vectors.

#ifndef SUMAC_CORE_SWEEP_WALK_H_
#define SUMAC_CORE_SWEEP_WALK_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "core/plan/sweep_plan.h"
#include "core/tensor/box.h"

namespace sumac::sweep {

inline constexpr int64_t kMostSheetElements = 32 << 10;
inline constexpr int64_t kMostSheetOutputs = 4096;

// All that moves with a step along an axis: each operand by its Role, and then these. The last only
// keeps a tile's axes from being merged where those of the whole input would not be.
enum Track : uint8_t { kInput = kRoles.size(), kPlace, kIndex, kPosition, kTracks };
using Offsets = std::array<int64_t, kTracks>;

struct Loop {
  int64_t count = 1;
  Offsets strides{};

  bool reduced() const { return strides[kPlace] == 0; }
};

// One of a sweep's tensors, as it lies in memory.
struct Layer {
  // The element at the origin of the slab.
  const std::byte* data = nullptr;
  // In elements, for each axis of the sweep; 0 where it is broadcast.
  Shape strides;
  DType dtype = DType::kFloat32;
  std::optional<Quantization> quantization;
  const Decoder* decoder = nullptr;
};

// The operands, whose data is null if they are absent, and then the input.
using Layers = std::array<Layer, kInput + 1>;

struct SheetShape {
  Offsets start{};
  // The rows are those of `rows`, once for each step of `bands`.
  Loop bands;
  Loop rows;
  Loop columns;

  int64_t row_count() const { return bands.count * rows.count; }
};

// What a walk covers. `tile` lies in the slab at `origin`. `region` is the box of the outputs that
// have states, with the groups as its first axis; kPlace counts within the first group.
struct Tile {
  const Layers& layers;
  const Shape& origin;
  const Box& tile;
  const Box& region;
};

class SheetVisitor {
 public:
  virtual ~SheetVisitor() = default;

  virtual absl::Status Visit(const SheetShape& sheet) = 0;
  // The label of each row of a sheet of one column; negative if it is left out.
  virtual absl::Status ReadLabels(const SheetShape& sheet, std::span<int64_t> labels) = 0;
};

absl::Status Walk(const SweepPlan& plan, const Tile& tile, SheetVisitor& visitor);

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_WALK_H_
