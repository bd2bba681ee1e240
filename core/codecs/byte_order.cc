#include "core/codecs/byte_order.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codecs/byte_order.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr size_t kLanes = hn::MaxLanes(kBytes);

template <class Word>
void SwapEach(uint8_t* bytes, size_t size) {
  const hn::ScalableTag<Word> words;
  size_t at = 0;
  for (; at + kLanes <= size; at += kLanes) {
    const auto swapped = hn::ReverseLaneBytes(hn::BitCast(words, hn::LoadU(kBytes, bytes + at)));
    hn::StoreU(hn::BitCast(kBytes, swapped), kBytes, bytes + at);
  }
  for (; at < size; at += sizeof(Word)) std::reverse(bytes + at, bytes + at + sizeof(Word));
}

void Swap(int64_t width, uint8_t* bytes, size_t size) {
  if (width == 2) SwapEach<uint16_t>(bytes, size);
  if (width == 4) SwapEach<uint32_t>(bytes, size);
  if (width == 8) SwapEach<uint64_t>(bytes, size);
}

// Takes one vector from each of kWidth planes, which lie `count` bytes apart.
template <size_t kWidth>
HWY_INLINE void InterleaveVectors(const uint8_t* in, size_t count, uint8_t* out) {
  hn::Vec<decltype(kBytes)> v[kWidth];
  HWY_UNROLL(8)
  for (size_t i = 0; i < kWidth; ++i) v[i] = hn::LoadU(kBytes, in + i * count);
  HWY_UNROLL(3)
  for (size_t round = 1; round < kWidth; round *= 2) {
    hn::Vec<decltype(kBytes)> next[kWidth];
    HWY_UNROLL(4)
    for (size_t i = 0; i < kWidth / 2; ++i) {
      next[2 * i] = hn::InterleaveWholeLower(kBytes, v[i], v[i + kWidth / 2]);
      next[2 * i + 1] = hn::InterleaveWholeUpper(kBytes, v[i], v[i + kWidth / 2]);
    }
    HWY_UNROLL(8)
    for (size_t i = 0; i < kWidth; ++i) v[i] = next[i];
  }
  HWY_UNROLL(8)
  for (size_t i = 0; i < kWidth; ++i) hn::StoreU(v[i], kBytes, out + i * kLanes);
}

void Interleave(const uint8_t* in, size_t count, size_t width, uint8_t* out) {
  size_t i = 0;
  for (; width == 2 && i + kLanes <= count; i += kLanes)
    InterleaveVectors<2>(in + i, count, out + 2 * i);
  for (; width == 4 && i + kLanes <= count; i += kLanes)
    InterleaveVectors<4>(in + i, count, out + 4 * i);
  for (; width == 8 && i + kLanes <= count; i += kLanes)
    InterleaveVectors<8>(in + i, count, out + 8 * i);
  for (; i < count; ++i) {
    for (size_t byte = 0; byte < width; ++byte) out[i * width + byte] = in[byte * count + i];
  }
}

}  // namespace
}  // namespace sumac::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sumac {

HWY_EXPORT(Swap);
void SwapBytes(DType dtype, std::span<std::byte> elements) {
  const int64_t width = SizeOf(dtype) / (IsComplex(dtype) ? 2 : 1);
  HWY_DYNAMIC_DISPATCH(Swap)(width, reinterpret_cast<uint8_t*>(elements.data()), elements.size());
}

HWY_EXPORT(Interleave);
void Unshuffle(std::span<const std::byte> in, int64_t element_size, std::byte* out) {
  const size_t count = in.size() / element_size;
  HWY_DYNAMIC_DISPATCH(Interleave)(reinterpret_cast<const uint8_t*>(in.data()), count, element_size,
                                   reinterpret_cast<uint8_t*>(out));
  std::ranges::copy(in.subspan(count * element_size), out + count * element_size);
}

}  // namespace sumac
#endif
