#include "core/codecs/decode.h"

#include <algorithm>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codecs/decode.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Codes are widened this many at a time, so that they stay in L1.
constexpr int64_t kBlock = 1024;

template <class T>
HWY_INLINE T LoadOne(const std::byte* from, int64_t i) {
  T x;
  std::memcpy(&x, from + i * sizeof(T), sizeof(T));
  return x;
}

template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const std::byte* from) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(from)));
}

// Exact, for every code that is decoded to a `Value`.
template <class Code, class Value>
void Widen(const std::byte* codes, int64_t count, Value* wide) {
  const hn::ScalableTag<Value> d;
  const hn::Rebind<Code, decltype(d)> narrow;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto x = LoadBytes(narrow, codes + i * sizeof(Code));
    if constexpr (sizeof(Value) == 8) {
      hn::StoreU(hn::PromoteTo(d, x), d, wide + i);
    } else {
      hn::StoreU(hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<decltype(d)>(), x)), d,
                 wide + i);
    }
  }
  for (; i < count; ++i) wide[i] = static_cast<Value>(LoadOne<Code>(codes, i));
}

void Widen(DType dtype, const std::byte* codes, int64_t count, float* wide) {
  if (dtype == DType::kInt8) return Widen<int8_t>(codes, count, wide);
  if (dtype == DType::kUint8) return Widen<uint8_t>(codes, count, wide);
  if (dtype == DType::kInt16) return Widen<int16_t>(codes, count, wide);
  if (dtype == DType::kUint16) return Widen<uint16_t>(codes, count, wide);
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
  int64_t i = 0;
  for (; dtype == DType::kBfloat16 && i + kLanes <= count; i += kLanes) {
    hn::StoreU(
        hn::PromoteTo(d, LoadBytes(hn::Rebind<hwy::bfloat16_t, decltype(d)>(), codes + 2 * i)), d,
        wide + i);
  }
  // Without F16C, Highway does not widen infinities and NaNs.
  for (; HWY_TARGET == HWY_AVX2 && dtype == DType::kFloat16 && i + kLanes <= count; i += kLanes) {
    hn::StoreU(
        hn::PromoteTo(d, LoadBytes(hn::Rebind<hwy::float16_t, decltype(d)>(), codes + 2 * i)), d,
        wide + i);
  }
  for (; i < count; ++i) {
    wide[i] = static_cast<float>(std::get<double>(LoadNumber(dtype, codes + i * SizeOf(dtype))));
  }
}

void Widen(DType dtype, const std::byte* codes, int64_t count, double* wide) {
  IsSigned(dtype) ? Widen<int32_t>(codes, count, wide) : Widen<uint32_t>(codes, count, wide);
}

template <class T>
T As(Number number) {
  return std::visit([](auto value) { return static_cast<T>(value); }, number);
}

template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> Scale(D d, hn::Vec<D> x, double scale, double offset) {
  const hn::Repartition<double, D> wide;
  const auto apply = [&](auto y) HWY_ATTR {
    return hn::Add(hn::Mul(y, hn::Set(wide, scale)), hn::Set(wide, offset));
  };
  if constexpr (sizeof(T) == 8) {
    return apply(x);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, hn::DemoteTo(half, apply(hn::PromoteUpperTo(wide, x))),
                       hn::DemoteTo(half, apply(hn::PromoteLowerTo(wide, x))));
  }
}

// For codes that are floats already.
template <class T>
class FloatDecoder {
 public:
  static constexpr hn::ScalableTag<T> kD{};
  static constexpr int64_t kLanes = hn::MaxLanes(kD);

  explicit FloatDecoder(const Decoder& decoder)
      : decoder_(decoder),
        least_(As<T>(decoder.least.value_or(-HUGE_VAL))),
        most_(As<T>(decoder.most.value_or(HUGE_VAL))) {
    std::ranges::transform(decoder.missing, missing_, As<T>);
  }

  // `count` is a multiple of kLanes.
  void Run(const std::byte* codes, int64_t count, std::byte* values) const {
    const hn::RebindToUnsigned<hn::ScalableTag<T>> bits;
    const hn::ScalableTag<uint8_t> bytes;
    const auto mark = hn::Set(kD, static_cast<T>(kMissingNan));
    const auto nan = hn::Set(kD, std::numeric_limits<T>::quiet_NaN());
    const auto least = hn::Set(kD, least_);
    const auto most = hn::Set(kD, most_);
    const auto nans_missing = hn::SetMask(kD, decoder_.nan_is_missing);
    const auto marks_missing = hn::SetMask(kD, decoder_.mark_is_missing);
    const size_t listed = decoder_.missing.size();
    const auto first = listed == 0 ? nan : hn::Set(kD, missing_[0]);
    const bool scaled = decoder_.scaled;
    const double scale = decoder_.scale;
    const double offset = decoder_.offset;
    for (int64_t i = 0; i < count; i += kLanes) {
      const auto code = LoadBytes(kD, codes + i * sizeof(T));
      const auto marked =
          hn::RebindMask(kD, hn::Eq(hn::BitCast(bits, code), hn::BitCast(bits, mark)));
      auto missing = hn::Or3(hn::VecFromMask(kD, hn::Eq(code, first)),
                             hn::VecFromMask(kD, hn::Lt(code, least)),
                             hn::VecFromMask(kD, hn::Gt(code, most)));
      missing = hn::Or3(missing, hn::VecFromMask(kD, hn::And(nans_missing, hn::IsNaN(code))),
                        hn::VecFromMask(kD, hn::And(marks_missing, marked)));
      for (size_t m = 1; m < listed; ++m) {
        missing = hn::Or(missing, hn::VecFromMask(kD, hn::Eq(code, hn::Set(kD, missing_[m]))));
      }
      const auto value = scaled ? Scale(kD, code, scale, offset) : code;
      const auto out =
          hn::IfVecThenElse(missing, mark, hn::IfThenElse(hn::IsNaN(value), nan, value));
      hn::StoreU(hn::BitCast(bytes, out), bytes,
                 reinterpret_cast<uint8_t*>(values + i * sizeof(T)));
    }
  }

 private:
  const Decoder& decoder_;
  T least_;
  T most_;
  T missing_[kMaxMissingValues];
};

template <class T>
void DecodeToFloats(const Decoder& decoder, const std::byte* codes, int64_t count,
                    std::byte* values) {
  constexpr int64_t kLanes = FloatDecoder<T>::kLanes;
  const FloatDecoder<T> floats(decoder);
  const int64_t whole = count / kLanes * kLanes;
  const int64_t code_size = SizeOf(decoder.code_dtype);
  const bool wide_already = decoder.code_dtype == decoder.dtype;
  if (wide_already) floats.Run(codes, whole, values);
  for (int64_t i = 0; !wide_already && i < whole; i += kBlock) {
    T wide[kBlock];
    const int64_t size = std::min(kBlock, whole - i);
    Widen(decoder.code_dtype, codes + i * code_size, size, wide);
    floats.Run(reinterpret_cast<std::byte*>(wide), size, values + i * sizeof(T));
  }
  if (whole == count) return;
  T rest[kLanes] = {};
  if (wide_already) {
    std::memcpy(rest, codes + whole * code_size, (count - whole) * code_size);
  } else {
    Widen(decoder.code_dtype, codes + whole * code_size, count - whole, rest);
  }
  floats.Run(reinterpret_cast<std::byte*>(rest), kLanes, reinterpret_cast<std::byte*>(rest));
  std::memcpy(values + whole * sizeof(T), rest, (count - whole) * sizeof(T));
}

// No float holds these exactly, so they are compared as they are.
template <class T>
void DecodeWideIntegers(const Decoder& decoder, const std::byte* codes, int64_t count,
                        std::byte* values) {
  const T least = As<T>(decoder.least.value_or(std::numeric_limits<T>::min()));
  const T most = As<T>(decoder.most.value_or(std::numeric_limits<T>::max()));
  const uint64_t mark = decoder.mark.value_or(0);
  for (int64_t i = 0; i < count; ++i) {
    const T code = LoadOne<T>(codes, i);
    bool missing = code < least || code > most;
    for (const Number& listed : decoder.missing) missing |= code == *std::get_if<T>(&listed);
    const double real = static_cast<double>(code) * decoder.scale + decoder.offset;
    const uint64_t bits = missing ? mark : decoder.scaled ? std::bit_cast<uint64_t>(real) : code;
    std::memcpy(values + i * sizeof(bits), &bits, sizeof(bits));
  }
}

void Decode(const Decoder& decoder, const std::byte* codes, int64_t count, std::byte* values) {
  if (decoder.code_dtype == DType::kInt64)
    return DecodeWideIntegers<int64_t>(decoder, codes, count, values);
  if (decoder.code_dtype == DType::kUint64)
    return DecodeWideIntegers<uint64_t>(decoder, codes, count, values);
  if (decoder.dtype == DType::kFloat32) return DecodeToFloats<float>(decoder, codes, count, values);
  DecodeToFloats<double>(decoder, codes, count, values);
}

}  // namespace
}  // namespace sumac::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sumac {

HWY_EXPORT(Decode);
void DecodeValues(const Decoder& decoder, const std::byte* codes, int64_t count,
                  std::byte* values) {
  HWY_DYNAMIC_DISPATCH(Decode)(decoder, codes, count, values);
}

}  // namespace sumac
#endif
