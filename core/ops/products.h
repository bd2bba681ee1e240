// The states of prod, none of which overflows on the way. wide.h says what a state is.

#ifndef SUMAC_CORE_OPS_PRODUCTS_H_
#define SUMAC_CORE_OPS_PRODUCTS_H_

#include "core/ops/finishing.h"
#include "core/ops/wide.h"
#include "core/tensor/small_floats.h"

namespace sumac {

// The power of two to take out of `x` to bring it near 1: into [1, 2), but for subnormals (which
// end up over 2^-53) and the last binade (in [2, 4)). Zero, infinity and NaN survive the scaling.
SUMAC_HD_INLINE int64_t ExponentOf(double x) {
  const auto field = static_cast<int64_t>((BitsAs<uint64_t>(x) >> 52) & 0x7ff);
  return (field > 2045 ? 2045 : field) - 1023;
}

// x * 2^exponent for any exponent, where x is zero, not finite, or within 2^±200 of 1. Only the
// last step can round.
SUMAC_HD_INLINE double TimesPowerOfTwo(double x, int64_t exponent) {
  exponent = exponent < -1400 ? -1400 : exponent;
  exponent = exponent > 1400 ? 1400 : exponent;
  const int64_t half = exponent >> 1;
  return x * PowerOfTwo(half) * PowerOfTwo(exponent - half);
}

// mantissa * 2^exponent.
struct FloatProduct {
  double mantissa;
  int64_t exponent;

  SUMAC_HD_INLINE static FloatProduct Normalized(double mantissa, int64_t exponent) {
    const int64_t taken = ExponentOf(mantissa);
    return {mantissa * PowerOfTwo(-taken), exponent + taken};
  }

  SUMAC_HD_INLINE static FloatProduct Start() { return {1, 0}; }
  SUMAC_HD_INLINE static FloatProduct Of(double x, int64_t /*index*/) { return Normalized(x, 0); }
  SUMAC_HD_INLINE static FloatProduct Merge(FloatProduct a, FloatProduct b) {
    return Normalized(a.mantissa * b.mantissa, a.exponent + b.exponent);
  }

  SUMAC_HD_INLINE Real ToReal(int64_t count, const Finishing& f) const {
    if (!f.quantized || count == 0) return {TimesPowerOfTwo(mantissa, exponent)};
    // Every factor lacks the scale. The last of them is left for Real to apply.
    FloatProduct product = *this;
    FloatProduct power = Of(f.scale, 0);
    for (int64_t left = count - 1; left != 0; left >>= 1) {
      if ((left & 1) != 0) product = Merge(product, power);
      power = Merge(power, power);
    }
    return {TimesPowerOfTwo(product.mantissa, product.exponent), f.scale};
  }
};

// (real + imag i) * 2^exponent.
struct ComplexProduct {
  double real;
  double imag;
  int64_t exponent;

  SUMAC_HD_INLINE static ComplexProduct Normalized(double real, double imag, int64_t exponent) {
    const int64_t taken = ExponentOf(fabs(real) > fabs(imag) ? real : imag);
    return {real * PowerOfTwo(-taken), imag * PowerOfTwo(-taken), exponent + taken};
  }

  SUMAC_HD_INLINE static ComplexProduct Start() { return {1, 0, 0}; }
  SUMAC_HD_INLINE static ComplexProduct Of(Complex x, int64_t /*index*/) {
    return Normalized(x.real, x.imag, 0);
  }
  SUMAC_HD_INLINE static ComplexProduct Merge(const ComplexProduct& a, const ComplexProduct& b) {
    return Normalized(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real,
                      a.exponent + b.exponent);
  }

  SUMAC_HD_INLINE Complex ToComplex(int64_t /*count*/, const Finishing& /*f*/) const {
    return {TimesPowerOfTwo(real, exponent), TimesPowerOfTwo(imag, exponent)};
  }
};

// A sign and a magnitude that saturates. A zero factor still makes a saturated product zero.
struct IntegerProduct {
  uint64_t magnitude;  // Not zero where `too_large`.
  // 0 or 1. As wide as they are, they leave no padding in a saved state.
  uint32_t negative;
  uint32_t too_large;

  SUMAC_HD_INLINE static IntegerProduct Start() { return {1, false, false}; }
  SUMAC_HD_INLINE static IntegerProduct Of(uint64_t x, int64_t /*index*/) {
    return {x, false, false};
  }
  SUMAC_HD_INLINE static IntegerProduct Of(int64_t x, int64_t /*index*/) {
    const auto bits = static_cast<uint64_t>(x);
    return {x < 0 ? 0 - bits : bits, x < 0, false};
  }
  SUMAC_HD_INLINE static IntegerProduct Merge(IntegerProduct a, IntegerProduct b) {
    const unsigned __int128 product = static_cast<unsigned __int128>(a.magnitude) * b.magnitude;
    const bool too_large = product != 0 && (a.too_large || b.too_large || product >> 64 != 0);
    return {too_large ? 1 : static_cast<uint64_t>(product), a.negative != b.negative, too_large};
  }

  SUMAC_HD_INLINE Exact ToExact(int64_t /*count*/, const Finishing& /*f*/) const {
    if (too_large) return {0, 1};
    if (negative && magnitude != 0) return {0 - magnitude, -1};
    return {magnitude, 0};
  }
};

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_PRODUCTS_H_
