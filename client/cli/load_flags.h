// The flags of `sumac load`, and the file of --mix, whose lines have some of them.

#ifndef SUMAC_CLIENT_CLI_LOAD_FLAGS_H_
#define SUMAC_CLIENT_CLI_LOAD_FLAGS_H_

#include <span>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "client/cli/options.h"

namespace sumac::cli {

void AddLoadFlags(CLI::App& app, Options& options);

// Reads the mix, if there is one, notes the command's `words`, and does what load::Settle does.
absl::Status SettleLoad(std::span<const char* const> words, load::Options& options);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_LOAD_FLAGS_H_
