// Kernels that rewrite a tile in scratch space, into a dtype or a layout that a fold is quick on.

#include <algorithm>
#include <array>

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/policy-inl.h"
#include "core/tensor/decoding.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

template <class From, class To>
void Widen(const std::byte* in_bytes, int64_t count, double zero_point, double scale,
           std::byte* out_bytes) {
  const hn::ScalableTag<To> d;
  constexpr int64_t kLanes = hn::MaxLanes(decltype(d)());
  const auto* in = reinterpret_cast<const From*>(in_bytes);
  auto* out = reinterpret_cast<To*>(out_bytes);
  const auto widen = [&](const From* from) HWY_ATTR {
    const auto x = LoadAs(d, from);
    if constexpr (!std::is_integral_v<From> || sizeof(From) > 2) return x;
    return hn::Mul(hn::Sub(x, hn::Set(d, static_cast<To>(zero_point))),
                   hn::Set(d, static_cast<To>(scale)));
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    PrefetchAt(in + i, kPrefetchBytes);
    hn::StoreU(widen(in + i), d, out + i);
  }
  if (i < count) {
    From rest[kLanes] = {};
    std::memcpy(rest, in + i, (count - i) * sizeof(From));
    hn::StoreN(widen(rest), d, out + i, count - i);
  }
}

template <class T, bool kComplex>
void ReplaceNan(const std::byte* in_bytes, int64_t count, double fill, std::byte* out_bytes) {
  const hn::ScalableTag<T> d;
  const size_t size = kComplex ? 2 * count : count;
  const auto* in = reinterpret_cast<const T*>(in_bytes);
  auto* out = reinterpret_cast<T*>(out_bytes);
  const auto real = hn::Set(d, static_cast<T>(fill));
  const auto fills = kComplex ? hn::OddEven(hn::Zero(d), real) : real;
  const auto replace = [&](auto x) HWY_ATTR {
    return hn::IfThenElse(hn::IsEitherNaN(x, kComplex ? hn::Reverse2(d, x) : x), fills, x);
  };
  size_t i = 0;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    PrefetchAt(in + i, kPrefetchBytes);
    hn::StoreU(replace(hn::LoadU(d, in + i)), d, out + i);
  }
  if (i < size) hn::StoreN(replace(hn::LoadN(d, in + i, size - i)), d, out + i, size - i);
}

template <class T>
bool ReplaceMarks(const std::byte* in_bytes, int64_t count, double fill, double nan_fill,
                  std::byte* out_bytes) {
  const hn::ScalableTag<T> d;
  const hn::RebindToUnsigned<decltype(d)> bits;
  const size_t size = count;
  const auto* in = reinterpret_cast<const T*>(in_bytes);
  auto* out = reinterpret_cast<T*>(out_bytes);
  const auto mark = hn::BitCast(bits, hn::Set(d, static_cast<T>(kMissingNan)));
  const auto fills = hn::Set(d, static_cast<T>(fill));
  const auto nan_fills = hn::Set(d, static_cast<T>(nan_fill));
  auto any_nan = hn::MaskFalse(d);
  const auto replace = [&](auto x) HWY_ATTR {
    const auto missing = hn::RebindMask(d, hn::Eq(hn::BitCast(bits, x), mark));
    const auto nan = hn::AndNot(missing, hn::IsNaN(x));
    any_nan = hn::Or(any_nan, nan);
    return hn::IfThenElse(missing, fills, hn::IfThenElse(nan, nan_fills, x));
  };
  size_t i = 0;
  for (; i + hn::Lanes(d) <= size; i += hn::Lanes(d)) {
    PrefetchAt(in + i, kPrefetchBytes);
    hn::StoreU(replace(hn::LoadU(d, in + i)), d, out + i);
  }
  if (i < size) hn::StoreN(replace(hn::LoadN(d, in + i, size - i)), d, out + i, size - i);
  return !hn::AllFalse(d, any_nan);
}

// Shuffles stay within 16-byte blocks, and wider vectors than two of those gain little.
template <class T>
using TransposeTag = hn::CappedTag<T, 32 / sizeof(T)>;
template <class T>
constexpr int64_t kBlockLanes = 16 / sizeof(T);

// Transposes a vector's worth of rows, each of kColumns elements.
template <int64_t kColumns, class T>
HWY_INLINE void Deinterleave(const T* in, T* out, int64_t out_stride) {
  const TransposeTag<T> d;
  hn::Vec<decltype(d)> v[kColumns];
  if constexpr (kColumns == 2) hn::LoadInterleaved2(d, in, v[0], v[1]);
  if constexpr (kColumns == 3) hn::LoadInterleaved3(d, in, v[0], v[1], v[2]);
  if constexpr (kColumns == 4) hn::LoadInterleaved4(d, in, v[0], v[1], v[2], v[3]);
  HWY_UNROLL(4)
  for (int64_t c = 0; c < kColumns; ++c) hn::StoreU(v[c], d, out + c * out_stride);
}

// Transposes 16 bytes of each of a vector's worth of rows, and keeps the first `kept` columns.
template <class T>
HWY_INLINE void TransposeBlock(const T* in, int64_t in_stride, T* out, int64_t out_stride,
                               int64_t kept) {
  constexpr int64_t kSide = kBlockLanes<T>;
  const TransposeTag<T> d;
  const hn::Full128<T> block;
  std::array<hn::Vec<decltype(d)>, kSide> v;
  HWY_UNROLL(16)
  for (int64_t r = 0; r < kSide; ++r) {
    const auto lower = hn::LoadU(block, in + r * in_stride);
    if constexpr (hn::MaxLanes(decltype(d)()) == kSide) {
      v[r] = lower;
    } else {
      v[r] = hn::Combine(d, hn::LoadU(block, in + (r + kSide) * in_stride), lower);
    }
  }
  HWY_UNROLL(4)
  for (int64_t round = 1; round < kSide; round *= 2) {
    const auto before = v;
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kSide / 2; ++r) {
      v[2 * r] = hn::InterleaveLower(d, before[r], before[r + kSide / 2]);
      v[2 * r + 1] = hn::InterleaveUpper(d, before[r], before[r + kSide / 2]);
    }
  }
  HWY_UNROLL(16)
  for (int64_t c = 0; c < kSide; ++c) {
    if (c < kept) hn::StoreU(v[c], d, out + c * out_stride);
  }
}

// Transposes the first `rows` rows, at least a vector's worth. kColumns is 0 for any number. The
// last step in each direction overlaps the one before it.
template <int64_t kColumns, class T>
void TransposeVectors(const T* in, int64_t rows, int64_t columns, T* out, int64_t out_stride) {
  constexpr int64_t kLanes = hn::MaxLanes(TransposeTag<T>());
  if constexpr (kColumns != 0) columns = kColumns;
  // Fewer columns than a block of four has do not come here.
  const int64_t kept = kBlockLanes<T> <= 4 ? kBlockLanes<T> : std::min(columns, kBlockLanes<T>);
  for (int64_t next = 0; next < rows; next += kLanes) {
    const int64_t r = std::min(next, rows - kLanes);
    const T* from = in + r * columns;
    for (size_t line = 0; line < kLanes * columns * sizeof(T); line += kCacheLine) {
      PrefetchAt(from, kPrefetchBytes + line);
    }

    if constexpr (kColumns != 0) {
      Deinterleave<kColumns>(from, out + r, out_stride);
    } else {
      for (int64_t column = 0; column < columns; column += kept) {
        const int64_t c = std::min(column, columns - kept);
        TransposeBlock(from + c, columns, out + c * out_stride + r, out_stride, kept);
      }
    }
  }
}

template <class T>
void Transpose(const std::byte* in_bytes, int64_t rows, int64_t columns, std::byte* out_bytes,
               int64_t out_stride) {
  const auto* in = reinterpret_cast<const T*>(in_bytes);
  auto* out = reinterpret_cast<T*>(out_bytes);
  int64_t done = 0;
  if constexpr (sizeof(T) <= 8) {
    // A block that is wider than a row reads on into the next rows, so the last ones are left over.
    const bool reads_on = columns > 4 && columns * sizeof(T) < 16;
    done = reads_on ? rows - (kBlockLanes<T> - 1) / columns : rows;
    if (columns == 1 || done < static_cast<int64_t>(hn::MaxLanes(TransposeTag<T>()))) {
      done = 0;
    } else if (columns == 2) {
      TransposeVectors<2>(in, done, columns, out, out_stride);
    } else if (columns == 3) {
      TransposeVectors<3>(in, done, columns, out, out_stride);
    } else if (columns == 4) {
      TransposeVectors<4>(in, done, columns, out, out_stride);
    } else {
      TransposeVectors<0>(in, done, columns, out, out_stride);
    }
  }
  for (int64_t r = done; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      std::memcpy(out + c * out_stride + r, in + r * columns + c, sizeof(T));
    }
  }
}

template <size_t kSize>
void Gather(const std::byte* HWY_RESTRICT in, const int32_t* row_offsets, int64_t rows,
            const int32_t* column_offsets, int64_t columns, std::byte* HWY_RESTRICT out,
            int64_t out_stride) {
  for (int64_t r = 0; r < rows; ++r) {
    const std::byte* from = in + row_offsets[r] * kSize;
    std::byte* to = out + r * out_stride * kSize;
    HWY_UNROLL(4)
    for (int64_t c = 0; c < columns; ++c) {
      std::memcpy(to + c * kSize, from + column_offsets[c] * kSize, kSize);
    }
  }
}

}  // namespace

WidenFn FindWidenKernel(DType from, DType to) {
  return VisitElement(from, [to]<class T>(std::type_identity<T>) -> WidenFn {
    if constexpr (sizeof(T) <= 2) {
      if (to == DType::kFloat32) return &Widen<T, float>;
    }
    if constexpr (IntegerOrBool<T>) return &Widen<T, double>;
    return nullptr;
  });
}

ReplaceNanFn FindReplaceNanKernel(DType dtype) {
  if (dtype == DType::kComplex64) return &ReplaceNan<float, true>;
  if (dtype == DType::kComplex128) return &ReplaceNan<double, true>;
  return dtype == DType::kFloat32 ? &ReplaceNan<float, false> : &ReplaceNan<double, false>;
}

ReplaceMarksFn FindReplaceMarksKernel(DType dtype) {
  return dtype == DType::kFloat32 ? &ReplaceMarks<float> : &ReplaceMarks<double>;
}

RegroupKernel FindRegroupKernel(int64_t element_size) {
  switch (element_size) {
    case 1:
      return {&Transpose<uint8_t>, &Gather<1>};
    case 2:
      return {&Transpose<uint16_t>, &Gather<2>};
    case 4:
      return {&Transpose<uint32_t>, &Gather<4>};
    case 8:
      return {&Transpose<uint64_t>, &Gather<8>};
    default:
      return {&Transpose<std::array<uint64_t, 2>>, &Gather<16>};
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
