#include "client/load/recorder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"

namespace sumac::load {

Recorder::Recorder(Clock::time_point start, Clock::time_point measured_from)
    : measured_from_(measured_from), last_right_(measured_from), interval_start_(start) {}

void Recorder::CountCode(std::string_view code, std::string_view message) {
  auto found = figures_.codes.find(code);
  if (found == figures_.codes.end()) {
    found = figures_.codes.emplace(code, CodeFigures{0, std::string(message)}).first;
  }
  ++found->second.requests;
}

void Recorder::Sent(Clock::time_point due, Seconds lag, bool held_back) {
  if (due < measured_from_) return;
  send_lag_.Record(lag);
  if (held_back) ++figures_.held_back;
}

void Recorder::NotSent(Clock::time_point due, Clock::time_point now) {
  ++interval_failed_;
  ++interval_timeouts_;
  interval_latency_.Record(now - due);
  if (due < measured_from_) return;
  ++figures_.timeouts;
  ++figures_.counts.requests;
  ++figures_.counts.errors;
  ++figures_.unreached;
  latency_.Record(now - due);
  CountCode(kNotSent, "the request was due, but its time ran out before it could be sent");
}

void Recorder::Ended(Clock::time_point due, const Reply& reply, bool abandoned) {
  const bool wrong = !reply.wrong.empty();
  const bool error = !wrong && !reply.status.ok();
  const bool unanswered = abandoned && absl::IsCancelled(reply.status);
  // A quick refusal would flatter the percentiles, and leaving out a long wait would too.
  const bool timeout = absl::IsDeadlineExceeded(reply.status);
  const bool timed = !error || unanswered || timeout;
  const Seconds latency = reply.ended - due;

  ++(error || wrong ? interval_failed_ : interval_right_);
  if (timed) interval_latency_.Record(latency);
  if (timeout) ++interval_timeouts_;
  if (wrong && figures_.first_wrong.empty()) {
    figures_.first_wrong = absl::StrCat("from ", reply.replica, ": ", reply.wrong);
  }
  if (due < measured_from_) {
    if (wrong) ++figures_.wrong_in_warmup;
    return;
  }

  const auto add = [&](Counts& counts, Histogram& histogram) {
    ++counts.requests;
    if (error) ++counts.errors;
    if (wrong) ++counts.wrong;
    if (timed) histogram.Record(latency);
  };
  add(figures_.counts, latency_);
  Part& kind = kinds_[reply.kind];
  add(kind.counts, kind.latency);
  if (timeout) ++figures_.timeouts;
  if (reply.replica.empty()) {
    ++figures_.unreached;
  } else {
    Part& replica = replicas_[reply.replica];
    add(replica.counts, replica.latency);
  }
  if (!error && !wrong) last_right_ = std::max(last_right_, reply.ended);
  if (unanswered) {
    CountCode(kUnanswered, "the test was interrupted before the answer came");
  } else {
    CountCode(absl::StatusCodeToString(reply.status.code()), reply.status.message());
  }
  for (const auto& [queue, compute] : reply.server_times) {
    queue_.Record(queue);
    compute_.Record(compute);
  }
  for (size_t i = 0; reply.phases && i < kPhases.size(); ++i) {
    phases_[i].Record(Seconds((*reply.phases).*kPhases[i].seconds));
  }
}

const Interval& Recorder::CloseInterval(Clock::time_point now) {
  const double length = Seconds(now - std::exchange(interval_start_, now)).count();
  const bool timed = interval_latency_.count() > 0;
  figures_.timeline.push_back({.seconds = Seconds(now - measured_from_).count(),
                               .right_per_second = std::exchange(interval_right_, 0) / length,
                               .failed_per_second = std::exchange(interval_failed_, 0) / length,
                               .p50 = timed ? interval_latency_.Percentile(50) : NAN,
                               .p99 = timed ? interval_latency_.Percentile(99) : NAN,
                               .max = timed ? interval_latency_.Percentile(100) : NAN,
                               .timed = interval_latency_.count(),
                               .timeouts = std::exchange(interval_timeouts_, 0)});
  interval_latency_.Reset();
  return figures_.timeline.back();
}

Figures Recorder::Finish(Clock::time_point end) {
  figures_.duration = std::max(Seconds(end - measured_from_).count(), 0.0);
  figures_.elapsed = std::max(Seconds(last_right_ - measured_from_).count(), figures_.duration);
  figures_.latency = latency_.Summarize();
  figures_.queue = queue_.Summarize();
  figures_.compute = compute_.Summarize();
  figures_.send_lag = send_lag_.Summarize();
  for (const auto& [address, replica] : replicas_) {
    figures_.replicas.emplace(address, PartFigures{replica.counts, replica.latency.Summarize()});
  }
  for (const auto& [kind, part] : kinds_)
    figures_.kinds[kind] = {part.counts, part.latency.Summarize()};
  for (size_t i = 0; i < kPhases.size(); ++i) figures_.phases[i] = phases_[i].Summarize();
  return std::move(figures_);
}

}  // namespace sumac::load
