// Merges many states at once.

#ifndef SUMAC_CORE_CPU_KERNELS_MERGES_INL_H_
#define SUMAC_CORE_CPU_KERNELS_MERGES_INL_H_

#include <algorithm>

#include "core/ops/log_sum_exp.h"
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Merges `later(i)` into each `states[i]`.
template <class Later, class State>
HWY_INLINE void MergeEach(Later later, size_t count, State* HWY_RESTRICT states) {
  for (size_t i = 0; i < count; ++i) states[i] = State::Merge(states[i], later(i));
}

// The C library's exp would take one value at a time.
template <class Later>
HWY_INLINE void MergeEach(Later later, size_t count, LogSumExp* HWY_RESTRICT states) {
  const hn::ScalableTag<double> d;
  constexpr size_t kLanes = hn::MaxLanes(decltype(d)());
  constexpr size_t kAtOnce = 64;
  double factors[kAtOnce + kLanes];
  for (size_t first = 0; first < count; first += kAtOnce) {
    const size_t size = std::min(kAtOnce, count - first);
    for (size_t i = 0; i < size; ++i)
      factors[i] = LogSumExp::Gap(states[first + i], later(first + i));
    hn::StoreU(hn::Zero(d), d, factors + size);
    for (size_t i = 0; i < size; i += kLanes) {
      hn::StoreU(hn::Exp(d, hn::LoadU(d, factors + i)), d, factors + i);
    }
    for (size_t i = 0; i < size; ++i) {
      states[first + i] = LogSumExp::Merge(states[first + i], later(first + i), factors[i]);
    }
  }
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_MERGES_INL_H_
