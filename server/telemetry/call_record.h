// What the metrics and the log are told of one call.

#ifndef SUMAC_SERVER_TELEMETRY_CALL_RECORD_H_
#define SUMAC_SERVER_TELEMETRY_CALL_RECORD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/backend/phase_clock.h"
#include "server/telemetry/metrics.h"

namespace sumac::server {

// Thread-safe. The call's time runs from construction.
class CallRecord {
 public:
  CallRecord(std::string_view method, Metrics::Method& series, std::string peer)
      : method_(method), series_(series), peer_(std::move(peer)) {}

  const std::shared_ptr<PhaseClock>& clock() const { return clock_; }

  // Gives the bytes that had been received before.
  int64_t AddReceived(int64_t bytes) {
    return bytes_received_.fetch_add(bytes, std::memory_order_relaxed);
  }

  // What the call is about: "sent", or "file a.npy". Only the first of each is kept.
  void NoteInput(std::string input, std::span<const Op> ops = {});
  void NoteSpec(const TensorSpec& spec);

  // Gives the value of one of the call's headers, or nothing.
  using Headers = absl::FunctionRef<std::string_view(std::string_view)>;
  // Counts the call, and logs it if it failed or took at least `slow`.
  void End(const absl::Status& status, std::string_view caller, Headers headers, Metrics& metrics,
           Clock::duration slow);

 private:
  const std::string_view method_;
  Metrics::Method& series_;
  const std::string peer_;
  const Clock::time_point start_ = Clock::now();
  const std::shared_ptr<PhaseClock> clock_ = std::make_shared<PhaseClock>();
  std::atomic<int64_t> bytes_received_ = 0;

  std::mutex mutex_;
  std::string input_ ABSL_GUARDED_BY(mutex_);
  absl::InlinedVector<Op, 8> ops_ ABSL_GUARDED_BY(mutex_);
  std::optional<TensorSpec> spec_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TELEMETRY_CALL_RECORD_H_
