#include "server/telemetry/call_record.h"

#include "server/telemetry/log.h"

namespace sumac::server {

void CallRecord::End(const absl::Status& status, Metrics& metrics, Clock::duration slow) const {
  const Clock::duration took = Clock::now() - start_;
  if (!status.ok() || took >= slow) {
    LogLine line(status.ok() ? Level::kInfo : Level::kWarning,
                 status.ok() ? "slow_call" : "failed_call");
    line.With("method", method_)
        .With("code", absl::StatusCodeToString(status.code()))
        .With("seconds", Seconds(took))
        .With("peer", peer_)
        .With("bytes_received", bytes_received_.load(std::memory_order_relaxed));
    // The messages of these two codes may quote an element.
    if (!status.ok() && !absl::IsInvalidArgument(status) && !absl::IsOutOfRange(status)) {
      line.With("message", status.message());
    }
  }
  metrics.CountCall(series_, status.code(), Seconds(took));
}

}  // namespace sumac::server
