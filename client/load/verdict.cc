#include "client/load/verdict.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/load/numbers.h"

namespace sumac::load {
namespace {

// Two runs at one rate differ by more than this.
constexpr double kPrecision = 0.05;
// A sweep goes no lower than a rate at which a run has this many requests.
constexpr double kFewestRequests = 10;

std::string CommonestError(const Figures& figures) {
  const auto errors = [](const auto& code) {
    return code.first == "OK" ? 0 : code.second.requests;
  };
  const auto& [code, count] = *std::ranges::max_element(figures.codes, {}, errors);
  return absl::StrCat(code, ": ", count.first_message);
}

// The run at the highest rate that passed, and that at the lowest that failed.
struct Bracket {
  const Figures* passed = nullptr;
  const Figures* failed = nullptr;
};

Bracket BracketOf(const Options& options, std::span<const Figures> runs) {
  Bracket bracket;
  for (const Figures& run : runs) {
    if (run.interrupted) continue;
    if (Shortfall(options, run).empty()) {
      if (!bracket.passed || run.offered_rate > bracket.passed->offered_rate) bracket.passed = &run;
    } else if (!bracket.failed || run.offered_rate < bracket.failed->offered_rate) {
      bracket.failed = &run;
    }
  }
  return bracket;
}

void ConcludeSweep(Report& report) {
  const auto [passed, failed] = BracketOf(report.options, report.runs);
  const Figures* shown = passed != nullptr ? passed : failed;
  if (shown == nullptr || report.runs.back().wrong_answers() > 0) shown = &report.runs.back();
  report.shown = shown - report.runs.data();
  if (passed != nullptr) report.best_rate = passed->offered_rate;
  if (shown->wrong_answers() > 0) {
    report.failure = Shortfall(report.options, *shown);
  } else if (shown == failed) {
    report.failure = absl::StrCat("no rate met the limits; at ", RateText(*failed->offered_rate),
                                  " a second, ", Shortfall(report.options, *failed));
  }
  if (passed == nullptr) return;
  if (failed == nullptr) {
    report.warnings.emplace_back(
        "No rate failed, so the server may take more than the sweep tried.");
  } else if (const std::string limit = TesterLimit(*failed); !limit.empty()) {
    report.tester_limited = true;
    report.warnings.push_back(absl::StrCat("The tester may have ended the sweep: at ",
                                           RateText(*failed->offered_rate), " a second, ", limit,
                                           ". The server may take more."));
  }
}

}  // namespace

std::string Shortfall(const Options& options, const Figures& figures) {
  const Counts& counts = figures.counts;
  if (const int64_t wrong = figures.wrong_answers(); wrong > 0) {
    return absl::StrCat(CountText(wrong),
                        wrong == 1 ? " wrong answer " : " wrong answers, the first ",
                        figures.first_wrong);
  }
  if (counts.requests == 0) {
    return figures.interrupted ? "" : "no request was due after the warm-up; raise --duration";
  }
  if (counts.right() == 0) return absl::StrCat("no request succeeded; ", CommonestError(figures));
  const double most_errors = options.max_error_rate.value_or(options.sweep ? 0 : 1);
  if (counts.error_rate() > most_errors) {
    return absl::StrCat("the error rate is ", PercentText(counts.error_rate()),
                        ", over --max-error-rate ", PercentText(most_errors), "; ",
                        CommonestError(figures));
  }
  if (options.max_p99 && figures.latency.p99 > options.max_p99->count()) {
    return absl::StrCat(Supports(figures.latency.count, 99) ? "p99 is " : "the slowest took ",
                        TimeText(figures.latency.p99), ", over --max-p99 ",
                        TimeText(options.max_p99->count()));
  }
  // A queue that grows slowly stays within the p99 of a short run, but would not of a long one.
  const double backlog = figures.elapsed - figures.duration;
  if (options.sweep && backlog > kPrecision * figures.duration + 2 * figures.latency.min &&
      backlog > figures.latency.p50) {
    return absl::StrCat("the answers fell ", TimeText(backlog), " behind");
  }
  return "";
}

std::string TesterLimit(const Figures& figures) {
  const auto matters = [](double lag, double latency, double least) {
    return lag > least && lag > latency / 4;
  };
  const Distribution& lag = figures.send_lag;
  // Waking a thread takes a tenth of a millisecond on an idle machine, and at times ten times that.
  if (matters(lag.p50, figures.latency.p50, 0.5e-3)) {
    return absl::StrCat("it sent half of the requests over ", TimeText(lag.p50), " late");
  }
  if (matters(lag.p99, figures.latency.p99, 2e-3)) {
    return absl::StrCat("it sent 1% of the requests over ", TimeText(lag.p99), " late");
  }
  if (figures.cores_used > 0.8 * figures.cores) {
    return absl::StrFormat("it used %.0f%% of the processor time that it may have",
                           100 * figures.cores_used / figures.cores);
  }
  if (figures.cores_awaited > std::max(0.5, figures.cores_used / 2)) {
    return absl::StrFormat("its threads waited %.1f s for a core in every second",
                           figures.cores_awaited);
  }
  return "";
}

std::optional<double> NextRate(const Options& options, std::span<const Figures> runs) {
  if (runs.empty()) return options.rate;
  if (runs.back().interrupted || runs.back().wrong_answers() > 0 || runs.size() == kMostRuns) {
    return std::nullopt;
  }
  const auto [passed, failed] = BracketOf(options, runs);
  if (failed == nullptr) {
    if (*passed->offered_rate >= options.max_rate) return std::nullopt;
    return std::min(2 * *passed->offered_rate, options.max_rate);
  }
  const double high = *failed->offered_rate;
  if (passed == nullptr) {
    if (high / 2 * options.duration.count() < kFewestRequests) return std::nullopt;
    return high / 2;
  }
  const double low = *passed->offered_rate;
  if (high <= low * (1 + kPrecision)) return std::nullopt;
  // Three digits are easier to read.
  const double middle = std::sqrt(low * high);
  const double unit = std::pow(10, std::floor(std::log10(middle)) - 2);
  return std::round(middle / unit) * unit;
}

void Conclude(Report& report) {
  if (report.options.sweep) {
    ConcludeSweep(report);
  } else {
    report.failure = Shortfall(report.options, report.figures());
  }
  const Figures& figures = report.figures();
  if (const std::string limit = TesterLimit(figures); !limit.empty()) {
    report.tester_limited = true;
    report.warnings.push_back(
        absl::StrCat("The tester is itself a bottleneck: ", limit,
                     ". Give it cores of its own, or run it on several machines."));
  }
  if (figures.held_back > 0) {
    report.warnings.push_back(absl::StrCat(
        CountText(figures.held_back), " requests were sent late, because --max-in-flight ",
        report.options.max_in_flight, " was reached. Their latency includes that wait."));
  }
  if (report.options.max_p99 && figures.latency.count > 0 && !Supports(figures.latency.count, 99)) {
    report.warnings.push_back(absl::StrCat(figures.latency.count,
                                           " requests are too few for a p99, so the slowest was "
                                           "held to the limit; raise --duration."));
  }
}

}  // namespace sumac::load
