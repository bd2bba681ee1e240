// The states of sum, mean, l1, l2 and sum_squares. wide.h says what a state is.

#ifndef SUMAC_CORE_OPS_SUMS_H_
#define SUMAC_CORE_OPS_SUMS_H_

#include "core/ops/finishing.h"
#include "core/ops/wide.h"

namespace sumac {

// What is folded of each element.
enum class Term : uint8_t { kValue, kMagnitude, kSquare };

SUMAC_HD_INLINE double DivisorOf(int64_t count, const Finishing& f) {
  return f.ending.divide ? static_cast<double>(count) : 1;
}

template <Term kTerm>
struct FloatSum {
  Total total;

  SUMAC_HD_INLINE static FloatSum Start() { return {}; }
  SUMAC_HD_INLINE static FloatSum Of(double x, int64_t /*index*/) {
    if (kTerm == Term::kSquare) return {{x * x}};
    return {{kTerm == Term::kMagnitude ? fabs(x) : x}};
  }
  SUMAC_HD_INLINE static FloatSum Merge(FloatSum a, FloatSum b) { return {a.total + b.total}; }

  SUMAC_HD_INLINE Real ToReal(int64_t count, const Finishing& f) const {
    const double sum = total.Value();
    const double divisor = DivisorOf(count, f);
    if (kTerm != Term::kSquare) return {sum, f.scale, divisor};
    if (f.ending.root) return {sqrt(f.ending.divide ? sum / divisor : sum), f.scale};
    return {sum * f.scale, f.scale, divisor};
  }
};

// The l2 of float64, whose squares can leave the range of a double. As in Blue's algorithm, very
// large and very small elements are scaled and summed apart.
struct ScaledSquares {
  // Between these, 2^63 squares add up without overflow, and none is subnormal.
  static constexpr double kLarge = 0x1p480;
  static constexpr double kSmall = 0x1p-480;
  // Brings the elements outside of them back between them.
  static constexpr double kUp = 0x1p600;
  static constexpr double kDown = 0x1p-600;

  Total small;
  Total medium;  // NaN counts here.
  Total large;

  SUMAC_HD_INLINE static ScaledSquares Start() { return {}; }
  SUMAC_HD_INLINE static ScaledSquares Of(double x, int64_t /*index*/) {
    const bool is_large = fabs(x) > kLarge;
    const bool is_small = fabs(x) < kSmall;
    const double outside = is_large ? kDown : kUp;
    const double scaled = is_large || is_small ? x * outside : x;
    const double square = scaled * scaled;
    return {{is_small ? square : 0}, {is_large || is_small ? 0 : square}, {is_large ? square : 0}};
  }
  SUMAC_HD_INLINE static ScaledSquares Merge(const ScaledSquares& a, const ScaledSquares& b) {
    return {a.small + b.small, a.medium + b.medium, a.large + b.large};
  }

  // Always the root.
  SUMAC_HD_INLINE Real ToReal(int64_t count, const Finishing& f) const {
    const auto root = [&](const Total& higher, const Total& lower) {
      const double sum = higher.Value() + lower.Value() * kDown * kDown;
      return sqrt(f.ending.divide ? sum / DivisorOf(count, f) : sum);
    };
    if (large.Value() != 0) return {root(large, medium), kUp};
    if (medium.Value() != 0) return {root(medium, small)};
    return {root(small, {}), kDown};
  }
};

// 128 bits hold the total of any tensor whose bytes can be counted in 64.
struct IntegerSum {
  Exact total;

  SUMAC_HD_INLINE static IntegerSum Start() { return {{0, 0}}; }
  template <class V>
  SUMAC_HD_INLINE static IntegerSum Of(V x, int64_t /*index*/) {
    return IntegerSum{Exact::Of(x)};
  }
  SUMAC_HD_INLINE static IntegerSum Merge(IntegerSum a, IntegerSum b) {
    return {a.total + b.total};
  }

  SUMAC_HD_INLINE Exact ToExact(int64_t count, const Finishing& f) const {
    if (!f.ending.divide || count == 0) return total;
    if (total.FitsInt64()) return Exact::Of(static_cast<int64_t>(total.low) / count);
    return Exact::Of(total.Value() / count);
  }
  SUMAC_HD_INLINE Real ToReal(int64_t count, const Finishing& f) const {
    const Exact centred = total + Exact::Of(static_cast<__int128>(count) * -f.zero_point);
    return {centred.ToDouble(), f.scale, DivisorOf(count, f)};
  }
};

struct ComplexSum {
  Total real;
  Total imag;

  SUMAC_HD_INLINE static ComplexSum Start() { return {}; }
  SUMAC_HD_INLINE static ComplexSum Of(Complex x, int64_t /*index*/) {
    return {{x.real}, {x.imag}};
  }
  SUMAC_HD_INLINE static ComplexSum Merge(const ComplexSum& a, const ComplexSum& b) {
    return {a.real + b.real, a.imag + b.imag};
  }

  SUMAC_HD_INLINE Complex ToComplex(int64_t count, const Finishing& f) const {
    const double divisor = DivisorOf(count, f);
    return {real.Value() / divisor, imag.Value() / divisor};
  }
};

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_SUMS_H_
