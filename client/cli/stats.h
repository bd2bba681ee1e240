// Sums up each tensor of an input, in one pass over it.

#ifndef SUMAC_CLIENT_CLI_STATS_H_
#define SUMAC_CLIENT_CLI_STATS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/inputs.h"

namespace sumac::cli {

struct StatsRow {
  std::string name;
  // After slicing. Absent if even that could not be read.
  std::optional<TensorSpec> spec;
  // Why there are no figures, or empty.
  std::string skipped;
  // Scalars. A tensor without elements has none, and a complex one only a mean.
  std::optional<Tensor> min;
  std::optional<Tensor> max;
  std::optional<Tensor> mean;
  std::optional<Tensor> std;
  // Absent where non-finite values show only in the mean of a complex tensor.
  std::optional<int64_t> count_nonfinite;
  bool nonfinite = false;
  // Set for a tensor that is decoded.
  std::optional<int64_t> count_missing;
};

// A tensor that cannot be read is a row that says why. Any other failure is the whole call's.
absl::StatusOr<std::vector<StatsRow>> GatherStats(const Client& client, const Input& input,
                                                  const Options& options);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_STATS_H_
