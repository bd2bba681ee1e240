// The kernels of the states in core/ops/counts.h. policy-inl.h says what a policy is.

#include "core/ops/counts.h"

#include "core/cpu/kernels/kernels.h"
#include "core/cpu/kernels/loops-inl.h"
#include "core/tensor/small_floats.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

// A lane stops being zero once it meets an element that decides the answer: for any, one that is
// not zero, and for all, one that is.
template <Quantifier kQuantifier, class T, class L = Lanes<Truth<kQuantifier>, T, T>>
struct TruthLanes : L {
  static constexpr bool kAll = kQuantifier == Quantifier::kAll;
  static constexpr size_t kShortRow = L::kExactShortRow;
  static constexpr size_t kRowSteps = kManySteps;

  static HWY_INLINE L::Acc Start(auto... /*x*/) { return {{hn::Zero(L::kD)}}; }
  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    acc.v[0] = hn::Or(acc.v[0], kAll ? hn::VecFromMask(L::kD, hn::Eq(x, hn::Zero(L::kD))) : x);
  }
  static HWY_INLINE L::Acc StartRow(const RowBlock<T>& /*row*/) { return Start(); }
  static HWY_INLINE L::Acc Join(const L::Acc& a, const L::Acc& b) {
    return {{hn::Or(a.v[0], b.v[0])}};
  }
  static HWY_INLINE L::V Neutral(const L::Acc& /*acc*/) { return hn::Set(L::kD, kAll ? 1 : 0); }
  static HWY_INLINE L::State Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {(spill[0][i] == 0) == kAll};
  }
  static HWY_INLINE L::State Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                 const L::State& /*so_far*/) {
    return {hn::AllTrue(L::kD, hn::Eq(acc.v[0], hn::Zero(L::kD))) == kAll};
  }

  static bool Writes(const Finishing& f) { return f.dtype == DType::kBool; }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& /*f*/,
                               std::byte* result) {
    WriteEach<uint8_t>(count, result, [&](size_t i) { return (spill[0][i] == 0) == kAll; });
  }
};

// Lanes hold the bits of integer counts. Both parts of a complex element count it.
template <Counted kCounted, class T, bool kComplex = false,
          class L = Lanes<Count<kCounted>, T, T, 1, kComplex>>
struct CountLanes : L {
  using Integer = hwy::MakeSigned<T>;
  static constexpr hn::ScalableTag<Integer> kDi{};
  static constexpr size_t kRowSteps = kManySteps;

  static HWY_INLINE L::Acc Start(auto... /*x*/) { return {{hn::Zero(L::kD)}}; }
  static HWY_INLINE void Add(L::Acc& acc, L::V x, size_t /*step*/) {
    // An infinity less itself is NaN.
    if constexpr (kCounted == Counted::kNonfinite) x = hn::Sub(x, x);
    const auto matches = hn::IsEitherNaN(x, kComplex ? hn::Reverse2(L::kD, x) : x);
    const auto minus_ones = hn::BitCast(kDi, hn::VecFromMask(L::kD, matches));
    acc.v[0] = hn::BitCast(L::kD, hn::Sub(hn::BitCast(kDi, acc.v[0]), minus_ones));
  }
  static HWY_INLINE L::Acc StartRow(const RowBlock<T>& /*row*/) { return Start(); }
  static HWY_INLINE L::Acc Join(const L::Acc& a, const L::Acc& b)
    requires(!kComplex)
  {
    return {{hn::BitCast(L::kD, hn::Add(hn::BitCast(kDi, a.v[0]), hn::BitCast(kDi, b.v[0])))}};
  }
  static HWY_INLINE L::State Column(L::Spill spill, size_t i, const ColumnBlock& /*block*/) {
    return {BitsAs<Integer>(spill[0][i * L::kParts])};
  }
  static HWY_INLINE L::State Row(const L::Acc& acc, const RowBlock<T>& /*row*/,
                                 const L::State& /*so_far*/) {
    return {SumAcross(hn::BitCast(kDi, acc.v[0])) / static_cast<Integer>(L::kParts)};
  }
};

template <class T>
FoldKernel TruthKernel(StateKind kind) {
  if (kind == StateKind::kAny) return KernelOf<TruthLanes<Quantifier::kAny, T>>();
  if (kind == StateKind::kAll) return KernelOf<TruthLanes<Quantifier::kAll, T>>();
  return {};
}

}  // namespace

FoldKernel FindCountKernel(StateKind kind, DType dtype) {
  return VisitElement(dtype, [=]<class T>(std::type_identity<T>) -> FoldKernel {
    if constexpr (WideFloat<T>) {
      if (kind == StateKind::kNonfiniteCount) return KernelOf<CountLanes<Counted::kNonfinite, T>>();
      if (kind != StateKind::kNanCount) return TruthKernel<T>(kind);
      if (IsComplex(dtype)) return KernelOf<CountLanes<Counted::kNans, T, true>>();
      return KernelOf<CountLanes<Counted::kNans, T>>();
    } else if constexpr (IntegerOrBool<T>) {
      return TruthKernel<hwy::UnsignedFromSize<sizeof(T)>>(kind);
    } else {
      return {};
    }
  });
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
