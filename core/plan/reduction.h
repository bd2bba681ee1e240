// What a caller asks for, before it is checked against a tensor.

#ifndef SUMAC_CORE_PLAN_REDUCTION_H_
#define SUMAC_CORE_PLAN_REDUCTION_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "core/ops/op.h"
#include "core/tensor/decoding.h"
#include "core/tensor/tensor.h"

namespace sumac {

inline constexpr int kMaxOps = 32;

inline constexpr int64_t kMaxGroups = int64_t{1} << 24;
inline constexpr int kMaxQuantiles = 1024;
inline constexpr int kMaxBins = 65536;

// Cuts an axis into runs of `size`, each of which is reduced alone.
struct Window {
  int64_t axis = 0;
  int64_t size = 1;
};

// What a quantile is if it falls between two elements. The names are NumPy's.
enum class QuantileMethod : uint8_t { kLinear, kLower, kHigher, kNearest, kMidpoint };

// In the order of the enum.
inline constexpr std::array<std::string_view, 5> kQuantileMethodNames = {
    "linear", "lower", "higher", "nearest", "midpoint"};

// docs/semantics.md gives the meaning of each field.
struct Reduction {
  std::vector<Op> ops;
  std::vector<int64_t> axes;
  bool noop_with_empty_axes = false;
  bool keep_dims = false;
  bool skip_nan = false;
  int64_t ddof = 0;
  std::optional<DType> result_dtype;
  std::optional<Quantization> result_quantization;
  // Takes the place of a file's or a stored tensor's own.
  std::optional<Decoding> decoding = {};
  std::vector<Window> windows = {};
  bool absolute = false;
  int64_t min_count = 0;
  // For a request with groups. By default it is the highest label and one.
  std::optional<int64_t> group_count = {};
  // For Op::kQuantile, which is exact without a `relative_error`.
  std::vector<double> q = {};
  QuantileMethod method = QuantileMethod::kLinear;
  std::optional<double> relative_error = {};
  // The edges for Op::kHistogram.
  std::vector<double> bins = {};
};

// Where a part lies in the tensor that it was cut from. Both have an entry for each of its axes.
struct Place {
  Shape origin;
  Shape whole_shape;
};

// Asks for the state of a reduction in place of its results. docs/states.md describes states.
struct PartialOptions {
  // The args and windows need it, and count in the whole tensor.
  std::optional<Place> place;
};

// Where a reduction runs. kAny leaves the choice to the engine.
enum class Device : uint8_t { kAny, kCpu, kCuda };

constexpr std::string_view DeviceName(Device device) {
  if (device == Device::kAny) return "any";
  return device == Device::kCpu ? "cpu" : "cuda";
}

// Where the time of a call went, in seconds. docs/operations.md says what counts as which.
struct Phases {
  double receive = 0;
  double queue = 0;
  double read = 0;
  double decode = 0;
  double compute = 0;
  double send = 0;
};

// A reduction's results, in the order of its ops, and how they came about.
struct Outcome {
  std::vector<Tensor> results;
  Device device = Device::kCpu;
  double queue_seconds = 0;
  // Wall time, from leaving the queue to finished results.
  double compute_seconds = 0;
  // Of the call that brought it, as the server tells a client.
  Phases phases = {};
};

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_REDUCTION_H_
