// Turns a request into the loops that both back ends run. Touches no elements.

#ifndef SUMAC_CORE_PLAN_PLAN_H_
#define SUMAC_CORE_PLAN_PLAN_H_

#include <bitset>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/ops/finishing.h"
#include "core/ops/state_kind.h"
#include "core/plan/decoder.h"
#include "core/plan/reduction.h"
#include "core/tensor/tensor.h"

namespace sumac {

struct SweepPlan;

// Beyond any memory, and low enough that the bytes of all results and states add up in 64 bits.
inline constexpr int64_t kMaxOutputs = int64_t{1} << 50;

struct Dimension {
  int64_t size = 1;
  bool reduced = false;

  bool operator==(const Dimension&) const = default;
};

// How the result of one op is made.
struct ResultPlan {
  Op op = Op::kSum;
  TensorSpec spec;
  Finishing finishing;
  // Indices into Plan::states: the state to finish, and the one that counts the NaNs and missing
  // elements that it left out, or -1 where that count is not needed.
  // A sweep has its tallies here instead, and the second counts the elements that were kept.
  int state = 0;
  int nan_count = -1;
  int64_t min_count = 0;
  // If set, the result is written there, and takes no memory of its own. It is never read back.
  std::shared_ptr<std::byte> destination;
};

struct Plan {
  TensorSpec input;
  // If set, the input holds codes. It is their values that are folded, but for the missing ones.
  std::shared_ptr<const Decoder> decoder;
  // The input's shape without its dimensions of size 1, and with neighbours merged where both are
  // kept or both reduced, so that the two kinds alternate. Padded in front to at least two. The
  // last decides the inner loop: [kept, reduced] is rows, [reduced, kept] is columns. An input
  // without elements is always [outputs, 0].
  absl::InlinedVector<Dimension, 6> dims;
  // Elements in each result, and input elements behind each of those.
  int64_t outputs = 1;
  int64_t reduced = 1;
  // Set only for dtypes that have NaN. Every state but the counts then leaves NaNs out.
  bool skip_nan = false;
  // The distinct states that the ops need. Each output has one of each.
  absl::InlinedVector<StateKind, 4> states;
  // In the order of the request's ops.
  absl::InlinedVector<ResultPlan, 1> results;
  // If set, nothing is finished. There is a result for each of `states`, which holds their bytes.
  bool gives_states = false;
  // If set, it takes the place of `dims` and `states`, and only Engine's methods for a query run
  // it.
  std::shared_ptr<const SweepPlan> sweep;

  // Of the elements that are folded.
  DType dtype() const { return decoder == nullptr ? input.dtype : decoder->dtype; }
  // Bytes in all results together.
  int64_t result_bytes() const;
};

// Fails with InvalidArgument, naming the field, if `reduction` makes no sense for `input`, and with
// ResourceExhausted if no machine could hold the results.
absl::StatusOr<Plan> MakePlan(const TensorSpec& input, const Reduction& reduction);

// The same plan with `gives_states` set. An arg may then be over an empty axis.
absl::StatusOr<Plan> MakePlanOfStates(const TensorSpec& input, const Reduction& reduction);

// The first and the last step of any plan: checks the options that all have and makes the decoder;
// and refuses an arg over an empty axis.
absl::StatusOr<Plan> BeginPlan(const TensorSpec& input, const Reduction& reduction);
absl::Status CheckArgsHaveElements(const Plan& plan);

// Which axes of a tensor of `rank` are reduced. Fails with InvalidArgument if one is out of range.
absl::StatusOr<std::bitset<kMaxRank>> ReducedAxes(int rank, const Reduction& reduction);

// The plan's results, their elements not yet written.
absl::StatusOr<std::vector<Tensor>> AllocateResults(const Plan& plan);

// The OutOfRange error for an integer that does not fit the dtype of `result`.
absl::Status DoesNotFitError(const ResultPlan& result);

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_PLAN_H_
