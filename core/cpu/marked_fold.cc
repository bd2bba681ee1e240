#include "core/cpu/marked_fold.h"

#include <algorithm>
#include <bit>
#include <type_traits>

#include "core/ops/visit_state.h"

namespace sumac::cpu {
namespace {

template <class State, class T>
void Take(State& state, T x, int64_t index, uint64_t mark) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const bool missing = std::bit_cast<Bits>(x) == mark;
  if constexpr (std::is_same_v<State, NanCount>) {
    state.matches += missing ? 1 : 0;
  } else if (!missing) {
    state = State::Merge(state, State::Of(x, index));
  }
}

template <class State, class T>
void Fold(const Matrix& matrix, bool by_rows, int64_t first_index, uint64_t mark,
          const Sink& sink) {
  auto* const states = reinterpret_cast<State*>(sink.data);
  const int64_t columns = matrix.columns;
  if (sink.fresh) {
    std::fill_n(states, by_rows ? matrix.rows : matrix.panels * columns, State::Start());
  }
  for (int64_t panel = 0; panel < matrix.panels; ++panel) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      const T* x =
          reinterpret_cast<const T*>(matrix.data) + (panel * matrix.rows + row) * matrix.stride;
      if (by_rows) {
        State state = states[row];
        for (int64_t i = 0; i < columns; ++i)
          Take(state, x[i], first_index + panel * columns + i, mark);
        states[row] = state;
      } else {
        for (int64_t i = 0; i < columns; ++i)
          Take(states[panel * columns + i], x[i], first_index + row, mark);
      }
    }
  }
}

}  // namespace

MarkedFoldFn FindMarkedFold(StateKind kind, DType dtype) {
  return VisitState(kind, dtype, [dtype]<class State>(std::type_identity<State>) -> MarkedFoldFn {
    if constexpr (std::is_same_v<State, Arg<End::kMin, double>> ||
                  std::is_same_v<State, Arg<End::kMax, double>>) {
      return dtype == DType::kFloat32 ? &Fold<State, float> : &Fold<State, double>;
    } else if constexpr (requires { State::Of(int64_t{}, 0); }) {
      return dtype == DType::kInt64 ? &Fold<State, int64_t> : &Fold<State, uint64_t>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace sumac::cpu
