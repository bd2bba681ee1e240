// The state of variance and std. wide.h says what a state is, and extremes.h what V is.

#ifndef SUMAC_CORE_OPS_MOMENTS_H_
#define SUMAC_CORE_OPS_MOMENTS_H_

#include <type_traits>

#include "core/ops/finishing.h"
#include "core/ops/wide.h"

namespace sumac {

// a - b, rounded once: 64-bit integers lose nothing before they are subtracted.
template <class V>
SUMAC_HD_INLINE double Difference(V a, V b) {
  if constexpr (std::is_floating_point_v<V>) {
    return a - b;
  } else {
    const uint64_t wrapped = static_cast<uint64_t>(a) - static_cast<uint64_t>(b);
    return a >= b ? static_cast<double>(wrapped) : -static_cast<double>(0 - wrapped);
  }
}

// The mean is kept relative to a pivot, one of the elements, so that a mean far larger than the
// spread costs no digits.
template <class V>
struct Moments {
  V pivot;
  double count;
  double mean;    // Less the pivot. Not finite if an element was not.
  Total squares;  // Of the differences from the mean.

  // From the sums of the differences from `pivot`, and of their squares. An outlying pivot cancels
  // up to log2(count) bits here, so for float64 and integers keep such a block short.
  SUMAC_HD_INLINE static Moments OfBlock(V pivot, double count, double sum, double squares) {
    const double mean = sum / (count == 0 ? 1 : count);
    const double centred = squares == kInfinity ? squares : squares - sum * mean;
    return {pivot, count, mean, {centred < 0 ? 0 : centred}};
  }

  SUMAC_HD_INLINE static Moments Start() { return {}; }
  SUMAC_HD_INLINE static Moments Of(V x, int64_t /*index*/) { return {x, 1, Difference(x, x), {}}; }
  // Chan, Golub and LeVeque's update.
  SUMAC_HD_INLINE static Moments Merge(const Moments& a, const Moments& b) {
    const double count = a.count + b.count;
    const V pivot = a.count == 0 ? b.pivot : a.pivot;
    const double step = b.count == 0 ? 0 : Difference(b.pivot, pivot) + (b.mean - a.mean);
    const double shift = step * (b.count / (count == 0 ? 1 : count));
    const Total added = {b.squares.rounded + step * (shift * a.count), b.squares.error};
    return {pivot, count, a.mean + shift, a.squares + added};
  }

  SUMAC_HD_INLINE Real ToReal(int64_t /*count*/, const Finishing& f) const {
    const bool defined = (count > 0) & (count > f.ddof) & IsFinite(mean);
    const double variance = defined ? squares.Value() / (count - f.ddof) : kNan;
    return {f.ending.root ? sqrt(variance) : variance * f.scale, f.scale};
  }
};

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_MOMENTS_H_
