// Maps a StateKind to the type of its state.

#ifndef SUMAC_CORE_OPS_VISIT_STATE_H_
#define SUMAC_CORE_OPS_VISIT_STATE_H_

#include <cstdint>
#include <type_traits>

#include "core/ops/counts.h"
#include "core/ops/extremes.h"
#include "core/ops/log_sum_exp.h"
#include "core/ops/moments.h"
#include "core/ops/products.h"
#include "core/ops/state_kind.h"
#include "core/ops/sums.h"

namespace sumac {

// Returns `visit(std::type_identity<State>())` for the state that `kind` has on inputs of `dtype`.
template <class Visit>
SUMAC_HD auto VisitState(StateKind kind, DType dtype, Visit visit) {
  using std::type_identity;
  const auto ordered = [&]<template <End, class> class State, End kEnd>() {
    if (IsFloat(dtype)) return visit(type_identity<State<kEnd, double>>());
    if (dtype == DType::kUint64) return visit(type_identity<State<kEnd, uint64_t>>());
    return visit(type_identity<State<kEnd, int64_t>>());
  };
  switch (kind) {
    case StateKind::kSum:
      return visit(type_identity<FloatSum<Term::kValue>>());
    case StateKind::kAbsSum:
      return visit(type_identity<FloatSum<Term::kMagnitude>>());
    case StateKind::kSquares:
      return visit(type_identity<FloatSum<Term::kSquare>>());
    case StateKind::kScaledSquares:
      return visit(type_identity<ScaledSquares>());
    case StateKind::kIntegerSum:
      return visit(type_identity<IntegerSum>());
    case StateKind::kComplexSum:
      return visit(type_identity<ComplexSum>());
    case StateKind::kProduct:
      return visit(type_identity<FloatProduct>());
    case StateKind::kIntegerProduct:
      return visit(type_identity<IntegerProduct>());
    case StateKind::kComplexProduct:
      return visit(type_identity<ComplexProduct>());
    case StateKind::kMin:
      return ordered.template operator()<Extreme, End::kMin>();
    case StateKind::kMax:
      return ordered.template operator()<Extreme, End::kMax>();
    case StateKind::kAbsMax:
      return visit(type_identity<AbsMax>());
    case StateKind::kAny:
      return visit(type_identity<Truth<Quantifier::kAny>>());
    case StateKind::kAll:
      return visit(type_identity<Truth<Quantifier::kAll>>());
    case StateKind::kArgmin:
      return ordered.template operator()<Arg, End::kMin>();
    case StateKind::kArgmax:
      return ordered.template operator()<Arg, End::kMax>();
    case StateKind::kMoments:
      // A double holds every narrower integer.
      if (dtype == DType::kInt64) return visit(type_identity<Moments<int64_t>>());
      if (dtype == DType::kUint64) return visit(type_identity<Moments<uint64_t>>());
      return visit(type_identity<Moments<double>>());
    case StateKind::kLogSumExp:
      return visit(type_identity<LogSumExp>());
    case StateKind::kNonfiniteCount:
      return visit(type_identity<Count<Counted::kNonfinite>>());
    case StateKind::kNanCount:
    case StateKind::kZeroCount:
      break;
  }
  return visit(type_identity<NanCount>());
}

SUMAC_HD inline int64_t SizeOfState(StateKind kind, DType dtype) {
  return VisitState(kind, dtype, []<class State>(std::type_identity<State>) {
    return static_cast<int64_t>(sizeof(State));
  });
}

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_VISIT_STATE_H_
