// Counts what becomes of a run's requests.

#ifndef SUMAC_CLIENT_LOAD_RECORDER_H_
#define SUMAC_CLIENT_LOAD_RECORDER_H_

#include <array>
#include <map>
#include <string_view>

#include "client/load/figures.h"
#include "client/load/reply.h"

namespace sumac::load {

// Its size does not grow with the number of requests. Not thread-safe.
class Recorder {
 public:
  // Requests that are due between the two times are the warm-up.
  Recorder(Clock::time_point start, Clock::time_point measured_from);

  void Sent(Clock::time_point due, Seconds lag, bool held_back);
  void NotSent(Clock::time_point due, Clock::time_point now);
  // `abandoned` tells that the tester has cancelled the requests in flight.
  void Ended(Clock::time_point due, const Reply& reply, bool abandoned);

  // Adds the time since the last call to the timeline.
  const Interval& CloseInterval(Clock::time_point now);

  const Counts& counts() const { return figures_.counts; }

  // No request was due after `end`.
  Figures Finish(Clock::time_point end);

 private:
  struct Part {
    Counts counts;
    Histogram latency;
  };

  void CountCode(std::string_view code, std::string_view message);

  const Clock::time_point measured_from_;
  Clock::time_point last_right_;
  Figures figures_;
  std::map<std::string_view, Part> replicas_;
  std::map<size_t, Part> kinds_;
  Histogram latency_;
  Histogram queue_;
  Histogram compute_;
  std::array<Histogram, kPhases.size()> phases_;
  Histogram send_lag_;

  Clock::time_point interval_start_;
  int64_t interval_right_ = 0;
  int64_t interval_failed_ = 0;
  int64_t interval_timeouts_ = 0;
  Histogram interval_latency_;
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_RECORDER_H_
