// The questions that can be asked of a tensor.

#ifndef SUMAC_CORE_OPS_OP_H_
#define SUMAC_CORE_OPS_OP_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"

namespace sumac {

enum class Op : uint8_t {
  kSum,
  kMean,
  kProd,
  kMin,
  kMax,
  kAny,
  kAll,
  kArgmin,
  kArgmax,
  kVariance,
  kStd,
  kL1,
  kL2,
  kSumSquares,
  kAbsMax,
  kLogsumexp,
  kCount,
  kCountNonfinite,
  kSumWeights,
  kQuantile,
  kHistogram,
};

// The ops that every server has. The list never grows.
inline constexpr auto kAllOps = [] {
  std::array<Op, static_cast<size_t>(Op::kCountNonfinite) + 1> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Op>(i);
  return all;
}();

// Such as "abs_max".
std::string_view OpName(Op op);

// The inverse of OpName. Fails with InvalidArgument, listing the names.
absl::StatusOr<Op> ParseOp(std::string_view name);

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_OP_H_
