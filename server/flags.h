// The server's settings, from its command line and its environment.

#ifndef SUMAC_SERVER_FLAGS_H_
#define SUMAC_SERVER_FLAGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/engine.h"

namespace sumac::server {

// docs/operations.md gives the meaning of each. Sizes are in bytes, with their defaults worked out.
struct Flags {
  std::string listen = "127.0.0.1:50051";
  // Empty for a private server that has been given none.
  std::string metrics_listen = "127.0.0.1:9464";
  // These six are empty if they are not in use.
  std::string health_listen;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  std::string callers;
  EngineOptions engine;
  int64_t memory_limit = 0;
  int64_t store_limit = 0;
  int64_t max_message_size = 0;
  int64_t stream_window = 0;
  int max_waiting_calls = 4096;
  // These three are empty if there is none. The last is the parent of a private server's folder.
  std::string data_root;
  std::string shared_memory;
  std::string private_in;
  // Each NAME=URL.
  std::vector<std::string> mounts;
  Clock::duration stream_idle_timeout = std::chrono::seconds(60);
  Clock::duration drain_delay = std::chrono::milliseconds(500);
  Clock::duration drain_timeout = std::chrono::seconds(20);
  std::optional<Clock::duration> max_connection_age;
  Clock::duration slow_call_time = std::chrono::seconds(1);

  bool needs_tokens() const { return !token_file.empty() || !callers.empty(); }
};

// Nothing if --help or --version has been answered on standard output. Fails with InvalidArgument,
// naming the flag and its value. The default limits follow `machine_memory`.
absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, const char* const* argv,
                                                int64_t machine_memory);

// "4096", "512MiB", "1.5GB", "2Gi". Units with an "i" are powers of 1024, and the others of 1000.
absl::StatusOr<int64_t> ParseSize(std::string_view text);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_FLAGS_H_
