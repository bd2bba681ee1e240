// The kernels of the states in core/ops/products.h. policy-inl.h says what a policy is.

#include "core/ops/products.h"

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

// Mantissas in the first vector, and in the second the bits of their 64-bit exponents. A float32
// factor is multiplied in as it is: six of them stay within the range of a double.
template <class Base>
struct Multiplying : Base {
  using Base::kD;
  using typename Base::Acc;
  using typename Base::V;
  static constexpr hn::ScalableTag<int64_t> kDi{};
  static constexpr bool kComplex = Base::kParts == 2;

  static HWY_INLINE V One() {
    return kComplex ? hn::OddEven(hn::Zero(kD), hn::Set(kD, 1)) : hn::Set(kD, 1);
  }
  static HWY_INLINE V Times(V a, V b) { return kComplex ? hn::MulComplex(a, b) : hn::Mul(a, b); }

  // Returns `x` near 1, having added the power of two that it took out to `exponents`.
  static HWY_INLINE V TakeExponent(V x, V& exponents) {
    V power = hn::And(x, hn::Set(kD, kInfinity));
    if constexpr (kComplex) power = hn::Max(power, hn::Reverse2(kD, power));
    const auto bits = hn::BitCast(kDi, hn::Min(power, hn::Set(kD, 0x1p1022)));
    const auto field =
        hn::BitCast(kDi, hn::ShiftRight<52>(hn::BitCast(hn::ScalableTag<uint64_t>(), bits)));
    exponents =
        hn::BitCast(kD, hn::Add(hn::BitCast(kDi, exponents), hn::Sub(field, hn::Set(kDi, 1023))));
    return hn::Mul(x, hn::BitCast(kD, hn::Sub(hn::Set(kDi, int64_t{2046} << 52), bits)));
  }

  static HWY_INLINE Acc Start(auto... /*x*/) { return {{One(), hn::Zero(kD)}}; }
  static HWY_INLINE void Add(Acc& acc, V x, size_t /*step*/) {
    if constexpr (sizeof(typename Base::Element) == 8) x = TakeExponent(x, acc.v[1]);
    acc.v[0] = Times(acc.v[0], x);
  }
  static HWY_INLINE void Settle(Acc& acc) { acc.v[0] = TakeExponent(acc.v[0], acc.v[1]); }
  static HWY_INLINE Acc StartRow(const RowBlock<typename Base::Element>& /*row*/) {
    return Start();
  }
  static HWY_INLINE V Neutral(const Acc& /*acc*/) { return One(); }
  static HWY_INLINE Acc Join(const Acc& a, const Acc& b)
    requires(!kComplex)
  {
    const auto exponents = hn::Add(hn::BitCast(kDi, a.v[1]), hn::BitCast(kDi, b.v[1]));
    return {{hn::Mul(a.v[0], b.v[0]), hn::BitCast(kD, exponents)}};
  }

  // Stores the lanes of a row's product in `mantissas`, and returns the sum of their exponents.
  static HWY_INLINE int64_t Split(Acc acc, double* mantissas) {
    Settle(acc);
    hn::StoreU(acc.v[0], kD, mantissas);
    return SumAcross(hn::BitCast(kDi, acc.v[1])) / static_cast<int64_t>(Base::kParts);
  }
};

template <class T, class L = Lanes<FloatProduct, T, double, 2>>
struct FloatProductLanes : Multiplying<L> {
  static HWY_INLINE FloatProduct Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {spill[0][i], BitsAs<int64_t>(spill[1][i])};
  }
  static HWY_INLINE FloatProduct Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                     const FloatProduct& /*so_far*/) {
    double lanes[L::kLanes];
    FloatProduct product = {1, Multiplying<L>::Split(acc, lanes)};
    for (const double lane : lanes) product.mantissa *= lane;
    return product;
  }

  static bool Writes(const Finishing& f) { return f.dtype == kFloatDType<T>; }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& f,
                               std::byte* result) {
    WriteFinished<FloatProductLanes>(spill, count, f, result);
  }
};

template <class T, class L = Lanes<ComplexProduct, T, double, 2, true>>
struct ComplexProductLanes : Multiplying<L> {
  static HWY_INLINE ComplexProduct Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {spill[0][2 * i], spill[0][2 * i + 1], BitsAs<int64_t>(spill[1][2 * i])};
  }
  static HWY_INLINE ComplexProduct Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                       const ComplexProduct& /*so_far*/) {
    double lanes[L::kLanes];
    const int64_t exponent = Multiplying<L>::Split(acc, lanes);
    ComplexProduct product = {lanes[0], lanes[1], exponent};
    for (size_t i = 2; i < L::kLanes; i += 2) {
      product = ComplexProduct::Merge(product, {lanes[i], lanes[i + 1], 0});
    }
    return product;
  }
};

// Multiplies integers as doubles, which is exact for a small product and plain to see for a huge
// one. Only a block whose product lies between is done again, in integers. Narrower integers than
// 64 bits come widened to floats.
template <class T, class L = Lanes<IntegerProduct, T, double>>
struct IntegerProductLanes : L {
  static HWY_NOINLINE IntegerProduct Exactly(const ColumnBlock& block, size_t column) {
    using Integer = std::conditional_t<std::is_unsigned_v<T>, uint64_t, int64_t>;
    IntegerProduct product = IntegerProduct::Start();
    for (size_t piece = 0; piece < block.pieces; ++piece) {
      const T* const top = L::Values(block.data) + block.Top(column) + piece * block.piece_stride;
      for (size_t i = 0; i < block.rows; ++i) {
        const auto factor = static_cast<Integer>(ElementAt(top, i * block.stride));
        product = IntegerProduct::Merge(product, IntegerProduct::Of(factor, 0));
      }
    }
    return product;
  }
  static HWY_INLINE IntegerProduct Decide(double product, const ColumnBlock& block, size_t column) {
    if (fabs(product) < 0x1p53) return IntegerProduct::Of(static_cast<int64_t>(product), 0);
    if (IsNan(product)) return {0, false, false};  // An overflow met a zero.
    if (fabs(product) > 0x1p65) return {1, product < 0, true};
    return Exactly(block, column);
  }

  static HWY_INLINE L::Acc Start(auto... /*x*/) { return {{hn::Set(L::kD, 1)}}; }
  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    acc.v[0] = hn::Mul(acc.v[0], x);
  }
  static HWY_INLINE L::Acc StartRow(const RowBlock<T>& /*row*/) { return Start(); }
  static HWY_INLINE L::V Neutral(const L::Acc& /*acc*/) { return hn::Set(L::kD, 1); }
  static HWY_INLINE L::Acc Join(const L::Acc& a, const L::Acc& b) {
    return {{hn::Mul(a.v[0], b.v[0])}};
  }
  static HWY_INLINE IntegerProduct Column(L::Spill spill, size_t i, const ColumnBlock& block) {
    return Decide(spill[0][i], block, i);
  }
  static HWY_INLINE IntegerProduct Row(const L::Acc& acc, const RowBlock<T>& row,
                                       const IntegerProduct& /*so_far*/) {
    double lanes[L::kLanes];
    hn::StoreU(acc.v[0], L::kD, lanes);
    double product = 1;
    for (const double lane : lanes) product *= lane;
    return Decide(
        product,
        {.data = reinterpret_cast<const std::byte*>(row.data), .rows = row.size, .stride = 1}, 0);
  }
};

}  // namespace

FoldKernel FindProductKernel(StateKind kind, DType dtype) {
  return VisitElement(dtype, [kind]<class T>(std::type_identity<T>) -> FoldKernel {
    if constexpr (WideFloat<T>) {
      if (kind == StateKind::kProduct) return KernelOf<FloatProductLanes<T>>();
      if (kind == StateKind::kComplexProduct) return KernelOf<ComplexProductLanes<T>>();
    }
    if constexpr (WideFloat<T> || sizeof(T) == 8) {
      if (kind == StateKind::kIntegerProduct) return KernelOf<IntegerProductLanes<T>>();
    }
    return {};
  });
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
