// The compiler vectorizes these for each target.

#include "core/sweep/loops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/sweep/loops.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::sweep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
const T* As(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

template <class In, class Out, class Step>
HWY_INLINE void Map(const In* HWY_RESTRICT in, int64_t count, Out* HWY_RESTRICT out, Step step) {
  for (int64_t i = 0; i < count; ++i) out[i] = step(in[i]);
}

// Calls `visit` with an unsigned integer of that size.
template <class Visit>
HWY_INLINE auto BySize(int64_t size, Visit visit) {
  if (size == 1) return visit(uint8_t{});
  if (size == 2) return visit(uint16_t{});
  return size == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

int64_t Count(const uint8_t* mask, int64_t count) {
  const hn::ScalableTag<uint8_t> d;
  const hn::Repartition<uint64_t, decltype(d)> wide;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
  auto sums = hn::Zero(wide);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    sums = hn::Add(sums, hn::SumsOf8(hn::LoadU(d, mask + i)));
  auto total = static_cast<int64_t>(hn::ReduceSum(wide, sums));
  for (; i < count; ++i) total += mask[i];
  return total;
}

void CountEach(const uint8_t* HWY_RESTRICT mask, int64_t count, uint16_t* HWY_RESTRICT counts) {
  for (int64_t i = 0; i < count; ++i) counts[i] += mask[i];
}

template <class T>
void TestFloats(Test test, const T* in, int64_t count, uint8_t* out) {
  if (test == Test::kNotNan)
    return Map(in, count, out, [](T x) HWY_ATTR { return !std::isnan(x); });
  // Of an operand, where a NaN can only be a missing value or a fault.
  if (test == Test::kNotZero)
    return Map(in, count, out, [](T x) HWY_ATTR { return std::abs(x) > 0; });
  Map(in, count, out, [](T x) HWY_ATTR { return !(std::abs(x) <= std::numeric_limits<T>::max()); });
}

template <class T>
void TestComplex(const T* in, int64_t count, uint8_t* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = !std::isunordered(in[2 * i], in[2 * i + 1]);
}

int64_t TestAll(Test test, DType dtype, uint64_t mark, const std::byte* in, const uint8_t* within,
                int64_t count, uint8_t* out) {
  if (IsComplex(dtype)) {
    dtype == DType::kComplex64 ? TestComplex(As<float>(in), count, out)
                               : TestComplex(As<double>(in), count, out);
  } else if (IsFloat(dtype) && test != Test::kNotMark) {
    dtype == DType::kFloat32 ? TestFloats(test, As<float>(in), count, out)
                             : TestFloats(test, As<double>(in), count, out);
  } else {
    BySize(SizeOf(dtype), [&]<class T>(T) HWY_ATTR {
      const auto other = static_cast<T>(test == Test::kNotMark ? mark : 0);
      Map(As<T>(in), count, out, [other](T x) HWY_ATTR { return x != other; });
    });
  }
  for (int64_t i = 0; within != nullptr && i < count; ++i) out[i] &= within[i];
  return Count(out, count);
}

template <class T>
void FillAs(const T* HWY_RESTRICT in, const uint8_t* HWY_RESTRICT keep, T fill, int64_t count,
            T* HWY_RESTRICT out) {
  for (int64_t i = 0; i < count; ++i) {
    const T x = in[i];
    out[i] = keep[i] != 0 ? x : fill;
  }
}

void Fill(int64_t size, const std::byte* in, const uint8_t* keep, const std::byte* fill,
          int64_t count, std::byte* out) {
  if (size == 16) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(out + 16 * i, keep[i] != 0 ? in + 16 * i : fill, 16);
    return;
  }
  BySize(size, [&]<class T>(T value) HWY_ATTR {
    std::memcpy(&value, fill, sizeof value);
    FillAs(As<T>(in), keep, value, count, reinterpret_cast<T*>(out));
  });
}

template <size_t kSize>
void GatherAs(const std::byte* HWY_RESTRICT in, int64_t step, int64_t count,
              std::byte* HWY_RESTRICT out) {
  if (step == 0) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * kSize, in, kSize);
    return;
  }
  HWY_UNROLL(4)
  for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * kSize, in + i * step * kSize, kSize);
}

void Gather(int64_t size, const std::byte* in, int64_t step, int64_t count, std::byte* out) {
  if (step == 1) {
    std::memcpy(out, in, count * size);
  } else if (size == 16) {
    GatherAs<16>(in, step, count, out);
  } else {
    BySize(size, [&]<class T>(T) HWY_ATTR { GatherAs<sizeof(T)>(in, step, count, out); });
  }
}

void ToDoubles(DType dtype, const std::byte* in, int64_t count, double* out) {
  const auto convert = [&]<class T>(T) HWY_ATTR {
    Map(As<T>(in), count, out, [](T x) HWY_ATTR { return static_cast<double>(x); });
  };
  if (dtype == DType::kFloat32) return convert(float{});
  if (dtype == DType::kFloat64) return convert(double{});
  BySize(SizeOf(dtype), [&]<class T>(T x) HWY_ATTR {
    IsSigned(dtype) ? convert(std::make_signed_t<T>()) : convert(x);
  });
}

template <class T>
void AbsoluteFloats(bool complex, const T* in, int64_t count, T* out) {
  if (!complex) return Map(in, count, out, [](T x) HWY_ATTR { return std::abs(x); });
  for (int64_t i = 0; i < count; ++i) {
    // The magnitude of an infinite part would hide a NaN in the other.
    const bool nan = std::isunordered(in[2 * i], in[2 * i + 1]);
    out[i] = nan ? std::numeric_limits<T>::quiet_NaN() : std::hypot(in[2 * i], in[2 * i + 1]);
  }
}

void Absolute(DType dtype, const std::byte* in, int64_t count, std::byte* out) {
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) {
    return AbsoluteFloats(IsComplex(dtype), As<float>(in), count, reinterpret_cast<float*>(out));
  }
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) {
    return AbsoluteFloats(IsComplex(dtype), As<double>(in), count, reinterpret_cast<double*>(out));
  }
  BySize(SizeOf(dtype), [&]<class T>(T) HWY_ATTR {
    Map(As<T>(in), count, reinterpret_cast<T*>(out),
        [](T x) HWY_ATTR { return static_cast<T>(x >> (8 * sizeof(T) - 1) != 0 ? 0 - x : x); });
  });
}

template <class T>
void SubtractAs(const T* HWY_RESTRICT a, const T* HWY_RESTRICT b, int64_t b_step, int64_t count,
                T* HWY_RESTRICT out) {
  if (b_step == 0) return Map(a, count, out, [y = *b](T x) HWY_ATTR { return x - y; });
  for (int64_t i = 0; i < count; ++i) out[i] = a[i] - b[i];
}

void Subtract(DType dtype, const std::byte* a, const std::byte* b, int64_t b_step, int64_t count,
              std::byte* out) {
  if (dtype == DType::kFloat32) {
    return SubtractAs(As<float>(a), As<float>(b), b_step, count, reinterpret_cast<float*>(out));
  }
  SubtractAs(As<double>(a), As<double>(b), b_step, count, reinterpret_cast<double*>(out));
}

void Multiply(const double* a, const double* b, int64_t b_step, int64_t count,
              double* HWY_RESTRICT out) {
  if (b_step == 0) return Map(a, count, out, [y = *b](double x) HWY_ATTR { return x * y; });
  for (int64_t i = 0; i < count; ++i) out[i] = a[i] * b[i];
}

void Root(const double* in, int64_t count, double* out) {
  Map(in, count, out, [](double x) HWY_ATTR { return std::sqrt(x); });
}

void ToKeys(DType dtype, const std::byte* in, int64_t count, std::byte* keys) {
  BySize(SizeOf(dtype), [&]<class T>(T) HWY_ATTR {
    using Key = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    constexpr int kTop = 8 * sizeof(T) - 1;
    const Key always = IsFloat(dtype) || IsSigned(dtype) ? Key{1} << kTop : 0;
    // A negative float grows as its bits fall.
    const Key if_negative = IsFloat(dtype) ? ~always : 0;
    Map(As<T>(in), count, reinterpret_cast<Key*>(keys), [=](T x) HWY_ATTR {
      return x ^ always ^ (if_negative & (0 - static_cast<Key>(x >> kTop)));
    });
  });
}

template <class Key>
int64_t NextDigitsOf(const Key* keys, const uint8_t* keep, int64_t count, Key lowest, int shift,
                     int bits, int32_t* digits) {
  const hn::ScalableTag<Key> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  const hn::Rebind<uint32_t, decltype(d)> narrow;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
  const Key end = Key{1} << bits;
  auto* const out = reinterpret_cast<uint32_t*>(digits);
  int64_t found = 0;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto digit =
        hn::ShiftRightSame(hn::Sub(hn::LoadU(d, keys + i), hn::Set(d, lowest)), shift);
    auto wanted = hn::Eq(hn::And(digit, hn::Set(d, 0 - end)), hn::Zero(d));
    if (keep != nullptr)
      wanted =
          hn::AndNot(hn::Eq(hn::PromoteTo(d, hn::LoadU(bytes, keep + i)), hn::Zero(d)), wanted);
    if constexpr (sizeof(Key) == 4) {
      found += hn::CompressStore(digit, wanted, d, out + found);
    } else {
      hn::StoreU(hn::TruncateTo(narrow, hn::Compress(digit, wanted)), narrow, out + found);
      found += hn::CountTrue(d, wanted);
    }
  }
  for (; i < count; ++i) {
    const Key digit = (keys[i] - lowest) >> shift;
    if (digit < end && (keep == nullptr || keep[i] != 0)) out[found++] = digit;
  }
  return found;
}

int64_t NextDigits(int64_t size, const std::byte* keys, const uint8_t* keep, int64_t count,
                   uint64_t lowest, int shift, int bits, int32_t* digits) {
  return size == 4
             ? NextDigitsOf<uint32_t>(As<uint32_t>(keys), keep, count, lowest, shift, bits, digits)
             : NextDigitsOf<uint64_t>(As<uint64_t>(keys), keep, count, lowest, shift, bits, digits);
}

bool AllWithin(const double* in, int64_t count, double least) {
  int64_t within = 0;
  for (int64_t i = 0; i < count; ++i) {
    within += static_cast<int64_t>(in[i] >= least) &
              static_cast<int64_t>(in[i] <= std::numeric_limits<double>::max());
  }
  return within == count;
}

bool GuessBins(const double* in, int64_t count, double start, double scale, int32_t bins,
               int32_t* out) {
  const double end = bins;
  Map(in, count, out, [=](double x) HWY_ATTR {
    const double given = (x - start) * scale;
    // A NaN goes below the first bin.
    const double raised = given > -0.5 ? given : -0.5;
    const double at = raised < end + 0.5 ? raised : end + 0.5;
    const double whole = std::floor(at + kNearEdge);
    const double sure = whole < end ? whole : -1;
    return static_cast<int32_t>(at - whole < kNearEdge ? -2 - whole : sure);
  });
  int32_t least = 0;
  for (int64_t i = 0; i < count; ++i) least = std::min(least, out[i]);
  return least >= -1;
}

const Loops& Find() {
  static constexpr Loops kLoops = {&TestAll,   &Fill,      &Gather, &ToDoubles, &Absolute,
                                   &Subtract,  &Multiply,  &Root,   &ToKeys,    &NextDigits,
                                   &AllWithin, &GuessBins, &Count,  &CountEach};
  return kLoops;
}

}  // namespace
}  // namespace sumac::sweep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sumac::sweep {

HWY_EXPORT(Find);
const Loops& FindLoops() { return HWY_DYNAMIC_DISPATCH(Find)(); }

}  // namespace sumac::sweep
#endif
