// Sums up each tensor of an input, or its difference from another input's.

#ifndef SUMAC_CLIENT_CLI_STATS_H_
#define SUMAC_CLIENT_CLI_STATS_H_

#include "absl/status/statusor.h"
#include "client/cli/options.h"
#include "client/cli/stats_table.h"
#include "client/cpp/client.h"

namespace sumac::cli {

// A tensor that cannot be read or compared is a row that says why. Any other failure is the whole
// call's.
absl::StatusOr<StatsTable> GatherStats(const Client& client, const Options& options);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_STATS_H_
