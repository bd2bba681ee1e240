// The states of any, all, count and count_nonfinite. wide.h says what a state is.

#ifndef SUMAC_CORE_OPS_COUNTS_H_
#define SUMAC_CORE_OPS_COUNTS_H_

#include "core/ops/finishing.h"
#include "core/ops/wide.h"

namespace sumac {

enum class Quantifier : uint8_t { kAny, kAll };

// Also the max, the min and the product of bools.
template <Quantifier kQuantifier>
struct Truth {
  uint8_t value;  // 0 or 1.

  SUMAC_HD_INLINE static Truth Start() { return {kQuantifier == Quantifier::kAll}; }
  template <class V>
  SUMAC_HD_INLINE static Truth Of(V x, int64_t /*index*/) {
    return {x != 0};
  }
  SUMAC_HD_INLINE static Truth Merge(Truth a, Truth b) {
    return {static_cast<uint8_t>(kQuantifier == Quantifier::kAll ? a.value & b.value
                                                                 : a.value | b.value)};
  }

  SUMAC_HD_INLINE Exact ToExact(int64_t /*count*/, const Finishing& /*f*/) const {
    return {value, 0};
  }
  SUMAC_HD_INLINE Real ToReal(int64_t /*count*/, const Finishing& /*f*/) const {
    return {static_cast<double>(value)};
  }
};

enum class Counted : uint8_t { kNans, kNonfinite };

// Sees NaNs whether or not the other states skip them.
template <Counted kCounted>
struct Count {
  int64_t matches;

  SUMAC_HD_INLINE static Count Start() { return {0}; }
  SUMAC_HD_INLINE static Count Of(double x, int64_t /*index*/) {
    return {kCounted == Counted::kNans ? IsNan(x) : !IsFinite(x)};
  }
  // Only NaNs are ever counted of complex elements.
  SUMAC_HD_INLINE static Count Of(Complex x, int64_t /*index*/) {
    return {IsNan(x.real) || IsNan(x.imag)};
  }
  SUMAC_HD_INLINE static Count Merge(Count a, Count b) { return {a.matches + b.matches}; }

  SUMAC_HD_INLINE Exact ToExact(int64_t /*count*/, const Finishing& f) const {
    return Exact::Of(f.ending.complement ? f.reduced - matches : matches);
  }
};

using NanCount = Count<Counted::kNans>;

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_COUNTS_H_
