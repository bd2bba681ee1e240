// Loads elements of any dtype into the lanes that a kernel computes in.

#ifndef SUMAC_CORE_CPU_KERNELS_LOAD_INL_H_
#define SUMAC_CORE_CPU_KERNELS_LOAD_INL_H_

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/tensor/dtype.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The elements that have no C++ type of their own.
enum class BoolByte : uint8_t {};
enum class E4m3Byte : uint8_t {};
enum class E5m2Byte : uint8_t {};
enum class E4m3FnuzByte : uint8_t {};
enum class E5m2FnuzByte : uint8_t {};
enum class E8m0Byte : uint8_t {};
using hwy::bfloat16_t;
using hwy::float16_t;

// Float32 lanes from the bits of float16. Highway's own conversion knows neither infinity nor NaN
// on targets that have no instruction for it.
template <class D, class Bits>
HWY_INLINE hn::VFromD<D> FromFloat16(D d, Bits bits) {
#if HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_EMU128
  const hn::RebindToSigned<D> di;
  const auto wide = hn::PromoteTo(di, hn::BitCast(hn::Rebind<int16_t, D>(), bits));
  const auto magnitude = hn::ShiftLeft<13>(hn::And(wide, hn::Set(di, 0x7fff)));
  const auto size = hn::Mul(hn::BitCast(d, magnitude), hn::Set(d, 0x1p112F));
  const auto special = hn::IfThenElseZero(hn::Ge(size, hn::Set(d, 0x1p16F)), hn::Inf(d));
  return hn::CopySignToAbs(hn::Or(size, special), hn::BitCast(d, wide));
#else
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<float16_t, D>(), bits));
#endif
}

// Float32 lanes from the bytes of a Float8Fnuz, each in an int32 lane.
template <int kExponentBits, int kMantissaBits, class D, class Bits>
HWY_INLINE hn::VFromD<D> FromFnuz(D d, Bits bits) {
  constexpr int kBias = 1 << (kExponentBits - 1);
  const hn::RebindToSigned<D> di;
  const auto magnitude = hn::And(bits, hn::Set(di, 0x7f));
  const auto normal =
      hn::Add(hn::ShiftLeft<23 - kMantissaBits>(magnitude), hn::Set(di, (127 - kBias) << 23));
  const auto subnormal =
      hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 2.0F / (1 << (kBias + kMantissaBits))));
  const auto size = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 1 << kMantissaBits)),
                                   hn::BitCast(di, subnormal), normal);
  const auto value =
      hn::CopySignToAbs(hn::BitCast(d, size), hn::BitCast(d, hn::ShiftLeft<24>(bits)));
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(bits, hn::Set(di, 0x80))), hn::NaN(d), value);
}

// The same for Float8E8m0fnu, which is the exponent of a float32 except for its least value and
// NaN.
template <class D, class Bits>
HWY_INLINE hn::VFromD<D> FromE8m0(D d, Bits bits) {
  const hn::RebindToSigned<D> di;
  const auto value = hn::BitCast(d, hn::Max(hn::ShiftLeft<23>(bits), hn::Set(di, 1 << 22)));
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(bits, hn::Set(di, 0xff))), hn::NaN(d), value);
}

// The lanes of `d`, which are at least as wide as T, from as many elements.
template <class D, class T>
HWY_INLINE hn::VFromD<D> LoadAs(D d, const T* from) {
  using Lane = hn::TFromD<D>;
  if constexpr (std::is_same_v<T, Lane>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_same_v<Lane, double> && sizeof(T) < 4) {
    return hn::PromoteTo(d, LoadAs(hn::Rebind<int32_t, D>(), from));
  } else if constexpr (hwy::IsSpecialFloat<T>()) {
    // As integers, since Highway's own types for them must be aligned.
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
    if constexpr (std::is_same_v<T, float16_t>) return FromFloat16(d, bits);
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<bfloat16_t, D>(), bits));
  } else if constexpr (std::is_same_v<T, E5m2Byte>) {
    // The upper byte of a float16.
    const auto bits = LoadAs(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint8_t*>(from));
    return FromFloat16(d, hn::ShiftLeft<8>(bits));
  } else if constexpr (std::is_same_v<T, E4m3Byte>) {
    // Moved into a float16's fields it is 2^8 too small, and its one NaN is a number.
    const hn::Rebind<int16_t, D> d16;
    const auto moved = hn::ShiftLeft<7>(LoadAs(d16, reinterpret_cast<const int8_t*>(from)));
    const auto all_ones = hn::Set(d16, 0x3f80);
    const auto bits = hn::IfThenElse(hn::Eq(hn::And(moved, all_ones), all_ones),
                                     hn::Set(d16, 0x7e00), hn::AndNot(hn::Set(d16, 0x4000), moved));
    return hn::Mul(FromFloat16(d, bits), hn::Set(d, 256));
  } else if constexpr (std::is_same_v<T, E4m3FnuzByte>) {
    return FromFnuz<4, 3>(d,
                          LoadAs(hn::RebindToSigned<D>(), reinterpret_cast<const uint8_t*>(from)));
  } else if constexpr (std::is_same_v<T, E5m2FnuzByte>) {
    return FromFnuz<5, 2>(d,
                          LoadAs(hn::RebindToSigned<D>(), reinterpret_cast<const uint8_t*>(from)));
  } else if constexpr (std::is_same_v<T, E8m0Byte>) {
    return FromE8m0(d, LoadAs(hn::RebindToSigned<D>(), reinterpret_cast<const uint8_t*>(from)));
  } else if constexpr (std::is_same_v<Lane, float>) {
    return hn::ConvertTo(d, LoadAs(hn::RebindToSigned<D>(), from));
  } else if constexpr (std::is_same_v<T, BoolByte>) {
    return hn::Min(LoadAs(d, reinterpret_cast<const uint8_t*>(from)), hn::Set(d, 1));
  } else if constexpr (sizeof(T) == sizeof(Lane)) {
    return hn::ConvertTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  } else {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  }
}

// Returns `padded`, having made it end in the `total` elements.
template <class T, size_t kLanes>
HWY_NOINLINE const T* PadInFront(const T* from, size_t total, T (&padded)[kLanes]) {
  std::memset(static_cast<void*>(padded), 0, sizeof(padded));
  std::memcpy(padded + kLanes - total, static_cast<const void*>(from), total * sizeof(T));
  return padded;
}

// The last `count` of `total` elements, fewer than a vector holds, with `padding` in front.
template <class D, class T>
HWY_INLINE hn::VFromD<D> LoadLast(D d, const T* from, size_t total, size_t count,
                                  hn::VFromD<D> padding) {
  constexpr size_t kLanes = hn::MaxLanes(D());
  T padded[kLanes];
  const T* last =
      HWY_LIKELY(total >= kLanes) ? from + total - kLanes : PadInFront(from, total, padded);
  return hn::IfThenElse(hn::FirstN(d, kLanes - count), padding, LoadAs(d, last));
}

// The narrowest lanes that compare as elements of type T do.
template <class T>
using LaneOf = std::conditional_t<hwy::IsSpecialFloat<T>(), float,
                                  std::conditional_t<std::is_same_v<T, BoolByte>, uint8_t, T>>;

// Returns `visit(std::type_identity<T>())` for the type T of a dtype's elements, or of their parts.
template <class Visit>
auto VisitElement(DType dtype, Visit visit) {
  using std::type_identity;
  switch (dtype) {
    case DType::kBool:
      return visit(type_identity<BoolByte>());
    case DType::kInt8:
      return visit(type_identity<int8_t>());
    case DType::kInt16:
      return visit(type_identity<int16_t>());
    case DType::kInt32:
      return visit(type_identity<int32_t>());
    case DType::kInt64:
      return visit(type_identity<int64_t>());
    case DType::kUint8:
      return visit(type_identity<uint8_t>());
    case DType::kUint16:
      return visit(type_identity<uint16_t>());
    case DType::kUint32:
      return visit(type_identity<uint32_t>());
    case DType::kUint64:
      return visit(type_identity<uint64_t>());
    case DType::kFloat8E4m3fn:
      return visit(type_identity<E4m3Byte>());
    case DType::kFloat8E5m2:
      return visit(type_identity<E5m2Byte>());
    case DType::kFloat8E4m3fnuz:
      return visit(type_identity<E4m3FnuzByte>());
    case DType::kFloat8E5m2fnuz:
      return visit(type_identity<E5m2FnuzByte>());
    case DType::kFloat8E8m0fnu:
      return visit(type_identity<E8m0Byte>());
    case DType::kFloat16:
      return visit(type_identity<float16_t>());
    case DType::kBfloat16:
      return visit(type_identity<bfloat16_t>());
    case DType::kFloat32:
    case DType::kComplex64:
      return visit(type_identity<float>());
    case DType::kFloat64:
    case DType::kComplex128:
      break;
  }
  return visit(type_identity<double>());
}

template <class T>
concept WideFloat = std::is_floating_point_v<T>;
template <class T>
concept HalfFloat = hwy::IsSpecialFloat<T>();
template <class T>
concept IntegerOrBool = std::is_integral_v<T> || std::is_same_v<T, BoolByte>;

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_LOAD_INL_H_
