// The parts of the load tester that need no server. tests/python/test_load*.py run the whole.

#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/load/inputs.h"
#include "client/load/loop.h"
#include "client/load/numbers.h"
#include "client/load/recorder.h"
#include "client/load/targets.h"
#include "client/load/verdict.h"
#include "core/ops/descriptor.h"
#include "core/reference/reference.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sumac::load {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

Options Settled(Options options) {
  EXPECT_EQ(Settle(options), absl::OkStatus());
  return options;
}

TEST(LoadHistogram, APercentileIsNeverBelowTheTrueOne) {
  for (const int count : {1, 7, 60, 100, 149, 2000}) {
    Histogram histogram;
    for (int i = 1; i <= count; ++i) histogram.Record(Seconds(i));
    const Distribution times = histogram.Summarize();
    for (const auto& [got, per_mille] : {std::pair{times.p50, 500},
                                         {times.p90, 900},
                                         {times.p99, 990},
                                         {times.p999, 999},
                                         {times.max, 1000}}) {
      const int rank = (count * per_mille + 999) / 1000;
      EXPECT_GE(got, rank) << count;
      EXPECT_LE(got, rank * 1.001) << count;
    }
    int64_t binned = 0;
    for (const Distribution::Bin& bin : times.bins) binned += bin.count;
    EXPECT_EQ(binned, count);
  }
}

TEST(LoadHistogram, CountsWhateverAServerMayClaim) {
  Histogram histogram;
  for (const double seconds : {-1.0, std::nan(""), HUGE_VAL, 0.0}) {
    histogram.Record(Seconds(seconds));
  }
  EXPECT_EQ(histogram.Summarize().count, 4);
  EXPECT_EQ(histogram.Percentile(75), 0);
}

TEST(LoadInputs, GiveFiniteAnswersThatDifferForEveryOpAndDType) {
  for (const DType dtype : kKnownDTypes) {
    for (const Op op : kAllOps) {
      const Reduction reduction = {.ops = {op}, .axes = {1}};
      const absl::StatusOr<Plan> plan = MakePlan({dtype, {24, 200}}, reduction);
      if (!plan.ok()) continue;
      SCOPED_TRACE(absl::StrCat(OpName(op), " of ", DTypeName(dtype)));
      std::set<std::vector<reference::Number>> different;
      for (uint64_t seed = 0; seed < 3; ++seed) {
        const reference::Expected expected = reference::Solve(MakeInput(*plan, reduction, seed));
        ASSERT_EQ(expected.code, absl::StatusCode::kOk);
        std::vector<reference::Number> values;
        for (const auto& answer : expected.results[0].answers) values.push_back(answer.value);
        EXPECT_TRUE(std::ranges::all_of(values, [](auto x) { return std::abs(x) < 1e30; }));
        different.insert(values);
      }
      // Powers of two have no zero, and few values.
      if (dtype == DType::kFloat8E8m0fnu) continue;
      const bool one_answer = !IsFloat(dtype) && (op == Op::kCount || op == Op::kCountNonfinite);
      EXPECT_EQ(different.size(), one_answer ? 1 : 3);
    }
  }
}

TEST(LoadRecorder, TimesWaitsButNotRefusalsOrTheWarmUp) {
  const Clock::time_point start = Clock::now();
  const auto at = [start](int seconds) { return start + std::chrono::seconds(seconds); };
  Recorder recorder(at(0), at(10));
  recorder.Ended(at(9), {.wrong = "off by one", .replica = "a", .ended = at(99)}, false);
  recorder.Ended(at(10), {.replica = "a", .ended = at(12)}, false);
  recorder.Ended(at(19), {.replica = "a", .ended = at(30)}, false);
  recorder.Ended(at(11), {absl::UnavailableError("busy"), "", "b", at(11)}, false);
  recorder.Ended(at(12), {absl::DeadlineExceededError(""), "", "b", at(42)}, false);
  recorder.NotSent(at(13), at(18));
  const Figures figures = recorder.Finish(at(20));
  EXPECT_THAT(figures.counts, FieldsAre(5, 3, 0));
  EXPECT_EQ(figures.wrong_answers(), 1);
  EXPECT_THAT(figures.replicas.at("b").counts, FieldsAre(2, 2, 0));
  EXPECT_EQ(figures.unreached, 1);
  EXPECT_EQ(figures.latency.count, 4);
  EXPECT_NEAR(figures.latency.min, 2, 0.01);
  EXPECT_NEAR(figures.latency.max, 30, 0.1);
  // Two right answers, the last of which came 20 s after the warm-up.
  EXPECT_DOUBLE_EQ(figures.requests_per_second(), 0.1);
}

// Runs an open loop against a server that answers at once. Gives the deadlines in `deadlines`.
Figures RunOpenLoop(const Options& options, Seconds cost_of_sending,
                    std::vector<Clock::time_point>& deadlines) {
  std::mutex mutex;
  const Send send = [&](Clock::time_point deadline, const std::stop_token&, const OnReply& done) {
    const std::lock_guard lock(mutex);
    std::this_thread::sleep_for(cost_of_sending);
    deadlines.push_back(deadline);
    done({.replica = "a", .ended = Clock::now()});
  };
  return RunLoop(Settled(options), options.rate, send, [](const Glimpse&) { return true; });
}

TEST(LoadLoop, SpacesRequestsEvenlyOrAsAPoissonProcess) {
  for (const Arrivals arrivals : {Arrivals::kEven, Arrivals::kPoisson}) {
    std::vector<Clock::time_point> due;
    RunOpenLoop({.rate = 2000, .arrivals = arrivals, .duration = Seconds(0.2)}, Seconds(0), due);
    std::ranges::sort(due);
    double short_gaps = 0;
    for (size_t i = 1; i < due.size(); ++i) short_gaps += due[i] - due[i - 1] < Seconds(0.25e-3);
    // Of exponential gaps, 39% are under half of the mean. The margins are seven deviations.
    const bool even = arrivals == Arrivals::kEven;
    EXPECT_NEAR(due.size(), 400, even ? 0 : 140);
    EXPECT_NEAR(short_gaps / due.size(), even ? 0 : 0.39, even ? 0 : 0.18);
  }
}

TEST(LoadLoop, ASlowTesterBlamesItselfAndLosesNoRequest) {
  std::vector<Clock::time_point> due;
  const Figures figures =
      RunOpenLoop({.rate = 1000, .duration = Seconds(0.04)}, Seconds(0.005), due);
  EXPECT_EQ(figures.counts.requests, 40);
  EXPECT_GT(figures.latency.max, 0.15);
  EXPECT_THAT(TesterLimit(figures), HasSubstr("late"));
}

TEST(LoadVerdict, BlamesTheTesterOnlyForItsOwnDelays) {
  Figures figures = {.latency = {.p50 = 1, .p99 = 2},
                     .send_lag = {.p50 = 0.01, .p99 = 0.02},
                     .cores = 4,
                     .cores_used = 2};
  EXPECT_EQ(TesterLimit(figures), "");
  figures.cores_awaited = 1.5;
  EXPECT_THAT(TesterLimit(figures), HasSubstr("waited 1.5 s for a core"));
  figures.cores_used = 3.6;
  EXPECT_THAT(TesterLimit(figures), HasSubstr("90%"));
}

// Sweeps a made-up server, which `overload` spoils above `capacity`.
Report Sweep(double capacity, const std::function<void(Figures&)>& overload) {
  Report report = {Settled({.max_p99 = Seconds(1), .sweep = true, .max_rate = 50'000})};
  while (const std::optional<double> rate = NextRate(report.options, report.runs)) {
    Figures& run = report.runs.emplace_back(Figures{.offered_rate = rate,
                                                    .duration = 10,
                                                    .elapsed = 10.01,
                                                    .counts = {.requests = 1000},
                                                    .codes = {{"UNAVAILABLE", {}}},
                                                    .latency = {.p50 = 0.01, .p99 = 0.02}});
    if (*rate > capacity) overload(run);
  }
  Conclude(report);
  return report;
}

TEST(LoadSweep, FindsTheCapacityWithinFivePercent) {
  const std::function<void(Figures&)> overloads[] = {[](Figures& run) { run.latency.p99 = 2; },
                                                     [](Figures& run) { run.counts.errors = 1; },
                                                     [](Figures& run) { run.elapsed = 10.9; }};
  for (const auto& overload : overloads) {
    for (const double capacity : {3.0, 99.0, 100.0, 777.0, 43'210.0}) {
      const Report report = Sweep(capacity, overload);
      EXPECT_LE(report.best_rate, capacity);
      EXPECT_GE(report.best_rate, capacity / 1.05);
      EXPECT_EQ(report.figures().offered_rate, report.best_rate);
      EXPECT_EQ(report.failure, "");
    }
  }
}

TEST(LoadSweep, SaysWhenItFoundNoEdge) {
  const auto slow = [](Figures& run) { run.latency.p99 = 2; };
  EXPECT_THAT(Sweep(0, slow).failure, HasSubstr("no rate met"));
  const Report unbroken = Sweep(1e9, slow);
  EXPECT_EQ(unbroken.best_rate, 50'000);
  EXPECT_THAT(unbroken.warnings, ElementsAre(HasSubstr("may take more")));
}

TEST(LoadSweep, EndsAtAWrongAnswerAndShowsIt) {
  const Report report = Sweep(300, [](Figures& run) { run.wrong_in_warmup = 1; });
  EXPECT_EQ(report.runs.size(), 3);
  EXPECT_EQ(report.figures().wrong_answers(), 1);
  EXPECT_THAT(report.failure, HasSubstr("1 wrong answer"));
}

TEST(LoadTargets, TellsNamesFromAddresses) {
  EXPECT_THAT(
      *ParseTargets(
          "ipv4:10.0.0.1:1,10.0.0.2:2, dns:///pods:3,pods:3,dns:4,[::1]:5,unix:6,dns://ns:53/a:7"),
      ElementsAre(FieldsAre("10.0.0.1:1", "", "", ""), FieldsAre("10.0.0.2:2", "", "", ""),
                  FieldsAre("pods:3", "pods", "3", ""), FieldsAre("dns:4", "dns", "4", ""),
                  FieldsAre("[::1]:5", "", "", ""), FieldsAre("unix:6", "", "", ""),
                  FieldsAre("a:7", "a", "7", "ns:53")));
  EXPECT_THAT(ParseTargets("a:1,,b:2").status().message(), HasSubstr("empty entry"));
}

TEST(LoadNumbers, KeepThreeDigitsAcrossUnits) {
  EXPECT_EQ(TimeText(0.00099999), "1 ms");
  EXPECT_EQ(TimeText(0.0002504), "250 µs");
  EXPECT_EQ(TimeText(3600), "3,600 s");
  EXPECT_EQ(RateText(1'002'003.4), "1,002,003");
  EXPECT_EQ(PercentText(0.00125), "0.125%");
}

}  // namespace
}  // namespace sumac::load
