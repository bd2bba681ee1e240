// Everything that /metrics shows. No label takes text from a caller.

#ifndef SUMAC_SERVER_TELEMETRY_METRICS_H_
#define SUMAC_SERVER_TELEMETRY_METRICS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/engine.h"
#include "core/storage/http_client.h"

namespace sumac::server {

// The figures that are asked for at each scrape.
struct Readings {
  int64_t requests_in_flight = 0;
  int64_t waiting_calls = 0;
  int64_t queued_jobs = 0;
  int64_t memory_used_bytes = 0;
  int64_t memory_limit_bytes = 0;
  int64_t stored_bytes = 0;
  int64_t store_limit_bytes = 0;
  // A Unix time, or 0 without TLS.
  int64_t certificate_expiry = 0;
  int64_t failed_reloads = 0;
  int64_t dropped_log_lines = 0;
  std::vector<GpuInfo> gpus;
  // Those that are remote, by name.
  std::vector<std::pair<std::string, const Traffic*>> mounts;
};

// Thread-safe. Recording looks up no label and allocates nothing, but for a series' first time.
class Metrics {
 public:
  // The series of one RPC.
  class Method;

  Metrics(std::string_view simd_target, std::function<Readings()> read);
  ~Metrics();

  // Serves /metrics until destruction, and gives the port. Fails if `address` cannot be bound.
  absl::StatusOr<int> Serve(const std::string& address);

  // Call it before serving. The result lives as long as this.
  Method& AddMethod(const std::string& name);

  void CountCall(Method& method, absl::StatusCode code, double seconds, const Phases& phases);
  void CountBatchItem(absl::StatusCode code);
  // For each reduction that succeeds. `op` is empty if it had several.
  void CountReduction(const Outcome& outcome, std::optional<Op> op, int64_t input_bytes);

 private:
  struct Series;

  std::unique_ptr<Series> series_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TELEMETRY_METRICS_H_
