// What the metrics and the log are told of one call.

#ifndef SUMAC_SERVER_TELEMETRY_CALL_RECORD_H_
#define SUMAC_SERVER_TELEMETRY_CALL_RECORD_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "core/backend/job.h"
#include "server/telemetry/metrics.h"

namespace sumac::server {

// Thread-safe. The call's time runs from construction.
class CallRecord {
 public:
  CallRecord(std::string_view method, Metrics::Method& series, std::string peer)
      : method_(method), series_(series), peer_(std::move(peer)) {}

  // Gives the bytes that had been received before.
  int64_t AddReceived(int64_t bytes) {
    return bytes_received_.fetch_add(bytes, std::memory_order_relaxed);
  }

  // Counts the call, and logs it if it failed or took at least `slow`.
  void End(const absl::Status& status, Metrics& metrics, Clock::duration slow) const;

 private:
  const std::string_view method_;
  Metrics::Method& series_;
  const std::string peer_;
  const Clock::time_point start_ = Clock::now();
  std::atomic<int64_t> bytes_received_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TELEMETRY_CALL_RECORD_H_
