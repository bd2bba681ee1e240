#include "core/states/state_checks.h"

#include <algorithm>
#include <type_traits>

#include "core/ops/visit_state.h"

namespace sumac {
namespace {

// No factor has an exponent of this size.
constexpr int64_t kMostExponent = 4096;

// Floats may hold any bits. It is the integers that could overflow, or index.
template <class State>
bool Admit(State& state, int64_t reduced, int64_t whole_reduced) {
  if constexpr (requires { state.exponent; }) {
    // Only a product that is zero or not finite can be beyond this, and its exponent means nothing.
    const int64_t most = kMostExponent * (reduced + 1);
    state.exponent = std::clamp(state.exponent, -most, most);
  } else if constexpr (requires { state.index; }) {
    return state.index >= -1 && state.index < whole_reduced;
  } else if constexpr (requires { state.matches; }) {
    return state.matches >= 0 && state.matches <= reduced;
  } else if constexpr (std::is_same_v<State, IntegerSum>) {
    return state.total.high >= -reduced && state.total.high <= reduced;
  } else if constexpr (std::is_same_v<State, IntegerProduct>) {
    return state.negative <= 1 && state.too_large <= 1;
  } else if constexpr (sizeof(State) == 1) {
    return state.value <= 1;
  }
  return true;
}

}  // namespace

bool AdmitStates(const StateFormat& format, const StateFormat::Section& section, int64_t reduced,
                 std::span<std::byte> states) {
  return VisitState(section.kind, section.dtype, [&]<class State>(std::type_identity<State>) {
    const std::span typed(reinterpret_cast<State*>(states.data()), states.size() / sizeof(State));
    return std::ranges::all_of(
        typed, [&](State& state) { return Admit(state, reduced, format.whole_reduced()); });
  });
}

}  // namespace sumac
