// The kernels of the states in core/ops/sums.h. policy-inl.h says what a policy is.

#include "core/ops/sums.h"

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

// What all sums share: accumulators that start at zero and combine by adding.
template <class Base>
struct Summing : Base {
  using typename Base::Acc;

  static HWY_INLINE Acc Start(auto... /*x*/) {
    Acc acc;
    HWY_UNROLL(4)
    for (auto& v : acc.v) v = hn::Zero(Base::kD);
    return acc;
  }
  static HWY_INLINE Acc StartRow(const RowBlock<typename Base::Element>& /*row*/) {
    return Start();
  }
  static HWY_INLINE Acc Join(Acc a, const Acc& b)
    requires(Base::kParts == 1)
  {
    HWY_UNROLL(4)
    for (size_t v = 0; v < Base::kVectors; ++v) a.v[v] = hn::Add(a.v[v], b.v[v]);
    return a;
  }
};

template <class T>
using FloatLane = std::conditional_t<HalfFloat<T>, float, double>;

template <Term kTerm, class T, class L = Lanes<FloatSum<kTerm>, T, FloatLane<T>>>
struct FloatSumLanes : Summing<L> {
  // A block of bfloat16 can overflow float32. Scaled by this it cannot, and loses no bit.
  static constexpr double kScale = std::is_same_v<T, bfloat16_t> ? 0x1p-16 : 1;
  static constexpr bool kWidened = std::is_same_v<T, float>;
  static constexpr size_t kRowSteps = kWidened ? kManySteps : L::kRowSteps;
  using Result = std::conditional_t<std::is_same_v<T, double>, double, float>;

  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    if constexpr (kTerm == Term::kSquare) {
      acc.v[0] = hn::MulAdd(x, x, acc.v[0]);
    } else if constexpr (kScale != 1) {
      acc.v[0] = hn::MulAdd(x, hn::Set(L::kD, kScale), acc.v[0]);
    } else {
      if constexpr (kTerm == Term::kMagnitude) x = hn::Abs(x);
      acc.v[0] = kWidened ? AddAside(acc.v[0], x) : hn::Add(acc.v[0], x);
    }
  }
  static HWY_INLINE L::State Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {{spill[0][i] / kScale}};
  }
  static HWY_INLINE L::State Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                 const L::State& /*so_far*/) {
    return {{SumAcross(acc.v[0]) / kScale}};
  }

  static bool Writes(const Finishing& f) {
    const Ending special = {.divide = kTerm == Term::kValue, .root = kTerm == Term::kSquare};
    return f.dtype == kFloatDType<Result> && (f.ending == Ending() || f.ending == special);
  }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& f,
                               std::byte* result) {
    const auto sum = [&](size_t i) { return spill[0][i] / kScale; };
    const auto divisor = static_cast<double>(f.reduced);
    if (kTerm == Term::kSquare && f.ending.root) {
      WriteEach<Result>(count, result, [&](size_t i) { return sqrt(sum(i)); });
    } else if (kTerm == Term::kValue && f.ending.divide) {
      WriteEach<Result>(count, result, [&](size_t i) { return sum(i) / divisor; });
    } else {
      WriteEach<Result>(count, result, sum);
    }
  }
};

struct ScaledSquaresLanes : Summing<Lanes<ScaledSquares, double, double, 3>> {
  static HWY_INLINE void Add(Acc& acc, V x, size_t /*step*/) {
    const auto small = hn::Lt(hn::Abs(x), hn::Set(kD, State::kSmall));
    const auto large = hn::Gt(hn::Abs(x), hn::Set(kD, State::kLarge));
    const V up = hn::Mul(hn::IfThenElseZero(small, x), hn::Set(kD, State::kUp));
    const V as_is = hn::IfThenZeroElse(hn::Or(small, large), x);
    const V down = hn::Mul(hn::IfThenElseZero(large, x), hn::Set(kD, State::kDown));
    acc.v[0] = hn::MulAdd(up, up, acc.v[0]);
    acc.v[1] = hn::MulAdd(as_is, as_is, acc.v[1]);
    acc.v[2] = hn::MulAdd(down, down, acc.v[2]);
  }
  static HWY_INLINE State Column(Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {{spill[0][i]}, {spill[1][i]}, {spill[2][i]}};
  }
  static HWY_INLINE State Row(const Acc& acc, const RowBlock<double>& /*row*/,
                              const State& /*so_far*/) {
    return {{SumAcross(acc.v[0])}, {SumAcross(acc.v[1])}, {SumAcross(acc.v[2])}};
  }
};

template <class T, class L = Lanes<ComplexSum, T, double, 1, true>>
struct ComplexSumLanes : Summing<L> {
  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    acc.v[0] = hn::Add(acc.v[0], x);
  }
  static HWY_INLINE ComplexSum Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {{spill[0][2 * i]}, {spill[0][2 * i + 1]}};
  }
  static HWY_INLINE ComplexSum Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                   const ComplexSum& /*so_far*/) {
    const auto sums = acc.v[0];
    const auto zero = hn::Zero(L::kD);
    return {{SumAcross(hn::OddEven(zero, sums))}, {SumAcross(hn::OddEven(sums, zero))}};
  }
};

// Integers of up to 32 bits, in lanes twice as wide.
template <class T, class L = Lanes<IntegerSum, T, hwy::SignedFromSize<2 * sizeof(T)>>>
struct NarrowSumLanes : Summing<L> {
  // 128 bytes add up within 16 bits, and all lanes of 1024 vectors within 32.
  static constexpr size_t kRowSteps = sizeof(T) == 1 ? 128 : 1024;

  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    acc.v[0] = hn::Add(acc.v[0], x);
  }
  static HWY_INLINE IntegerSum Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return IntegerSum::Of(int64_t{spill[0][i]}, 0);
  }
  static HWY_INLINE IntegerSum Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                   const IntegerSum& /*so_far*/) {
    const auto sums = acc.v[0];
    if constexpr (sizeof(T) == 1) {
      return IntegerSum::Of(int64_t{SumAcross(hn::SumsOf2(sums))}, 0);
    } else {
      return IntegerSum::Of(int64_t{SumAcross(sums)}, 0);
    }
  }

  static bool Writes(const Finishing& f) {
    if (f.ending == Ending{.divide = true}) return f.dtype == DType::kFloat64;
    return f.ending == Ending() &&
           f.dtype == (std::is_unsigned_v<T> ? DType::kUint64 : DType::kInt64);
  }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& f,
                               std::byte* result) {
    const auto divisor = static_cast<double>(f.reduced);
    if (f.ending.divide) {
      WriteEach<double>(count, result,
                        [&](size_t i) { return static_cast<double>(spill[0][i]) / divisor; });
    } else {
      WriteEach<int64_t>(count, result, [&](size_t i) { return spill[0][i]; });
    }
  }
};

// 64-bit integers: their sum, which wraps, and the sum of their upper halves, which tells how
// often.
template <class T, class L = Lanes<IntegerSum, T, T, 2>>
struct WideSumLanes : Summing<L> {
  static HWY_INLINE IntegerSum Unwrap(T wrapped, T uppers) {
    const auto shifted = static_cast<uint64_t>(uppers) << 32;
    const Exact lowers = {static_cast<uint64_t>(wrapped) - shifted, 0};
    return {Exact{shifted, static_cast<int64_t>(uppers >> 32)} + lowers};
  }

  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    acc.v[0] = hn::Add(acc.v[0], x);
    acc.v[1] = hn::Add(acc.v[1], hn::ShiftRight<32>(x));
  }
  static HWY_INLINE IntegerSum Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return Unwrap(spill[0][i], spill[1][i]);
  }
  static HWY_INLINE IntegerSum Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                   const IntegerSum& /*so_far*/) {
    return Unwrap(SumAcross(acc.v[0]), SumAcross(acc.v[1]));
  }
};

}  // namespace

FoldKernel FindSumKernel(StateKind kind, DType dtype) {
  return VisitElement(dtype, [kind]<class T>(std::type_identity<T>) -> FoldKernel {
    if constexpr (WideFloat<T> || HalfFloat<T>) {
      if (kind == StateKind::kSum) return KernelOf<FloatSumLanes<Term::kValue, T>>();
    }
    if constexpr (WideFloat<T>) {
      if (kind == StateKind::kAbsSum) return KernelOf<FloatSumLanes<Term::kMagnitude, T>>();
      if (kind == StateKind::kSquares) return KernelOf<FloatSumLanes<Term::kSquare, T>>();
      if (kind == StateKind::kScaledSquares) return KernelOf<ScaledSquaresLanes>();
      if (kind == StateKind::kComplexSum) return KernelOf<ComplexSumLanes<T>>();
    } else if constexpr (IntegerOrBool<T> && sizeof(T) == 8) {
      if (kind == StateKind::kIntegerSum) return KernelOf<WideSumLanes<T>>();
    } else if constexpr (IntegerOrBool<T>) {
      if (kind == StateKind::kIntegerSum) return KernelOf<NarrowSumLanes<T>>();
    }
    return {};
  });
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
