#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace sumac::server {
namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
// gRPC and Protocol Buffers count a message's bytes in an int.
constexpr int64_t kLargestMessage = INT32_MAX;
// Over 20 days, and still within the int in which gRPC counts milliseconds.
constexpr double kLongestSeconds = 2e6;

// Checks one flag's text and stores its value.
using Setter = std::function<absl::Status(const std::string&)>;

Setter Size(int64_t& value, int64_t least, int64_t most = INT64_MAX) {
  return [&value, least, most](const std::string& text) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(value, ParseSize(text));
    if (value >= least && value <= most) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("it must be at ",
                                                   value < least ? "least " : "most ",
                                                   std::clamp(value, least, most), " bytes"));
  };
}

Setter Count(int& value, int least, int most) {
  return [&value, least, most](const std::string& text) {
    if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("it must be a whole number from ", least, " to ", most));
  };
}

template <typename Duration>
Setter Seconds(Duration& value, double least) {
  return [&value, least](const std::string& text) {
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || std::isnan(seconds) || seconds < least ||
        seconds > kLongestSeconds) {
      return absl::InvalidArgumentError(absl::StrCat("it must be a number of seconds from ", least,
                                                     " to ", std::lround(kLongestSeconds)));
    }
    value = std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
    return absl::OkStatus();
  };
}

Setter Address(std::string& value, bool may_be_unix) {
  return [&value, may_be_unix](const std::string& text) {
    value = text.starts_with(':') ? absl::StrCat("0.0.0.0", text) : text;
    const size_t colon = value.rfind(':');
    int port = -1;
    const bool valid = value.starts_with("unix:")
                           ? may_be_unix
                           : colon != std::string::npos &&
                                 absl::SimpleAtoi(value.substr(colon + 1), &port) && port >= 0 &&
                                 port <= UINT16_MAX;
    if (valid) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("it must be HOST:PORT, with a port up to 65535",
                                                   may_be_unix ? ", or unix:PATH" : ""));
  };
}

Setter Text(std::string& value) {
  return [&value](const std::string& text) {
    value = text;
    return absl::OkStatus();
  };
}

// An empty name is more likely an unset shell variable than a wish for no protection.
Setter Secret(std::string& path) {
  return [&path](const std::string& text) {
    path = text;
    return text.empty() ? absl::InvalidArgumentError("it must name a file") : absl::OkStatus();
  };
}

Setter Cuda(CudaMode& value) {
  return [&value](const std::string& text) {
    if (text != "auto" && text != "off" && text != "required") {
      return absl::InvalidArgumentError("it must be auto, off or required");
    }
    value = text == "auto" ? CudaMode::kAuto : text == "off" ? CudaMode::kOff : CudaMode::kRequired;
    return absl::OkStatus();
  };
}

// The values are checked here and not by CLI11, which ignores a bad one from the environment.
void Add(CLI::App& app, const std::string& name, const char* type, const char* help, Setter set) {
  const std::string variable =
      absl::StrCat("SUMAC_", absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}})));
  auto apply = [name, variable, set = std::move(set)](const std::string& text) {
    if (const absl::Status status = set(text); !status.ok()) {
      throw CLI::ValidationError(
          absl::StrCat("--", name, " (", variable, ") is '", text, "'; ", status.message()));
    }
  };
  app.add_option_function<std::string>("--" + name, std::move(apply), help)
      ->envname(variable)
      ->type_name(type)
      ->take_last();
}

void AddFlags(CLI::App& app, Flags& flags) {
  Add(app, "listen", "ADDRESS", "gRPC address; port 0 picks one; unix:PATH works [127.0.0.1:50051]",
      Address(flags.listen, true));
  Add(app, "metrics-listen", "ADDRESS", "Serves /metrics [127.0.0.1:9464]",
      Address(flags.metrics_listen, false));
  Add(app, "health-listen", "ADDRESS",
      "Also serves gRPC health here, without TLS, for probes [none]",
      Address(flags.health_listen, true));
  Add(app, "tls-cert", "FILE", "Serves TLS with this PEM certificate chain [no TLS]",
      Secret(flags.tls_cert));
  Add(app, "tls-key", "FILE", "The private key of that certificate", Secret(flags.tls_key));
  Add(app, "tls-client-ca", "FILE",
      "Callers need a certificate from one of these authorities [none]",
      Secret(flags.tls_client_ca));
  Add(app, "token-file", "FILE", "Calls need one of these bearer tokens, one a line [none]",
      Secret(flags.token_file));
  Add(app, "callers", "FILE", "Calls need the token of one of these named callers, in JSON [none]",
      Secret(flags.callers));
  Add(app, "threads", "COUNT", "CPU workers [the cores that it may use]",
      Count(flags.engine.threads, 1, 4096));
  Add(app, "cuda", "MODE", "auto, off, or required: exit if no GPU is usable [auto]",
      Cuda(flags.engine.cuda));
  Add(app, "memory-limit", "SIZE",
      "One budget for requests, results and stored tensors [half of the cgroup's or machine's]",
      Size(flags.memory_limit, kMiB));
  Add(app, "store-limit", "SIZE", "The most that stored tensors take of that budget [half of it]",
      Size(flags.store_limit, 0));
  Add(app, "gpu-store-limit", "SIZE", "The most that stored tensors take of each GPU [half of it]",
      Size(flags.engine.gpu_store_limit, 1));
  Add(app, "max-message-size", "SIZE", "One gRPC message; streams have no limit in total [128MiB]",
      Size(flags.max_message_size, kKiB, kLargestMessage));
  Add(app, "stream-window", "SIZE",
      "What a caller may send before it is read; raise it for distant callers "
      "[1/512 of the memory limit, from 256KiB to 8MiB]",
      Size(flags.stream_window, 64 * kKiB, 1024 * kMiB));
  Add(app, "max-waiting-calls", "COUNT", "Calls that may wait for memory before 'busy' [4096]",
      Count(flags.max_waiting_calls, 0, 1'000'000));
  Add(app, "data-root", "FOLDER", "The folder whose files may be read [files are refused]",
      Text(flags.data_root));
  const auto add_mounts = [&flags](const CLI::results_t& texts) {
    for (const std::string& text : texts) {
      const std::vector<std::string> lines = absl::StrSplit(text, '\n', absl::SkipWhitespace());
      for (const std::string& line : lines)
        flags.mounts.emplace_back(absl::StripAsciiWhitespace(line));
    }
    return true;
  };
  app.add_option(
         "--mount", CLI::callback_t(add_mounts),
         "Serves s3://BUCKET/PREFIX, http(s)://HOST/PREFIX or a folder as the paths NAME:...; "
         "repeat it, or give one a line [none]")
      ->envname("SUMAC_MOUNT")
      ->type_name("NAME=URL")
      ->take_all();
  Add(app, "shared-memory", "FOLDER",
      "The folder whose files callers may name as inputs and outputs, such as /dev/shm/sumac [off]",
      Text(flags.shared_memory));
  Add(app, "private", "FOLDER",
      "Serves one program, from a socket and shared memory in a new folder in this one, until "
      "standard input is closed [off]",
      Text(flags.private_in));
  Add(app, "stream-idle-timeout", "SECONDS",
      "How long a caller may send nothing, read nothing or wait for memory [60]",
      Seconds(flags.stream_idle_timeout, 0.001));
  Add(app, "drain-delay", "SECONDS", "After SIGTERM, takes calls while health says no [0.5]",
      Seconds(flags.drain_delay, 0));
  Add(app, "drain-timeout", "SECONDS", "Then lets calls in flight finish [20]",
      Seconds(flags.drain_timeout, 0));
  Add(app, "max-connection-age", "SECONDS",
      "When a client reconnects, and so finds new replicas [never]",
      Seconds(flags.max_connection_age, 0.001));
  Add(app, "slow-call-time", "SECONDS", "A call that takes this long is logged [1]",
      Seconds(flags.slow_call_time, 0));
}

}  // namespace

absl::StatusOr<int64_t> ParseSize(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  std::string_view number = lower;
  absl::ConsumeSuffix(&number, "b");
  const bool binary = absl::ConsumeSuffix(&number, "i");
  // 1 for "k", 2 for "m", and so on; 0 for no unit.
  const size_t power = number.empty() ? 0 : std::string_view("kmgt").find(number.back()) + 1;
  if (power > 0) number.remove_suffix(1);
  double count = -1;
  if (absl::SimpleAtod(number, &count) && (power > 0 || !binary)) {
    const double bytes = count * std::pow(binary ? 1024 : 1000, power);
    if (bytes >= 0 && bytes < 0x1p60) return std::llround(bytes);
  }
  return absl::InvalidArgumentError("it must be a size, such as 4096, 512MiB or 2GB");
}

absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, const char* const* argv,
                                                int64_t machine_memory) {
  Flags flags{
      .memory_limit = machine_memory / 2, .store_limit = -1, .max_message_size = 128 * kMiB};
  CLI::App app("Reduces tensors along any axes, over gRPC.", "sumac-server");
  app.set_version_flag("--version", "sumac-server " SUMAC_VERSION);
  AddFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(absl::StripPrefix(error.what(), app.get_name() + ": "));
  }

  if (flags.tls_cert.empty() != flags.tls_key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together; give both or neither");
  }
  if (!flags.tls_client_ca.empty() && flags.tls_cert.empty()) {
    return absl::InvalidArgumentError("--tls-client-ca needs TLS; give --tls-cert and --tls-key");
  }
  if (!flags.token_file.empty() && !flags.callers.empty()) {
    return absl::InvalidArgumentError("--callers has the tokens itself; leave --token-file out");
  }
  // Clients read the same variable.
  if (flags.shared_memory == "off") flags.shared_memory.clear();
  if (!flags.private_in.empty()) {
    if (app.count("--listen") + app.count("--shared-memory") > 0) {
      return absl::InvalidArgumentError(
          "--private takes the place of --listen and --shared-memory; leave those out");
    }
    if (app.count("--metrics-listen") == 0) flags.metrics_listen.clear();
    if (app.count("--drain-delay") == 0) flags.drain_delay = {};
  }
  if (flags.store_limit < 0) flags.store_limit = flags.memory_limit / 2;
  if (flags.store_limit > flags.memory_limit) {
    return absl::InvalidArgumentError(absl::StrCat("--store-limit is ", flags.store_limit,
                                                   " bytes, more than the ", flags.memory_limit,
                                                   " of --memory-limit, which includes it"));
  }
  flags.max_message_size = std::min(flags.max_message_size, flags.memory_limit);
  flags.engine.job_memory = flags.memory_limit / 3;
  if (flags.stream_window == 0) {
    // Each unread call may buffer a window, and each of the allocator's arenas may keep one that
    // was freed. A smaller window slows a fast link.
    flags.stream_window = std::clamp(flags.memory_limit / 512, 256 * kKiB, 8 * kMiB);
  }
  return flags;
}

}  // namespace sumac::server
