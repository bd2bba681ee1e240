// Reads one element of a sweep with its operands, by the rules of docs/semantics.md. On the CPU,
// core/sweep/sheet.h does that for many at once.

#ifndef SUMAC_CORE_CUDA_KERNELS_SWEEP_READER_H_
#define SUMAC_CORE_CUDA_KERNELS_SWEEP_READER_H_

#include <cstddef>
#include <cstdint>

#include "core/cuda/kernels/block.h"
#include "core/cuda/kernels/readers.h"
#include "core/cuda/sweep_launch.h"
#include "core/tensor/decoding.h"

namespace sumac::cuda {

struct Offsets {
  int64_t of[Track::kCount] = {};  // NOLINT(modernize-avoid-c-arrays): this is device code.
};

// A value of any dtype.
struct Reading {
  double real = 0;
  double imag = 0;
  // An integer, extended to 64 bits; and what `real` lacks of it.
  uint64_t whole = 0;
  double rest = 0;
  bool missing = false;
};

struct Element {
  Reading value;
  double weight = 1;
  int64_t index = 0;
  uint32_t label = 0;
  bool left_out = false;
};

SUMAC_HD_INLINE double Rounded(double x, bool narrow) {
  return narrow ? static_cast<double>(static_cast<float>(x)) : x;
}

SUMAC_HD_INLINE double FloatOf(uint64_t bits, const LayerFormat& layer) {
  if (layer.size == 4) return BitsAs<float>(static_cast<uint32_t>(bits));
  if (layer.size == 8) return BitsAs<double>(bits);
  ElementFormat format;
  format.dtype = layer.dtype;
  return layer.size == 2 ? Float16Reader::Read(static_cast<uint16_t>(bits), format)
                         : Float8Reader::Read(static_cast<uint32_t>(bits), format);
}

SUMAC_HD_INLINE void SetInteger(uint64_t bits, const LayerFormat& layer, Reading& x) {
  // Without these bits, any integer is a double.
  constexpr uint64_t kLow = 0x7FF;
  x.whole = layer.dtype == DType::kBool ? uint64_t{bits != 0} : (bits ^ layer.sign) - layer.sign;
  const uint64_t top = x.whole & ~kLow;
  const double high =
      layer.sign != 0 ? static_cast<double>(static_cast<int64_t>(top)) : static_cast<double>(top);
  const auto low = static_cast<double>(static_cast<uint32_t>(x.whole & kLow));
  x.real = high + low;
  x.rest = low - (x.real - high);
}

SUMAC_HD_INLINE bool IsMissing(uint64_t bits, const Reading& code, const LayerFormat& layer) {
  const bool real = IsFloat(layer.dtype);
  bool missing = false;
  if (real) {
    const bool marked = bits == (layer.size == 4 ? uint64_t{kMissingBits32} : kMissingBits64);
    missing = code.real < BitsAs<double>(layer.least) || code.real > BitsAs<double>(layer.most) ||
              (layer.nan_is_missing && IsNan(code.real)) || (layer.mark_is_missing && marked);
  } else {
    const uint64_t bias = layer.sign != 0 ? uint64_t{1} << 63 : 0;
    missing =
        (code.whole ^ bias) < (layer.least ^ bias) || (code.whole ^ bias) > (layer.most ^ bias);
  }
  SUMAC_NO_UNROLL
  for (uint32_t i = 0; i < layer.missing_count; ++i) {
    const uint64_t listed = i == 0 ? layer.first_missing : layer.more_missing[i - 1];
    missing |= real ? code.real == BitsAs<double>(listed) : code.whole == listed;
  }
  return missing;
}

SUMAC_HD_INLINE Reading ReadReal(const LayerFormat& layer, int64_t offset) {
  const std::byte* const at = layer.data + offset * layer.size;
  uint64_t bits = 0;
  if (layer.size == 4) {
    bits = Load<uint32_t>(at);
  } else if (layer.size == 8) {
    bits = Load<uint64_t>(at);
  } else {
    bits = layer.size == 2 ? Load<uint16_t>(at) : Load<uint8_t>(at);
  }
  Reading x;
  if (IsFloat(layer.dtype)) {
    x.real = FloatOf(bits, layer);
  } else {
    SetInteger(bits, layer, x);
  }
  if (layer.may_be_missing) x.missing = IsMissing(bits, x, layer);
  if (layer.scaled) {
    x.real = Rounded((x.real - layer.zero_point) * layer.scale + layer.offset, layer.narrow);
    x.rest = 0;
  }
  return x;
}

SUMAC_HD_INLINE Reading ReadComplex(const LayerFormat& layer, int64_t offset) {
  const std::byte* const at = layer.data + offset * layer.size;
  if (layer.dtype == DType::kComplex64) return {Load<float>(at), Load<float>(at + sizeof(float))};
  return {Load<double>(at), Load<double>(at + sizeof(double))};
}

SUMAC_HD_INLINE void Subtract(const Reading& amount, bool narrow, Reading& x) {
  const Total difference =
      Total{Rounded(x.real, narrow), x.rest} + Total{-Rounded(amount.real, narrow), -amount.rest};
  x.real = Rounded(difference.Value(), narrow);
  x.rest = 0;
  x.missing |= amount.missing;
}

SUMAC_HD_INLINE void TakeMagnitude(bool complex, bool narrow, Reading& x) {
  if (complex) {
    // The magnitude of an infinite part would hide a NaN in the other.
    x.real = IsNan(x.real) || IsNan(x.imag) ? kNan : Rounded(hypot(x.real, x.imag), narrow);
    x.imag = 0;
  } else if (x.real < 0) {
    x = {-x.real, 0, 0 - x.whole, -x.rest, x.missing};
  }
}

SUMAC_HD_INLINE void ReadWeight(const SweepLaunch& launch, int64_t offset, Element& element) {
  const Reading weight = ReadReal(launch.layers[Track::kWeights], offset);
  element.weight = weight.missing ? 0 : weight.real;
  element.left_out |= element.weight == 0;
  if (IsFinite(element.weight) && (element.weight >= 0 || launch.negative_weights)) return;
  RaiseTo(&launch.refusals->weight, BitsAs<uint64_t>(element.weight));
}

SUMAC_HD_INLINE void ReadLabel(const SweepLaunch& launch, int64_t offset, Element& element) {
  const Reading label = ReadReal(launch.layers[Track::kGroups], offset);
  const bool none = label.missing || label.real < 0;
  if (!none && label.real < launch.groups) element.label = static_cast<uint32_t>(label.real);
  const bool refused = !none && element.label != label.real;
  element.left_out |= none || refused;
  if (refused) RaiseTo(&launch.refusals->label, BitsAs<uint64_t>(label.real));
}

SUMAC_HD_INLINE Element ReadElement(const SweepLaunch& launch, const Offsets& at) {
  const auto has = [&](int track) { return launch.layers[track].data != nullptr; };
  const LayerFormat& input = launch.layers[Track::kInput];
  const bool complex = IsComplex(input.dtype);
  Element element;
  element.index = launch.first_index + at.of[Track::kIndex];
  Reading& x = element.value;
  x = complex ? ReadComplex(input, at.of[Track::kInput]) : ReadReal(input, at.of[Track::kInput]);
  if (has(Track::kMinus)) {
    Subtract(ReadReal(launch.layers[Track::kMinus], at.of[Track::kMinus]), launch.narrow, x);
  }
  if (launch.absolute) TakeMagnitude(complex, launch.narrow, x);
  element.left_out = x.missing;
  if (has(Track::kWhere)) {
    const Reading where = ReadReal(launch.layers[Track::kWhere], at.of[Track::kWhere]);
    element.left_out |= where.missing || where.real == 0 || IsNan(where.real);
  }
  if (has(Track::kWeights)) ReadWeight(launch, at.of[Track::kWeights], element);
  if (has(Track::kGroups)) ReadLabel(launch, at.of[Track::kGroups], element);
  return element;
}

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_SWEEP_READER_H_
