// Finishes the states that kernels carry. Kinds that share a kernel share a state, too: the min
// travels as the max of mirrored values. Here each becomes the state of its own kind again.

#ifndef SUMAC_CORE_CUDA_KERNELS_CARRIERS_H_
#define SUMAC_CORE_CUDA_KERNELS_CARRIERS_H_

#include <cstdint>
#include <type_traits>

#include "core/cuda/launch.h"
#include "core/ops/finish.h"
#include "core/ops/visit_state.h"

namespace sumac::cuda {

// Calls `visit` with the state of `format.kind` that `carried` stands for.
template <class State, class Visit>
SUMAC_HD_INLINE void Unpack(const State& carried, const ElementFormat& /*format*/, Visit visit) {
  visit(carried);
}

template <class Visit>
SUMAC_HD_INLINE void Unpack(const FloatSum<Term::kValue>& carried, const ElementFormat& format,
                            Visit visit) {
  if (format.kind == StateKind::kSquares) {
    visit(FloatSum<Term::kSquare>{carried.total});
  } else {
    visit(carried);
  }
}

template <class Visit>
SUMAC_HD_INLINE void Unpack(const Extreme<End::kMax, double>& carried, const ElementFormat& format,
                            Visit visit) {
  const double magnitude = carried.value < 0 ? 0 : carried.value;
  if (format.kind == StateKind::kAny) {
    visit(Truth<Quantifier::kAny>::Of(magnitude, 0));
  } else if (format.kind == StateKind::kAbsMax) {
    visit(AbsMax{magnitude});
  } else {
    // A float's min and max finish alike.
    visit(Extreme<End::kMax, double>{format.flip_sign != 0 ? -carried.value : carried.value});
  }
}

template <class Visit>
SUMAC_HD_INLINE void Unpack(const Extreme<End::kMax, uint64_t>& carried,
                            const ElementFormat& format, Visit visit) {
  const uint64_t value = (carried.value ^ format.flip ^ format.sign) - format.sign;
  const auto visit_end = [&](auto x) {
    if (format.kind == StateKind::kMin) {
      visit(Extreme<End::kMin, decltype(x)>{x});
    } else {
      visit(Extreme<End::kMax, decltype(x)>{x});
    }
  };
  if (format.kind == StateKind::kAny || format.kind == StateKind::kAll) {
    // These finish alike too.
    visit(Truth<Quantifier::kAny>::Of(carried.value != format.threshold, 0));
  } else if (format.dtype == DType::kUint64) {
    visit_end(value);
  } else {
    visit_end(static_cast<int64_t>(value));
  }
}

// Writes element `output` of any target.
template <class State>
SUMAC_HD_INLINE void FinishAny(const State& carried, const ElementFormat& format,
                               const Target& target, uint32_t output) {
  const auto* nans = static_cast<const NanCount*>(target.nans);
  const int64_t skipped = nans == nullptr ? 0 : nans[output].matches;
  Unpack(carried, format, [&](const auto& state) {
    if (!Finish(state, skipped, target.finishing, target.results, output)) *target.misfit = 1;
  });
}

// Whether FinishPlain can write `target`. It leaves out what takes much code and is seldom asked.
inline bool IsPlain(const Target& target) {
  const Finishing& f = target.finishing;
  return target.nans == nullptr && !f.quantized && !(f.ending.divide && IsExact(f));
}

// Gives the bits that FinishAny would. Small enough to be part of every fold kernel, which spares
// shapes with many outputs a trip of their states through memory.
template <class State>
SUMAC_HD_INLINE void FinishPlain(const State& carried, const ElementFormat& format,
                                 const Target& target, uint32_t output) {
  Unpack(carried, format, [&]<class Own>(const Own& state) {
    Finishing f;
    f.ending = target.finishing.ending;
    f.input_dtype = target.finishing.input_dtype;
    f.dtype = target.finishing.dtype;
    f.reduced = target.finishing.reduced;
    f.ddof = target.finishing.ddof;
    if (f.reduced <= 0) __builtin_unreachable();
    if constexpr (GivesExact<Own>) {
      if (IsExact(f)) {
        // Lets the compiler drop the 128-bit division of a mean.
        if (std::is_same_v<Own, IntegerSum>) f.ending.divide = false;
        const Exact exact = state.ToExact(f.reduced, f);
        StoreBits(exact.low, target.size, target.results, output);
        if (!exact.Within(target.lowest, target.highest)) *target.misfit = 1;
        return;
      }
    }
    if constexpr (GivesReal<Own>) {
      const Real real = state.ToReal(f.reduced, f);
      const double value = real.divisor == 1 ? real.units * real.scale : real.Value();
      StoreFloat(value, f.dtype, target.results, output);
    }
    if constexpr (GivesComplex<Own>) {
      StoreComplex(state.ToComplex(f.reduced, f), f.dtype, target.results, output);
    }
  });
}

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_CARRIERS_H_
