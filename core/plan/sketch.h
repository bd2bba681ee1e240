// The buckets of an approximate quantile. docs/states.md specifies them.
//
// Each power of two is cut into `parts` equal buckets, so the middle of one is within
// 1 / (2 * parts) of all that it holds. In rising order there are -inf, the negative buckets, zero,
// the positive ones and +inf. Only integer arithmetic finds a bucket, so all machines agree.

#ifndef SUMAC_CORE_PLAN_SKETCH_H_
#define SUMAC_CORE_PLAN_SKETCH_H_

#include <cmath>
#include <cstdint>

#include "core/tensor/dtype.h"
#include "core/tensor/small_floats.h"

namespace sumac {

struct SketchScale {
  static SketchScale For(DType dtype, double relative_error) {
    // The margin is for rounding the result.
    const auto parts = static_cast<int64_t>(std::ceil(0.505 / relative_error));
    if (dtype == DType::kFloat64) return {parts, -1074, 2098};
    if (dtype == DType::kFloat32) return {parts, -149, 277};
    return {parts, 0, 8 * SizeOf(dtype) + 1};
  }

  SUMAC_HD int64_t zero() const { return powers * parts + 1; }
  int64_t buckets() const { return 2 * zero() + 1; }

  // `x` is not NaN.
  SUMAC_HD int64_t BucketOf(double x) const {
    const bool subnormal = fabs(x) < 0x1p-1022;
    const auto bits = BitsAs<uint64_t>(subnormal ? x * 0x1p64 : x);
    const int64_t power = static_cast<int64_t>(bits >> 52 & 0x7FF) - (subnormal ? 1087 : 1023);
    const auto part = static_cast<int64_t>((bits >> 20 & 0xFFFFFFFF) * parts >> 32);
    const int64_t away = fabs(x) == HUGE_VAL ? zero() : (power - lowest_power) * parts + part + 1;
    return zero() + (x == 0 ? 0 : x < 0 ? -away : away);
  }

  double MiddleOf(int64_t bucket) const {
    const int64_t away = std::abs(bucket - zero());
    if (away == 0) return 0;
    const double within =
        (static_cast<double>((away - 1) % parts) + 0.5) / static_cast<double>(parts);
    const int64_t power = lowest_power + (away - 1) / parts;
    const double size = away == zero() ? HUGE_VAL : std::ldexp(1 + within, static_cast<int>(power));
    return bucket < zero() ? -size : size;
  }

  int64_t parts = 1;
  int64_t lowest_power = 0;
  int64_t powers = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_SKETCH_H_
