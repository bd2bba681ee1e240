// sumac: the command line. Results go to standard output, and a failure is one line on standard
// error.

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "absl/log/globals.h"
#include "client/cli/commands.h"
#include "client/cli/flags.h"
#include "client/cli/words.h"
#include "client/load/command.h"
#include "core/storage/file.h"
#include "core/tensor/buffer.h"

namespace {

// More than the pieces of a stream that are in flight at once.
constexpr int64_t kKeptMemory = 32 << 20;

}  // namespace

int main(int argc, char** argv) {
  namespace cli = sumac::cli;
  std::ios::sync_with_stdio(false);
  sumac::KeepFreedMemory(kKeptMemory);
  sumac::RaiseDescriptorLimit();
  // A write past the limit of a file's size then fails, and its draft is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  // gRPC would log a failed handshake, which the command reports too.
  if (std::getenv("GRPC_VERBOSITY") == nullptr && std::getenv("GRPC_TRACE") == nullptr) {
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  }

  const auto options = cli::ParseFlags(argc, argv);
  if (!options.ok()) {
    cli::Complain(options.status().message());
    return cli::kBadUsage;
  }
  if (!options->has_value()) return cli::kSuccess;

  const auto run = (*options)->command == cli::Command::kLoad ? sumac::load::Run : cli::Run;
  const absl::StatusOr<cli::ExitStatus> status = run(**options, std::cout);
  const bool written = std::cout.flush().good();
  if (status.ok() && written) return *status;
  cli::Complain(status.ok() ? "cannot write to standard output"
                            : cli::FailureText(status.status()));
  return cli::kFailure;
}
