// The kernels of argmin and argmax. policy-inl.h says what a policy is.

#include "core/cpu/kernels/extreme-inl.h"
#include "core/cpu/kernels/kernels.h"
#include "core/ops/extremes.h"
#include "core/tensor/small_floats.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {
namespace {

// The best elements in the first vector, and in the second the bits of the steps that met them.
template <End kEnd, class T, bool kSkipNan, class L = Lanes<Arg<kEnd, ValueOf<T>>, T, LaneOf<T>, 2>>
struct ArgLanes : L {
  using Lane = LaneOf<T>;
  using Step = hwy::MakeUnsigned<Lane>;
  using State = typename L::State;
  using V = typename L::V;
  // The first of equal elements wins.
  static constexpr bool kInOrder = true;

  static constexpr hn::ScalableTag<Step> kDs{};

  static HWY_INLINE auto Wins(V a, V b) {
    // With the ends swapped and then the sides, it is NaN that loses to every number.
    if constexpr (kSkipNan) return LanesBeat<kEnd == End::kMin ? End::kMax : End::kMin>(b, a);
    return LanesBeat<kEnd>(a, b);
  }

  static HWY_INLINE L::Acc Start(V x) { return {{x, hn::Zero(L::kD)}}; }
  static HWY_INLINE void Add(L::Acc& acc, V x, size_t step) {
    const auto wins = Wins(x, acc.v[0]);
    const V steps = hn::BitCast(L::kD, hn::Set(kDs, static_cast<Step>(step)));
    acc.v[0] = hn::IfThenElse(wins, x, acc.v[0]);
    acc.v[1] = hn::IfThenElse(wins, steps, acc.v[1]);
  }

  static HWY_INLINE L::Acc StartRow(const RowBlock<T>& /*row*/) {
    if constexpr (kSkipNan) return Start(hn::NaN(L::kD));
    return Start(hn::Set(L::kD, Worst<kEnd, Lane>()));
  }
  static HWY_INLINE V Neutral(const L::Acc& acc) { return acc.v[0]; }
  static HWY_INLINE void EndRow(L::Acc& acc) {
    acc.v[1] = hn::BitCast(L::kD, hn::Add(hn::BitCast(kDs, acc.v[1]), hn::Iota(kDs, 0)));
  }
  static HWY_INLINE L::Acc Join(const L::Acc& a, const L::Acc& b) {
    // The steps of a short row fit signed lanes, which compare more quickly.
    const hn::RebindToSigned<decltype(kDs)> di;
    const auto earlier =
        hn::RebindMask(L::kD, hn::Lt(hn::BitCast(di, b.v[1]), hn::BitCast(di, a.v[1])));
    const auto take = hn::Or(Wins(b.v[0], a.v[0]), hn::AndNot(Wins(a.v[0], b.v[0]), earlier));
    return {{hn::IfThenElse(take, b.v[0], a.v[0]), hn::IfThenElse(take, b.v[1], a.v[1])}};
  }

  static HWY_INLINE State Column(L::Spill spill, size_t i, const ColumnBlock& block) {
    if (kSkipNan && IsNan(spill[0][i])) return State::Start();
    return {spill[0][i], block.first_index + static_cast<int64_t>(BitsAs<Step>(spill[1][i]))};
  }

  static bool Writes(const Finishing& /*f*/) { return !kSkipNan; }
  static HWY_INLINE void Write(L::Spill spill, size_t count, const Finishing& /*f*/,
                               std::byte* result) {
    WriteEach<int64_t>(count, result, [&](size_t i) { return BitsAs<Step>(spill[1][i]); });
  }
};

// Finds the best element of a block, and only then where it is.
template <End kEnd, class T, bool kSkipNan,
          class L = ExtremeLanes<kEnd, T, kSkipNan ? Key::kValueUnlessNan : Key::kValue>>
struct ArgRows : L {
  using Lane = LaneOf<T>;
  using State = Arg<kEnd, ValueOf<T>>;
  using V = typename L::V;

  // The index of the first element that equals `value`, or that is NaN if it is; else -1.
  static HWY_INLINE int64_t Locate(const RowBlock<T>& row, Lane value) {
    const V wanted = hn::Set(L::kD, value);
    const bool nan = IsNan(value);
    size_t i = 0;
    for (; i + L::kLanes <= row.size; i += L::kLanes) {
      const V x = LoadAs(L::kD, row.data + i);
      const intptr_t lane =
          hn::FindFirstTrue(L::kD, nan ? hn::Not(hn::Eq(x, x)) : hn::Eq(x, wanted));
      if (lane >= 0) return static_cast<int64_t>(i) + lane;
    }
    for (; i < row.size; ++i) {
      const Lane x = hn::GetLane(LoadAs(hn::CappedTag<Lane, 1>(), row.data + i));
      if (nan ? IsNan(x) : x == value) return static_cast<int64_t>(i);
    }
    return -1;
  }
  // Most blocks of a long row hold no new best, and need no search.
  static HWY_INLINE State Row(const L::Acc& acc, const RowBlock<T>& row, const State& so_far) {
    const Lane best = L::Best(acc);
    if (so_far.index >= 0 && !Beats<kEnd, ValueOf<T>>(best, so_far.value)) return State::Start();
    const int64_t index = Locate(row, best);
    return index < 0 ? State::Start() : State{best, row.first_index + index};
  }
};

template <End kEnd, class T>
FoldKernel ArgKernel(bool skip_nan) {
  if constexpr (WideFloat<T>) {
    if (skip_nan) return KernelOf<ArgLanes<kEnd, T, true>, ArgRows<kEnd, T, true>>();
  }
  return KernelOf<ArgLanes<kEnd, T, false>, ArgRows<kEnd, T, false>>();
}

}  // namespace

FoldKernel FindArgKernel(StateKind kind, DType dtype, bool skip_nan) {
  return VisitElement(dtype, [=]<class T>(std::type_identity<T>) -> FoldKernel {
    if constexpr (WideFloat<T> || IntegerOrBool<T>) {
      if (kind == StateKind::kArgmin) return ArgKernel<End::kMin, T>(skip_nan);
      if (kind == StateKind::kArgmax) return ArgKernel<End::kMax, T>(skip_nan);
    }
    return {};
  });
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
