#include "core/cuda/own_states.h"

#include <bit>
#include <type_traits>

#include "core/cuda/kernels/carriers.h"

namespace sumac::cuda {
namespace {

template <class State>
constexpr bool kTravelsAsMax = false;
template <End kEnd, class V>
constexpr bool kTravelsAsMax<Extreme<kEnd, V>> = true;
template <Quantifier kQuantifier>
constexpr bool kTravelsAsMax<Truth<kQuantifier>> = true;
template <>
constexpr bool kTravelsAsMax<AbsMax> = true;

// From the eight bytes of a greatest value or key. Unpack gives a state with the bytes of `State`.
template <class State>
State FromMax(uint64_t bits, const ElementFormat& format) {
  State state{};
  const auto keep = [&]<class Twin>(const Twin& twin) {
    if constexpr (sizeof(Twin) == sizeof(State)) state = std::bit_cast<State>(twin);
  };
  if (format.kind == StateKind::kAbsMax ||
      (IsFloat(format.dtype) && format.kind != StateKind::kAll)) {
    Unpack(std::bit_cast<Extreme<End::kMax, double>>(bits), format, keep);
  } else {
    Unpack(Extreme<End::kMax, uint64_t>{bits}, format, keep);
  }
  return state;
}

template <class State>
State Own(const State& carried, const ElementFormat& /*format*/) {
  return carried;
}

template <End kEnd, class V>
Arg<kEnd, V> Own(const Arg<kEnd, V>& carried, const ElementFormat& format) {
  if (carried.index < 0) return Arg<kEnd, V>::Start();
  return {FromMax<V>(std::bit_cast<uint64_t>(carried.value), format), carried.index};
}

// Its pivot is biased, so that it has no sign.
Moments<int64_t> Own(Moments<int64_t> carried, const ElementFormat& format) {
  carried.pivot = static_cast<int64_t>(static_cast<uint64_t>(carried.pivot) - format.sign);
  return carried;
}

}  // namespace

void ToOwnStates(const ElementFormat& format, const std::byte* carried, int64_t count,
                 std::byte* own) {
  VisitState(format.kind, format.dtype, [&]<class State>(std::type_identity<State>) {
    auto* states = reinterpret_cast<State*>(own);
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kTravelsAsMax<State>) {
        states[i] = FromMax<State>(reinterpret_cast<const uint64_t*>(carried)[i], format);
      } else {
        states[i] = Own(reinterpret_cast<const State*>(carried)[i], format);
      }
    }
  });
}

}  // namespace sumac::cuda
