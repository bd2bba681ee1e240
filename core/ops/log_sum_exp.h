// The state of logsumexp. wide.h says what a state is.

#ifndef SUMAC_CORE_OPS_LOG_SUM_EXP_H_
#define SUMAC_CORE_OPS_LOG_SUM_EXP_H_

#include "core/ops/extremes.h"
#include "core/ops/finishing.h"
#include "core/ops/wide.h"

namespace sumac {

struct LogSumExp {
  double max;  // NaN if an element was.
  double sum;  // Of exp(x - max). Means nothing unless `max` is finite.

  SUMAC_HD_INLINE static LogSumExp Start() { return {-kInfinity, 0}; }
  SUMAC_HD_INLINE static LogSumExp Of(double x, int64_t /*index*/) { return {x, 1}; }
  SUMAC_HD_INLINE static LogSumExp Merge(LogSumExp a, LogSumExp b) {
    return Merge(a, b, exp(Gap(a, b)));
  }
  // The lower max less the higher.
  SUMAC_HD_INLINE static double Gap(LogSumExp a, LogSumExp b) {
    return IsFinite(a.max) & IsFinite(b.max) ? -fabs(a.max - b.max) : 0;
  }
  // `factor` is the exponential of the gap.
  SUMAC_HD_INLINE static LogSumExp Merge(LogSumExp a, LogSumExp b, double factor) {
    const bool swap = Beats<End::kMax>(b.max, a.max);
    const double lower = (swap ? a.sum : b.sum) * factor;
    return {swap ? b.max : a.max,
            (swap ? b.sum : a.sum) + (IsFinite(swap ? a.max : b.max) ? lower : 0)};
  }

  SUMAC_HD_INLINE Real ToReal(int64_t /*count*/, const Finishing& /*f*/) const {
    return {IsFinite(max) ? max + log(sum) : max};
  }
};

}  // namespace sumac

#endif  // SUMAC_CORE_OPS_LOG_SUM_EXP_H_
