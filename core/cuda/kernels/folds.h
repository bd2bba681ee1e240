// What a thread keeps in registers while it folds a run of one output's elements. A *fold* has:
//   Bits                        what it loads
//   kLight                      whether it is cheap enough to be worth unrolling
//   Add(bits, index, format)   folds an element; indices ascend, and count within the box
//   Close(first_index, format) the run as a state that merges with others (see carriers.h)
// Runs are no longer than LongestRun (element_format.h), which the accuracy of the plain sums
// relies on.

#ifndef SUMAC_CORE_CUDA_KERNELS_FOLDS_H_
#define SUMAC_CORE_CUDA_KERNELS_FOLDS_H_

#include <cstdint>
#include <type_traits>

#include "core/cuda/kernels/readers.h"
#include "core/ops/visit_state.h"

namespace sumac::cuda {

// A sum of doubles that carries its rounding errors only if it must.
template <bool kCareful>
struct RunningSum {
  Total total;

  SUMAC_HD_INLINE void Add(double x) {
    if constexpr (kCareful) {
      total = total + Total{x, -0.0};
    } else {
      total.rounded += x;
    }
  }
  SUMAC_HD_INLINE void AddSquare(double x) {
    if constexpr (kCareful) {
      Add(x * x);
    } else {
      total.rounded = fma(x, x, total.rounded);
    }
  }
};

// Folds with the state's own steps, where nothing quicker is to be had.
template <class Reader, class S>
struct StateFold {
  using Bits = typename Reader::Bits;
  using State = S;
  static constexpr bool kLight = false;

  State state = State::Start();

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    const auto x = Reader::Read(bits, format);
    if (!Reader::Skips(x, format)) state = State::Merge(state, State::Of(x, 0));
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return state;
  }
};

template <class Reader, bool kSquares>
struct SumFold {
  using Bits = typename Reader::Bits;
  using State = FloatSum<Term::kValue>;
  static constexpr bool kLight = true;

  RunningSum<Reader::kNeedsCare> sum;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    auto x = Reader::Read(bits, format);
    x = Reader::Skips(x, format) ? 0 : x;
    if constexpr (kSquares) {
      sum.AddSquare(x);
    } else {
      sum.Add(WithSign(x, format));
    }
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return {sum.total};
  }
};

template <class Float>
struct ComplexSumFold {
  using Reader = ComplexReader<Float>;
  using Bits = typename Reader::Bits;
  using State = ComplexSum;
  static constexpr bool kLight = true;

  RunningSum<sizeof(Float) == 8> real;
  RunningSum<sizeof(Float) == 8> imag;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    const Complex x = Reader::Read(bits, format);
    if (Reader::Skips(x, format)) return;
    real.Add(x.real);
    imag.Add(x.imag);
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return {real.total, imag.total};
  }
};

// Sums biased integers, and takes the bias out once.
template <class B>
struct IntegerSumFold {
  using Bits = B;
  using State = IntegerSum;
  static constexpr bool kLight = true;
  using Sum = std::conditional_t<sizeof(B) == 8, __int128,
                                 std::conditional_t<sizeof(B) == 4, uint64_t, uint32_t>>;

  Sum sum = 0;
  uint32_t count = 0;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    sum += Biased(bits, format);
    ++count;
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& format) const {
    using Wide = std::conditional_t<sizeof(B) == 8, __int128, int64_t>;
    return {Exact::Of(static_cast<Wide>(sum) - static_cast<Wide>(format.sign) * count)};
  }
};

template <class Reader>
struct ProductFold {
  using Bits = typename Reader::Bits;
  using State = FloatProduct;
  static constexpr bool kLight = sizeof(Bits) >= 4;

  State state = State::Start();

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    auto x = Reader::Read(bits, format);
    x = Reader::Skips(x, format) ? 1 : x;
    if constexpr (std::is_same_v<Reader, FloatReader<double>>) {
      state = State::Merge(state, State::Of(x, 0));
    } else {
      // No other factor can take a mantissa out of a double's range.
      state = State::Normalized(state.mantissa * x, state.exponent);
    }
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return state;
  }
};

template <class B>
struct IntegerProductFold {
  using Bits = B;
  using State = IntegerProduct;
  static constexpr bool kLight = false;

  State state = State::Start();

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    const uint64_t x = Biased(bits, format) - format.sign;
    const bool is_signed = sizeof(B) < 8 || format.sign != 0;
    state =
        State::Merge(state, is_signed ? State::Of(static_cast<int64_t>(x), 0) : State::Of(x, 0));
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return state;
  }
};

// The greatest of the values, of their negatives or of their magnitudes.
template <class Reader>
struct MaxFold {
  using Bits = typename Reader::Bits;
  using Value = typename Reader::Value;
  using State = Extreme<End::kMax, double>;
  static constexpr bool kLight = true;

  Value best = Worst<End::kMax, Value>();

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    const Value x = WithSign(Reader::Read(bits, format), format);
    const bool take = (x > best) | (Reader::kHasNan & !format.skip_nan & IsNan(x));
    best = take ? x : best;
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return {best};
  }
};

template <class Bits>
SUMAC_HD_INLINE Word<Bits> KeyOf(Bits bits, const ElementFormat& format) {
  return (bits & static_cast<Word<Bits>>(format.keep)) ^ static_cast<Word<Bits>>(format.flip);
}

// The greatest key: the min or max of integers, `any` of integers, and `all`.
template <class B>
struct MaxKeyFold {
  using Bits = B;
  using State = Extreme<End::kMax, uint64_t>;
  static constexpr bool kLight = true;

  Word<B> best = 0;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    const Word<B> key = KeyOf(bits, format);
    best = key > best ? key : best;
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return {best};
  }
};

// Presents a float, or its negative, to ArgFold.
template <class Reader>
struct Mirrored : Reader {
  using Wide = double;

  SUMAC_HD_INLINE static auto Read(typename Reader::Bits bits, const ElementFormat& format) {
    return WithSign(Reader::Read(bits, format), format);
  }
};

// Presents an integer's key to ArgFold.
template <class Bits>
struct Keyed : ReaderOf<Bits, Word<Bits>, false> {
  using Wide = uint64_t;

  SUMAC_HD_INLINE static Word<Bits> Read(Bits bits, const ElementFormat& format) {
    const Word<Bits> biased = Biased(bits, format);
    return biased ^ static_cast<Word<Bits>>(format.flip ^ format.sign);
  }
};

template <class Reader>
struct ArgFold {
  using Bits = typename Reader::Bits;
  using Value = typename Reader::Value;
  using State = Arg<End::kMax, typename Reader::Wide>;
  static constexpr bool kLight = true;

  Value best = Worst<End::kMax, Value>();
  int32_t place = -1;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t index, const ElementFormat& format) {
    const Value x = Reader::Read(bits, format);
    const bool take = (Beats<End::kMax>(x, best) | (place < 0)) & !Reader::Skips(x, format);
    best = take ? x : best;
    place = take ? static_cast<int32_t>(index) : place;
  }
  SUMAC_HD_INLINE State Close(int64_t first_index, const ElementFormat& /*format*/) const {
    return {best, place < 0 ? -1 : first_index + place};
  }
};

template <class Reader>
struct MomentsFold {
  using Bits = typename Reader::Bits;
  using Pivot = std::conditional_t<std::is_integral_v<typename Reader::Value>, uint64_t, double>;
  using State = Moments<Pivot>;
  static constexpr bool kLight = !Reader::kNeedsCare;

  Pivot pivot = 0;
  uint32_t count = 0;
  RunningSum<Reader::kNeedsCare> sum;
  RunningSum<Reader::kNeedsCare> squares;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    const auto x = Reader::Read(bits, format);
    if (Reader::Skips(x, format)) return;
    pivot = count == 0 ? x : pivot;
    ++count;
    const double difference = Difference<Pivot>(x, pivot);
    sum.Add(difference);
    squares.AddSquare(difference);
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return State::OfBlock(pivot, count, sum.total.Value(), squares.total.Value());
  }
};

SUMAC_HD_INLINE double Exp(double x) { return exp(x); }
SUMAC_HD_INLINE float Exp(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  return expf(x);
#endif
}

// Sums exp(x - base). The base follows the greatest element only in strides, so that rescaling is
// rare, and the error of each rescaling fades with the next.
template <class Reader>
struct LogSumExpFold {
  using Bits = typename Reader::Bits;
  using Value = typename Reader::Value;
  using State = LogSumExp;
  static constexpr bool kLight = std::is_same_v<Reader, FloatReader<float>>;
  static constexpr Value kStride = 2;

  Value base = Worst<End::kMax, Value>();
  double sum = 0;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    Value x = Reader::Read(bits, format);
    if constexpr (!Reader::kHasNan) x *= format.scale;
    const Value above = x - base;
    const bool near = above <= kStride;
    const double term = Exp(near ? above : -above);
    if (near) {
      sum += term;
    } else if (x > base || (IsNan(x) && !format.skip_nan)) {
      sum = fma(sum, term, 1.0);
      base = x;
    }
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return {base, sum};
  }
};

// Counts the NaNs, or the non-finite elements, of a float or complex dtype.
template <class B>
struct CountFold {
  using Bits = B;
  using State = NanCount;
  static constexpr bool kLight = true;

  uint32_t matches = 0;

  SUMAC_HD_INLINE void Add(Bits bits, uint32_t /*index*/, const ElementFormat& format) {
    if constexpr (std::is_integral_v<B>) {
      matches += KeyOf(bits, format) >= static_cast<Word<B>>(format.threshold) ? 1 : 0;
    } else {
      matches += IsNan(bits.real) || IsNan(bits.imag) ? 1 : 0;
    }
  }
  SUMAC_HD_INLINE State Close(int64_t /*first_index*/, const ElementFormat& /*format*/) const {
    return {matches};
  }
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_FOLDS_H_
