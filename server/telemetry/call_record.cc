#include "server/telemetry/call_record.h"

#include "absl/strings/str_join.h"
#include "core/plan/phase_names.h"
#include "server/telemetry/log.h"

namespace sumac::server {
namespace {

constexpr size_t kLongestHeader = 256;

}  // namespace

void CallRecord::NoteInput(std::string input, std::span<const Op> ops) {
  const std::lock_guard lock(mutex_);
  if (!input_.empty()) return;
  input_ = std::move(input);
  ops_.assign(ops.begin(), ops.end());
}

void CallRecord::NoteSpec(const TensorSpec& spec) {
  const std::lock_guard lock(mutex_);
  if (!spec_) spec_ = spec;
}

void CallRecord::End(const absl::Status& status, std::string_view caller, Headers headers,
                     Metrics& metrics, Clock::duration slow) {
  const Phases phases = clock_->Read();
  const Clock::duration took = Clock::now() - start_;
  if (!status.ok() || took >= slow) {
    LogLine line(status.ok() ? Level::kInfo : Level::kWarning,
                 status.ok() ? "slow_call" : "failed_call");
    const auto add = [&line](std::string_view key, std::string_view text) {
      if (!text.empty()) line.With(key, text);
    };
    line.With("method", method_)
        .With("code", absl::StatusCodeToString(status.code()))
        .With("seconds", Seconds(took))
        .With("peer", peer_)
        .With("bytes_received", bytes_received_.load(std::memory_order_relaxed));
    add("caller", caller);
    const std::lock_guard lock(mutex_);
    add("input", input_);
    if (spec_) line.With("dtype", DTypeName(spec_->dtype)).With("shape", ShapeText(spec_->shape));
    add("ops", absl::StrJoin(ops_, ",", [](std::string* out, Op op) { out->append(OpName(op)); }));
    for (const auto& [name, seconds] : kPhases) {
      if (phases.*seconds > 0) line.With(absl::StrCat(name, "_seconds"), phases.*seconds);
    }
    add("traceparent", headers("traceparent").substr(0, kLongestHeader));
    add("request_id", headers("x-request-id").substr(0, kLongestHeader));
    // The messages of these two codes may quote an element.
    if (!absl::IsInvalidArgument(status) && !absl::IsOutOfRange(status)) {
      add("message", status.message());
    }
  }
  metrics.CountCall(series_, status.code(), Seconds(took), phases);
}

}  // namespace sumac::server
