// The steps of a state whose type is known only at run time. All threads of a launch take the same
// branch, so one kernel serves all types.

#ifndef SUMAC_CORE_CUDA_KERNELS_ANY_STATE_H_
#define SUMAC_CORE_CUDA_KERNELS_ANY_STATE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/cuda/kernels/block.h"
#include "core/cuda/kernels/sweep_reader.h"
#include "core/cuda/sweep_launch.h"
#include "core/ops/visit_state.h"

namespace sumac::cuda {

template <class State>
SUMAC_HD_INLINE State As(const AnyState& any) {
  static_assert(sizeof(State) <= sizeof(AnyState) &&
                (sizeof(State) == 1 || sizeof(State) % 8 == 0));
  State state;
  memcpy(static_cast<void*>(&state), any.words, sizeof(State));
  return state;
}

template <class State>
SUMAC_HD_INLINE void Set(AnyState& any, const State& state) {
  memcpy(any.words, &state, sizeof(State));
}

SUMAC_HD_INLINE AnyState LoadState(const StateType& type, const std::byte* from) {
  AnyState state;
  if (type.bytes == 1) state.words[0] = Load<uint8_t>(from);
  SUMAC_UNROLL
  for (size_t i = 0; i < sizeof(AnyState) / 8; ++i) {
    if (i < type.bytes / 8) state.words[i] = Load<uint64_t>(from + 8 * i);
  }
  return state;
}

SUMAC_HD_INLINE void StoreState(const StateType& type, const AnyState& state, std::byte* to) {
  if (type.bytes == 1) *to = static_cast<std::byte>(state.words[0]);
  SUMAC_UNROLL
  for (size_t i = 0; i < sizeof(AnyState) / 8; ++i) {
    if (i < type.bytes / 8) reinterpret_cast<uint64_t*>(to)[i] = state.words[i];
  }
}

template <class V>
SUMAC_HD_INLINE V ValueAs(const Reading& x) {
  return std::is_integral_v<V> ? static_cast<V>(x.whole) : static_cast<V>(x.real);
}

// These make the state of one element. The first argument only names its type.

template <class State>
SUMAC_HD_INLINE State StateOf(const State& /*type*/, const Element& element, DType dtype) {
  const Reading& x = element.value;
  if constexpr (std::is_same_v<State, ComplexSum> || std::is_same_v<State, ComplexProduct>) {
    return State::Of({x.real, x.imag}, 0);
  } else if constexpr (std::is_same_v<State, IntegerSum> || std::is_same_v<State, IntegerProduct>) {
    return IsSigned(dtype) ? State::Of(ValueAs<int64_t>(x), 0) : State::Of(x.whole, 0);
  } else {
    return State::Of(x.real, 0);
  }
}

template <Counted kCounted>
SUMAC_HD_INLINE Count<kCounted> StateOf(const Count<kCounted>& /*type*/, const Element& /*element*/,
                                        DType /*dtype*/) {
  return {1};
}

template <End kEnd, class V>
SUMAC_HD_INLINE Extreme<kEnd, V> StateOf(const Extreme<kEnd, V>& /*type*/, const Element& element,
                                         DType /*dtype*/) {
  return {ValueAs<V>(element.value)};
}

template <End kEnd, class V>
SUMAC_HD_INLINE Arg<kEnd, V> StateOf(const Arg<kEnd, V>& /*type*/, const Element& element,
                                     DType /*dtype*/) {
  return {ValueAs<V>(element.value), element.index};
}

template <class V>
SUMAC_HD_INLINE Moments<V> StateOf(const Moments<V>& /*type*/, const Element& element,
                                   DType /*dtype*/) {
  Moments<V> state = Moments<V>::Of(ValueAs<V>(element.value), 0);
  state.count = element.weight;
  return state;
}

SUMAC_HD_INLINE void AddElement(const StateType& type, const Element& element, AnyState& state) {
  VisitState(type.kind, type.dtype, [&]<class State>(std::type_identity<State>) {
    const auto before = As<State>(state);
    Set(state, State::Merge(before, StateOf(before, element, type.dtype)));
  });
}

SUMAC_HD_INLINE void MergeState(const StateType& type, const AnyState& later, AnyState& state) {
  VisitState(type.kind, type.dtype, [&]<class State>(std::type_identity<State>) {
    Set(state, State::Merge(As<State>(state), As<State>(later)));
  });
}

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_ANY_STATE_H_
