// Carries out a command: reads its input, calls the server and prints the answer.

#ifndef SUMAC_CLIENT_CLI_COMMANDS_H_
#define SUMAC_CLIENT_CLI_COMMANDS_H_

#include <ostream>

#include "absl/status/statusor.h"
#include "client/cli/options.h"

namespace sumac::cli {

absl::StatusOr<ExitStatus> Run(const Options& asked, std::ostream& out);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_COMMANDS_H_
