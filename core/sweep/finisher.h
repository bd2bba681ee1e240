// Makes the results of a sweep from its tallies.

#ifndef SUMAC_CORE_SWEEP_FINISHER_H_
#define SUMAC_CORE_SWEEP_FINISHER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/sweep/ranks.h"
#include "core/sweep/tally_folder.h"

namespace sumac::sweep {

// What an exact quantile needs beside its tally.
struct RankSources {
  std::byte* keys = nullptr;
  DigitSearch* search = nullptr;
  // After the first, only the quantiles are dealt with.
  int pass = 0;
};

// For `count` outputs from `first` on, counted through all groups. Different outputs may be
// finished at once. Fails with OutOfRange if an integer does not fit.
absl::Status Finish(const Plan& plan, const Tallies& tallies, int64_t first, int64_t count,
                    std::span<Tensor> results, const RankSources& ranks = {});

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_FINISHER_H_
