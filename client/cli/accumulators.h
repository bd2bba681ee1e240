// The commands for accumulators.

#ifndef SUMAC_CLIENT_CLI_ACCUMULATORS_H_
#define SUMAC_CLIENT_CLI_ACCUMULATORS_H_

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cpp/client.h"

namespace sumac::cli {

absl::Status MakeAccumulator(const Client& client, const Options& options, Output& output);
absl::Status AddToAccumulator(const Client& client, const Options& options, Output& output);
absl::Status ShowAccumulated(const Client& client, const Options& options, Output& output);
absl::Status ExportAccumulator(const Client& client, const Options& options, Output& output);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_ACCUMULATORS_H_
