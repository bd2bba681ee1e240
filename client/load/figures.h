// What a load test found.

#ifndef SUMAC_CLIENT_LOAD_FIGURES_H_
#define SUMAC_CLIENT_LOAD_FIGURES_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/load/histogram.h"
#include "client/load/options.h"
#include "core/plan/phase_names.h"

namespace sumac::load {

// Beside gRPC's codes: a request that was due and never left, and one given up at an interruption.
inline constexpr std::string_view kNotSent = "NOT_SENT";
inline constexpr std::string_view kUnanswered = "UNANSWERED";

struct Counts {
  // Each is right, an error or wrong.
  int64_t requests = 0;
  int64_t errors = 0;
  int64_t wrong = 0;

  int64_t right() const { return requests - errors - wrong; }
  double error_rate() const { return requests == 0 ? 0 : 1.0 * errors / requests; }
};

// Of the requests to one replica, or of one kind.
struct PartFigures {
  Counts counts;
  Distribution latency;
};

struct CodeFigures {
  int64_t requests = 0;
  std::string first_message;
};

// The requests that ended within a short stretch of time, those of the warm-up too.
struct Interval {
  // Of its end, since the warm-up's.
  double seconds = 0;
  double right_per_second = 0;
  double failed_per_second = 0;
  // NaN if there is no latency to tell of.
  double p50 = 0;
  double p99 = 0;
  double max = 0;
  // The requests behind those, and those of them that ran out of time.
  int64_t timed = 0;
  int64_t timeouts = 0;
};

// One run at one load. It covers the requests that were due after the warm-up, whenever they ended.
struct Figures {
  // Of an open loop.
  std::optional<double> offered_rate;
  bool interrupted = false;
  // For how long requests were due, and that with the wait for the last right answer.
  double duration = 0;
  double elapsed = 0;

  Counts counts;
  int64_t wrong_in_warmup = 0;
  std::string first_wrong;
  std::map<std::string, CodeFigures, std::less<>> codes;
  std::map<std::string, PartFigures, std::less<>> replicas;
  // By their place in the mix.
  std::map<size_t, PartFigures> kinds;
  // Errors that belong to no replica.
  int64_t unreached = 0;

  // From when a request was due until its answer, or until it was given up. Refusals are left out.
  Distribution latency;
  // Of each reduction, as the server tells them.
  Distribution queue;
  Distribution compute;
  // Of each call, in the order of kPhases.
  std::array<Distribution, kPhases.size()> phases;
  // Requests that ran out of time, sent or not.
  int64_t timeouts = 0;
  std::vector<Interval> timeline;

  // How late the tester sent an open loop's requests through its own fault.
  Distribution send_lag;
  // Requests that waited because too many were in flight.
  int64_t held_back = 0;
  // The tester's, in cores: those that it may use, those that it used, and those that it waited
  // for.
  int cores = 1;
  double cores_used = 0;
  double cores_awaited = 0;

  int64_t wrong_answers() const { return counts.wrong + wrong_in_warmup; }
  // Of right answers.
  double requests_per_second() const { return elapsed > 0 ? counts.right() / elapsed : 0; }
  double reductions_per_second(const Options& options) const {
    return PerSecond(options, [](const Work& work) { return *work.batch_size; });
  }
  double bytes_per_second(const Options& options) const {
    return PerSecond(options,
                     [](const Work& work) { return *work.batch_size * work.input.bytes(); });
  }

  template <class InOneRequest>
  double PerSecond(const Options& options, InOneRequest in_one) const {
    double sum = 0;
    for (const auto& [kind, part] : kinds)
      sum += 1.0 * part.counts.right() * in_one(options.mix[kind]);
    return elapsed > 0 ? sum / elapsed : 0;
  }
};

// What a replica says of itself.
struct ServerFigures {
  std::string version;
  std::string simd_target;
  int threads = 0;
  int gpus = 0;
  int64_t memory_limit_bytes = 0;
  int64_t store_limit_bytes = 0;
  int64_t max_message_bytes = 0;
};

struct Report {
  Options options;
  std::string target;
  // One, or those of a sweep in the order in which they ran.
  std::vector<Figures> runs;
  // The run that the summary shows: the last if it had a wrong answer, else a sweep's best, else
  // that at the lowest rate.
  size_t shown = 0;
  // The highest rate of a sweep that met the limits.
  std::optional<double> best_rate;
  std::vector<std::string> warnings;
  // Why the test failed, or empty.
  std::string failure;
  // Whether the figures, or a sweep's end, may be the tester's and not the server's.
  bool tester_limited = false;
  // By address.
  std::map<std::string, ServerFigures> servers;

  const Figures& figures() const { return runs[shown]; }
  bool interrupted() const { return runs.back().interrupted; }
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_FIGURES_H_
