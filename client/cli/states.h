// The commands that make, merge and finish saved states.

#ifndef SUMAC_CLIENT_CLI_STATES_H_
#define SUMAC_CLIENT_CLI_STATES_H_

#include "absl/status/status.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "client/cpp/client.h"

namespace sumac::cli {

absl::Status Partial(const Client& client, const Options& options, Output& output);
absl::Status Merge(const Client& client, const Options& options, Output& output);
absl::Status Finish(const Client& client, const Options& options, Output& output);

// For --out, where that is a state's file.
absl::Status CheckStateOut(const std::string& out);
absl::Status SaveState(const Buffer& state, const std::string& path, Output& output);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_STATES_H_
