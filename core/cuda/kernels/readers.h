// Decodes elements for the folds. A reader names the `Bits` that it loads and the `Value` that it
// makes of them; dtypes of one size and family share one, told apart by the launch's ElementFormat.

#ifndef SUMAC_CORE_CUDA_KERNELS_READERS_H_
#define SUMAC_CORE_CUDA_KERNELS_READERS_H_

#include <cstdint>
#include <type_traits>

#include "core/cuda/launch.h"
#include "core/ops/wide.h"
#include "core/tensor/small_floats.h"

namespace sumac::cuda {

// The register that holds `Bits`.
template <class Bits>
using Word = std::conditional_t<sizeof(Bits) == 8, uint64_t, uint32_t>;

SUMAC_HD_INLINE float HalfToFloat(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return static_cast<float>(Float16::Decode(bits));
#endif
}

// `x`, its magnitude or its negative, as `format` says.
template <class Value>
SUMAC_HD_INLINE Value WithSign(Value x, const ElementFormat& format) {
  using Bits = Word<Value>;
  constexpr int kLow = 8 * sizeof(Value) - 32;
  const Bits keep = ~(Bits{~format.keep_sign} << kLow);
  return BitsAs<Value>((BitsAs<Bits>(x) & keep) ^ (Bits{format.flip_sign} << kLow));
}

// An integer moved up to be unsigned, which keeps its order. A true bool is 1.
template <class Bits>
SUMAC_HD_INLINE Word<Bits> Biased(Bits bits, const ElementFormat& format) {
  Word<Bits> word = bits;
  if constexpr (sizeof(Bits) == 1) word = word < format.cap ? word : format.cap;
  return word ^ static_cast<Word<Bits>>(format.sign);
}

template <class B, class V, bool kNan>
struct ReaderOf {
  using Bits = B;
  using Value = V;
  static constexpr bool kHasNan = kNan;
  // Whether sums of a run need to carry their rounding errors: a plain double is accurate enough
  // for the narrow floats, and exact for the narrow integers.
  static constexpr bool kNeedsCare = std::is_same_v<V, double> && sizeof(B) >= 4;

  SUMAC_HD_INLINE static bool Skips(V x, const ElementFormat& format) {
    return kNan && format.skip_nan && IsNan(x);
  }
};

struct Float8Reader : ReaderOf<uint8_t, float, true> {
  // e5m2 is the top of a float16. e4m3fn, shifted into one, is 2^8 too small.
  SUMAC_HD_INLINE static float Read(uint32_t bits, const ElementFormat& format) {
    if (format.dtype == DType::kFloat8E5m2) return HalfToFloat(static_cast<uint16_t>(bits << 8));
    if (format.dtype != DType::kFloat8E4m3fn) return ReadWithOneNan(bits, format.dtype);
    const float value = HalfToFloat(static_cast<uint16_t>((bits + (bits & 0x80)) << 7)) * 256;
    return (bits & 0x7f) == 0x7f ? static_cast<float>(kNan) : value;
  }

  // These three do not all fit a float16, and so are shifted into a float32.
  SUMAC_HD_INLINE static float ReadWithOneNan(uint32_t bits, DType dtype) {
    if (dtype == DType::kFloat8E8m0fnu) {
      const auto value = BitsAs<float>(bits == 0 ? 1U << 22 : bits << 23);
      return bits == Float8E8m0fnu::kNan ? static_cast<float>(kNan) : value;
    }
    const bool e4m3 = dtype == DType::kFloat8E4m3fnuz;
    const auto tiny = BitsAs<float>((bits & 0x80) << 24 | (bits & 0x7f) << (e4m3 ? 20 : 21));
    return bits == 0x80 ? static_cast<float>(kNan) : tiny * (e4m3 ? 0x1p119F : 0x1p111F);
  }
};

struct Float16Reader : ReaderOf<uint16_t, float, true> {
  SUMAC_HD_INLINE static float Read(uint16_t bits, const ElementFormat& format) {
    const float half = HalfToFloat(bits);
    return format.dtype == DType::kFloat16 ? half : BitsAs<float>(uint32_t{bits} << 16);
  }
};

template <class Float>
struct FloatReader : ReaderOf<Word<Float>, Float, true> {
  SUMAC_HD_INLINE static Float Read(Word<Float> bits, const ElementFormat& /*format*/) {
    return BitsAs<Float>(bits);
  }
};

// Gives an integer less its zero point, as a double.
template <class Bits>
struct IntegerReader : ReaderOf<Bits, double, false> {
  SUMAC_HD_INLINE static double Read(Bits bits, const ElementFormat& format) {
    if constexpr (sizeof(Bits) == 8) {
      return format.sign != 0 ? static_cast<double>(static_cast<int64_t>(bits))
                              : static_cast<double>(bits);
    } else {
      // Cheaper than a conversion: the low bits of 2^52 count ones.
      const auto raised = BitsAs<double>(BitsAs<uint64_t>(0x1p52) | Biased(bits, format));
      return raised - (0x1p52 + format.offset);
    }
  }
};

// For the variance of 64-bit integers, which must not be rounded before they are subtracted.
struct BiasedReader : ReaderOf<uint64_t, uint64_t, false> {
  static constexpr bool kNeedsCare = true;

  SUMAC_HD_INLINE static uint64_t Read(uint64_t bits, const ElementFormat& format) {
    return Biased(bits, format);
  }
};

template <class Float>
struct ComplexReader {
  struct alignas(2 * sizeof(Float)) Bits {
    Float real;
    Float imag;
  };

  SUMAC_HD_INLINE static Complex Read(Bits bits, const ElementFormat& /*format*/) {
    return {bits.real, bits.imag};
  }
  SUMAC_HD_INLINE static bool Skips(Complex x, const ElementFormat& format) {
    return format.skip_nan && (IsNan(x.real) || IsNan(x.imag));
  }
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_READERS_H_
