// Converts the 8- and 16-bit float formats, held as their bits, to and from double.

#ifndef SUMAC_CORE_TENSOR_SMALL_FLOATS_H_
#define SUMAC_CORE_TENSOR_SMALL_FLOATS_H_

#include <cmath>
#include <cstdint>
#include <cstring>

#include "core/tensor/host_device.h"

namespace sumac {

// std::bit_cast for device code too.
template <class To, class From>
SUMAC_HD_INLINE To BitsAs(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// 2^exponent, for an exponent in [-1022, 1023].
SUMAC_HD_INLINE double PowerOfTwo(int64_t exponent) {
  return BitsAs<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

// A binary float with a sign bit. One without infinities has a single NaN, of all ones.
template <int kExponentBits, int kMantissaBits, bool kHasInfinity = true>
struct SmallFloat {
  static constexpr uint32_t kSign = 1U << (kExponentBits + kMantissaBits);
  static constexpr uint32_t kNan = kSign - 1;
  // What a value too large for the format becomes.
  static constexpr uint32_t kOverflow = kHasInfinity ? kSign - (1U << kMantissaBits) : kNan;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;

  // Exact.
  SUMAC_HD_INLINE static double Decode(uint32_t bits) {
    const uint32_t magnitude = bits & kNan;
    // Normal numbers have a hidden leading one; subnormal ones share the least normal exponent.
    const uint32_t field = magnitude >> kMantissaBits;
    const uint32_t exponent = field == 0 ? 1 : field;
    const auto mantissa = static_cast<int32_t>(magnitude - ((exponent - 1) << kMantissaBits));
    double value = mantissa * PowerOfTwo(static_cast<int64_t>(exponent) - kBias - kMantissaBits);
    if (magnitude >= kOverflow) value = kHasInfinity && magnitude == kOverflow ? INFINITY : NAN;
    return (bits & kSign) != 0 ? -value : value;
  }

  // Rounds once, to the nearest, ties to even.
  SUMAC_HD_INLINE static uint32_t Encode(double value) {
    const auto bits = BitsAs<uint64_t>(value);
    const uint64_t sign = (bits >> 63) * kSign;
    int64_t exponent = static_cast<int64_t>((bits >> 52) & 0x7ff) - 1023;
    exponent = exponent < 1 - kBias ? 1 - kBias : exponent;
    exponent = exponent > kBias + 2 ? kBias + 2 : exponent;
    // Adding this leaves the value, rounded to a whole number of our last places, in the low bits.
    const double shifter = PowerOfTwo(exponent + 52 - kMantissaBits);
    const int64_t units = BitsAs<int64_t>(fabs(value) + shifter) - BitsAs<int64_t>(shifter);
    int64_t magnitude = units + ((exponent + kBias - 1) << kMantissaBits);
    magnitude = magnitude > int64_t{kOverflow} ? int64_t{kOverflow} : magnitude;
    magnitude = value != value ? int64_t{kNan} : magnitude;
    return static_cast<uint32_t>(sign | static_cast<uint64_t>(magnitude));
  }
};

using Float16 = SmallFloat<5, 10>;
using Bfloat16 = SmallFloat<8, 7>;
using Float8E5m2 = SmallFloat<5, 2>;
using Float8E4m3fn = SmallFloat<4, 3, false>;

// A byte with no infinity, whose one NaN has the bits that a negative zero would have.
template <int kExponentBits, int kMantissaBits>
struct Float8Fnuz {
  static constexpr uint32_t kNan = 0x80;
  static constexpr int kBias = 1 << (kExponentBits - 1);
  // A further bit of exponent leaves every code finite. It also raises the bias.
  using Wider = SmallFloat<kExponentBits + 1, kMantissaBits>;

  // Exact.
  SUMAC_HD_INLINE static double Decode(uint32_t bits) {
    if (bits == kNan) return NAN;
    const double value = Wider::Decode(bits & 0x7f) * PowerOfTwo(Wider::kBias - kBias);
    return bits > kNan ? -value : value;
  }

  // Rounds once, to the nearest, ties to even. A value that is too large becomes NaN.
  SUMAC_HD_INLINE static uint32_t Encode(double value) {
    const uint32_t magnitude = Wider::Encode(fabs(value) * PowerOfTwo(kBias - Wider::kBias));
    if (magnitude >= kNan) return kNan;
    return value < 0 && magnitude != 0 ? magnitude | 0x80 : magnitude;
  }
};

using Float8E4m3fnuz = Float8Fnuz<4, 3>;
using Float8E5m2fnuz = Float8Fnuz<5, 2>;

// A byte that holds a power of two, from 2^-127 to 2^127, or NaN. It has no sign and no zero.
struct Float8E8m0fnu {
  static constexpr uint32_t kNan = 0xff;

  SUMAC_HD_INLINE static double Decode(uint32_t bits) {
    return bits == kNan ? NAN : PowerOfTwo(static_cast<int64_t>(bits) - 127);
  }

  // Rounds to the nearest, ties upward. A value that is too large or not positive becomes NaN.
  SUMAC_HD_INLINE static uint32_t Encode(double value) {
    if (!(value > 0 && value < 0x1.8p127)) return kNan;
    const auto field = static_cast<int32_t>((BitsAs<uint64_t>(value) + (uint64_t{1} << 51)) >> 52);
    return field < 1023 - 127 ? 0 : field - (1023 - 127);
  }
};

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_SMALL_FLOATS_H_
