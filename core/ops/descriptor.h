// All that makes one op: its name, the state that it folds, how that ends, and the kind of result.
//
// An op that reuses a state needs its value in op.h and in reducer.proto, its case in Describe, and
// its plain definition in core/reference/solve.cc. The build fails while one of them is missing.

#ifndef SUMAC_CORE_OPS_DESCRIPTOR_H_
#define SUMAC_CORE_OPS_DESCRIPTOR_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/ops/finishing.h"
#include "core/ops/op.h"
#include "core/ops/state_kind.h"

namespace sumac {

// The kind of value that an op gives, from which its dtype follows.
enum class Gives : uint8_t {
  kTotal,      // Exact for integers, in 64 bits.
  kMean,       // A real number, which may be truncated to an integer on request.
  kElement,    // One of the elements.
  kMagnitude,  // The magnitude of one of the elements.
  kReal,
  kTruth,
  kIndex,  // Of one of the elements.
  kCount,
};

struct OpDescriptor {
  std::string_view name;
  Gives gives = Gives::kReal;
  // For float inputs. core/plan/op_rules.cc chooses the twin that other dtypes need.
  StateKind state = StateKind::kSum;
  Ending ending;
  // If set, only a sweep answers it, and core/plan/sweep_plan.cc chooses its states.
  bool needs_sweep = false;
};

// Gives no name for a value that is no op.
constexpr OpDescriptor Describe(Op op) {
  switch (op) {
    case Op::kSum:
      return {"sum", Gives::kTotal, StateKind::kSum};
    case Op::kMean:
      return {"mean", Gives::kMean, StateKind::kSum, {.divide = true}};
    case Op::kProd:
      return {"prod", Gives::kTotal, StateKind::kProduct};
    case Op::kMin:
      return {"min", Gives::kElement, StateKind::kMin};
    case Op::kMax:
      return {"max", Gives::kElement, StateKind::kMax};
    case Op::kAny:
      return {"any", Gives::kTruth, StateKind::kAny};
    case Op::kAll:
      return {"all", Gives::kTruth, StateKind::kAll};
    case Op::kArgmin:
      return {"argmin", Gives::kIndex, StateKind::kArgmin};
    case Op::kArgmax:
      return {"argmax", Gives::kIndex, StateKind::kArgmax};
    case Op::kVariance:
      return {"variance", Gives::kReal, StateKind::kMoments};
    case Op::kStd:
      return {"std", Gives::kReal, StateKind::kMoments, {.root = true}};
    case Op::kL1:
      return {"l1", Gives::kReal, StateKind::kAbsSum};
    case Op::kL2:
      return {"l2", Gives::kReal, StateKind::kSquares, {.root = true}};
    case Op::kSumSquares:
      return {"sum_squares", Gives::kReal, StateKind::kSquares};
    case Op::kAbsMax:
      return {"abs_max", Gives::kMagnitude, StateKind::kAbsMax};
    case Op::kLogsumexp:
      return {"logsumexp", Gives::kReal, StateKind::kLogSumExp};
    case Op::kCount:
      return {"count", Gives::kCount, StateKind::kNanCount, {.complement = true}};
    case Op::kCountNonfinite:
      return {"count_nonfinite", Gives::kCount, StateKind::kNonfiniteCount};
    case Op::kSumWeights:
      return {.name = "sum_weights", .gives = Gives::kCount, .needs_sweep = true};
    case Op::kQuantile:
      return {.name = "quantile", .gives = Gives::kReal, .needs_sweep = true};
    case Op::kHistogram:
      return {.name = "histogram", .gives = Gives::kCount, .needs_sweep = true};
  }
  return {};
}

// Whether the states of that kind, for every dtype, take the steps of `ending`.
constexpr bool CanEnd(StateKind kind, Ending ending) {
  const bool sum = kind == StateKind::kSum || kind == StateKind::kAbsSum;
  const bool count = kind == StateKind::kNanCount || kind == StateKind::kNonfiniteCount;
  return (!ending.divide || sum || kind == StateKind::kSquares) &&
         (!ending.root || kind == StateKind::kSquares || kind == StateKind::kMoments) &&
         (!ending.complement || count);
}

// Every op, in the order of Op.
inline constexpr auto kKnownOps = [] {
  constexpr size_t kCount = [] {
    size_t count = 0;
    while (!Describe(static_cast<Op>(count)).name.empty()) ++count;
    return count;
  }();
  std::array<Op, kCount> ops{};
  for (size_t i = 0; i < kCount; ++i) ops[i] = static_cast<Op>(i);
  return ops;
}();

static_assert(std::ranges::all_of(kKnownOps,
                                  [](Op op) {
                                    return CanEnd(Describe(op).state, Describe(op).ending);
                                  }),
              "an op has an ending that its state does not take");

constexpr bool IsArg(Op op) { return Describe(op).gives == Gives::kIndex; }

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_DESCRIPTOR_H_
