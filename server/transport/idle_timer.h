// Limits how long a call may wait for any one thing, by --stream-idle-timeout.

#ifndef SUMAC_SERVER_TRANSPORT_IDLE_TIMER_H_
#define SUMAC_SERVER_TRANSPORT_IDLE_TIMER_H_

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/backend/job.h"

namespace sumac::server {

enum class Waiting : uint8_t { kForNothing, kForMemory, kForTurn, kForMessage, kForReader };

// Used in its call's steps, except for RanOut, which is for any thread.
class IdleTimer {
 public:
  explicit IdleTimer(Clock::duration limit) : limit_(limit) {}

  void WaitFor(Waiting waiting) {
    waiting_ = waiting;
    give_up_at_.store(
        waiting == Waiting::kForNothing ? Clock::time_point::max() : Clock::now() + limit_,
        std::memory_order_relaxed);
  }

  Waiting waiting() const { return waiting_; }

  bool RanOut(Clock::time_point now) const {
    return now >= give_up_at_.load(std::memory_order_relaxed);
  }

  // What to end the call with once the time has run out.
  absl::Status Error() const {
    const std::string too_long =
        absl::StrCat(Seconds(limit_), " seconds, which is --stream-idle-timeout");
    if (waiting_ == Waiting::kForMemory) {
      return absl::UnavailableError(
          absl::StrCat("busy: no memory came free in ", too_long, "; try again later"));
    }
    if (waiting_ == Waiting::kForTurn) {
      return absl::UnavailableError(absl::StrCat("busy: other calls had the accumulator for ",
                                                 too_long, "; try again later"));
    }
    if (waiting_ == Waiting::kForMessage) {
      return absl::DeadlineExceededError(absl::StrCat(
          "the caller was idle: it sent no whole message, and did not close its side, for ",
          too_long));
    }
    return absl::CancelledError(absl::StrCat("the caller did not read its reply for ", too_long));
  }

 private:
  const Clock::duration limit_;
  Waiting waiting_ = Waiting::kForNothing;
  std::atomic<Clock::time_point> give_up_at_ = Clock::time_point::max();
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_IDLE_TIMER_H_
