// What the three kernels of a sweep are told. As in launch.h, it is plain data.
//
// One launch folds one tally of a box of under 2^31 elements. The threads that share an output are
// its *lanes*. They fold into *tables*, each of which has the box's states for all groups and bins,
// and which are then merged into the job's *totals*. With one table, that is the totals themselves.

#ifndef SUMAC_CORE_CUDA_SWEEP_LAUNCH_H_
#define SUMAC_CORE_CUDA_SWEEP_LAUNCH_H_

#include <cstddef>
#include <cstdint>

#include "core/cuda/launch.h"
#include "core/plan/sketch.h"

// Device code cannot call the methods of std::array.
// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace sumac::cuda {

inline constexpr uint32_t kSweepThreads = 256;

// All that moves with a step along a dimension: each layer, the output's place, and an arg.
struct Track {
  enum : uint8_t { kWeights, kWhere, kMinus, kGroups, kInput, kPlace, kIndex, kCount };
};

// Holds a state of any type.
struct AnyState {
  uint64_t words[6] = {};
};

// The type of a tally's states, as VisitState takes it.
struct StateType {
  StateKind kind = StateKind::kNanCount;
  DType dtype = DType::kFloat64;
  uint32_t bytes = 0;
};

// Where the input or an operand lies, and what makes values of its codes.
struct LayerFormat {
  // The box's first element; null for an operand that is absent.
  const std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  uint32_t size = 0;
  // The top bit of a signed integer.
  uint64_t sign = 0;

  bool may_be_missing = false;
  bool nan_is_missing = false;
  bool mark_is_missing = false;
  // These codes are the bits of doubles, or integers that are extended to 64 bits.
  uint64_t least = 0;
  uint64_t most = 0;
  uint32_t missing_count = 0;
  uint64_t first_missing = 0;
  const uint64_t* more_missing = nullptr;

  // The value is then (code - zero_point) * scale + offset, as a float if it is `narrow`.
  bool scaled = false;
  bool narrow = false;
  double zero_point = 0;
  double scale = 1;
  double offset = 0;
};

// The dimensions of a box, innermost first: the kept ones, and then the reduced ones.
struct Walk {
  struct Step {
    Divisor size;
    // In elements, outputs or indices.
    int64_t strides[Track::kCount] = {};
  };

  uint32_t kept = 0;
  uint32_t rank = 0;
  Step steps[kMaxDims];
};

// What a tally makes of an element.
struct TallyFormat {
  // Which elements it takes. Only the last takes those that are left out.
  enum Takes : uint8_t { kKept, kNumbers, kNonfinite, kAllButNumbers };
  // What it folds of them. A pair has that term times the weight, and the weight.
  enum Folds : uint8_t {
    kValue,
    kValuePair,
    kImaginaryPair,
    kMagnitudePair,
    kSquarePair,
    kRootWeighted,
    kWeight
  };

  StateType type;
  Takes takes = kKept;
  Folds folds = kValue;
  // Counts are added atomically, so lanes may share a table.
  bool counts = false;
  uint32_t width = 1;
  // A histogram's `width + 1` edges, or null.
  const double* edges = nullptr;
  bool sketched = false;
  SketchScale sketch;
};

// The bits of the double that is a weight or a label that is not allowed; 0 if there was none.
struct Refusals {
  uint64_t weight = 0;
  uint64_t label = 0;
};

struct SweepLaunch {
  Grid grid;
  LayerFormat layers[Track::kInput + 1];
  // Whether differences and magnitudes are rounded to floats.
  bool narrow = false;
  bool absolute = false;
  bool skip_nan = false;
  bool negative_weights = false;
  uint32_t groups = 1;
  Refusals* refusals = nullptr;
  TallyFormat tally;

  Walk walk;
  int64_t first_index = 0;
  uint32_t behind = 1;
  // Threads are laid out as near lanes, outputs and far lanes, the first fastest. Each far lane has
  // a `share` of an output's elements, at which its near lanes take turns.
  uint32_t threads = 1;
  Divisor near_lanes;
  Divisor outputs;
  uint32_t share = 1;

  // With one table, the totals of the box's first output. Strides count states.
  std::byte* states = nullptr;
  Divisor tables;
  int64_t table_stride = 0;
  int64_t group_stride = 0;
};

// Merges `tables` into the first `kept` of them, in a fixed order. If that is one, it goes on into
// the totals.
struct TableMergeLaunch {
  Grid grid;
  StateType type;
  std::byte* states = nullptr;
  uint32_t tables = 0;
  uint32_t kept = 1;
  // Of a table, which is laid out as [groups, outputs, width].
  Divisor slots;
  Divisor outputs;
  Divisor width;

  Walk walk;
  // Those of the box's first output.
  std::byte* totals = nullptr;
  int64_t group_stride = 0;
};

// Writes `count` times the state of no elements.
struct StartLaunch {
  Grid grid;
  StateType type;
  AnyState start;
  std::byte* states = nullptr;
  uint64_t count = 0;
};

}  // namespace sumac::cuda
// NOLINTEND(modernize-avoid-c-arrays)

#endif  // SUMAC_CORE_CUDA_SWEEP_LAUNCH_H_
