#include "client/load/plots.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/load/numbers.h"
#include "client/load/summary.h"

namespace sumac::load {
namespace {

using Form = Series::Form;

// The least and the greatest of one coordinate of all that a chart draws; 0 if it draws nothing.
std::pair<double, double> Extent(const Chart& chart, double Point::* coordinate) {
  std::vector<double> values;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      if (!std::isnan(point.y)) values.push_back(point.*coordinate);
    }
  }
  for (const Mark& guide : coordinate == &Point::x ? chart.x_guides : chart.y_guides) {
    values.push_back(guide.value);
  }
  if (values.empty()) return {0, 0};
  return {std::ranges::min(values), std::ranges::max(values)};
}

// Leaves a gap where there are too few samples.
double IfSupported(double seconds, int64_t count, double percentile) {
  return Supports(count, percentile) ? seconds : NAN;
}

Mark TimeoutMark(const Options& options) {
  return {options.timeout->count(), "timeout " + TimeText(options.timeout->count())};
}

// At the height of the timeout, which is all that is known of their latency.
void MarkTimeouts(const Options& options, double x, int64_t count, Chart& chart) {
  if (count == 0) return;
  if (chart.series.back().colour != "red") chart.series.push_back({"timeouts", "red", Form::kDots});
  chart.series.back().points.push_back(
      {x, options.timeout->count(), 0, absl::StrCat(CountText(count), " timed out")});
}

// Gives the chart its y axis, with the limit on p99, and drops the series that have nothing to
// show.
void FitLatency(const Options& options, bool has_timeouts, Chart& chart) {
  std::erase_if(chart.series, [](const Series& series) {
    return std::ranges::all_of(series.points,
                               [](const Point& point) { return std::isnan(point.y); });
  });
  if (has_timeouts) chart.y_guides.push_back(TimeoutMark(options));
  if (options.max_p99) {
    const double limit = options.max_p99->count();
    chart.y_guides.push_back({limit, "p99 limit " + TimeText(limit)});
  }
  const auto [low, high] = Extent(chart, &Point::y);
  chart.y = TimeAxis("latency", low, high);
}

Point LoadPoint(double rate, double latency) {
  if (std::isnan(latency)) return {rate, latency};
  return {rate, latency, 0, absl::StrCat(TimeText(latency), " at ", RateText(rate), " a second")};
}

Chart SweepPlot(const Report& report) {
  Chart chart = {.title = "Latency against load",
                 .series = {{"p50", "blue", Form::kLineAndDots},
                            {"p90", "green", Form::kLineAndDots},
                            {"p99", "orange", Form::kLineAndDots}},
                 .caption = "Each point is one run of the sweep.",
                 .wide = true};
  for (const Figures* run : RunsByRate(report)) {
    const Distribution& times = run->latency;
    const double rate = *run->offered_rate;
    chart.series[0].points.push_back(LoadPoint(rate, IfSupported(times.p50, times.count, 50)));
    chart.series[1].points.push_back(LoadPoint(rate, IfSupported(times.p90, times.count, 90)));
    chart.series[2].points.push_back(LoadPoint(rate, IfSupported(times.p99, times.count, 99)));
    MarkTimeouts(report.options, rate, run->timeouts, chart);
  }
  if (report.best_rate) {
    chart.x_guides.push_back({*report.best_rate, RateText(*report.best_rate) + " a second"});
  }
  chart.x = LinearAxis("requests offered a second", 0, Extent(chart, &Point::x).second);
  FitLatency(report.options, chart.series.back().colour == "red", chart);
  return chart;
}

Chart LoadPlot(const Report& report) {
  Chart chart = {.title = "Latency against load",
                 .series = {{"p50", "blue", Form::kDots}, {"slowest", "orange", Form::kDots}},
                 .caption =
                     "Each point is a moment of this one run. For the whole curve, from "
                     "idle to overload, use --sweep.",
                 .wide = true};
  for (const Interval& interval : report.figures().timeline) {
    if (interval.seconds <= 0 || std::isnan(interval.p50)) continue;
    const double rate = interval.right_per_second;
    chart.series[0].points.push_back(
        LoadPoint(rate, IfSupported(interval.p50, interval.timed, 50)));
    chart.series[1].points.push_back(LoadPoint(rate, interval.max));
    MarkTimeouts(report.options, rate, interval.timeouts, chart);
  }
  chart.x = LinearAxis("requests answered a second", 0, Extent(chart, &Point::x).second);
  FitLatency(report.options, report.figures().timeouts > 0, chart);
  return chart;
}

Chart PercentilePlot(const Report& report) {
  const Figures& figures = report.figures();
  Chart chart = {.title = "Latency by percentile",
                 .x = {"percentile"},
                 .caption =
                     "What the total has over the server's times is network, gRPC and "
                     "waiting to be sent."};
  // Along x, each unit is another nine.
  const auto add = [&chart](std::string name, std::string_view colour, const Distribution& times) {
    Series& series = chart.series.emplace_back(Series{std::move(name), colour});
    for (const auto& [percentile, seconds] : times.curve) {
      series.points.push_back({-std::log10(1 - percentile / 100), seconds});
    }
  };
  add("total", "blue", figures.latency);
  add("server compute", "green", figures.compute);
  add("server queue", "purple", figures.queue);
  chart.x.ticks = {{0, "0"}, {std::log10(2), "50"}, {1, "90"}, {2, "99"}};
  const double most = Extent(chart, &Point::x).second;
  for (int nines = 3; nines - 1 < most - 0.1; ++nines) {
    chart.x.ticks.push_back({1.0 * nines, "99." + std::string(nines - 2, '9')});
  }
  FitLatency(report.options, report.figures().timeouts > 0, chart);
  return chart;
}

Chart HistogramPlot(const Report& report) {
  const Figures& figures = report.figures();
  Chart chart = {.title = "Latency histogram",
                 .x = TimeAxis("latency", figures.latency.min, figures.latency.max),
                 .series = {{"requests", "blue", Form::kBars}},
                 .caption = "Answered requests, and unanswered ones by how long they waited."};
  for (const auto& [low, high, count] : figures.latency.bins) {
    chart.series[0].points.push_back(
        {low, 1.0 * count, high,
         absl::StrCat(CountText(count), " from ", TimeText(low), " to ", TimeText(high))});
  }
  if (figures.timeouts > 0) chart.x_guides.push_back(TimeoutMark(report.options));
  chart.y = LinearAxis("requests", 0, std::max(Extent(chart, &Point::y).second, 5.0));
  return chart;
}

// A chart of two figures of the timeline, without its y axis.
Chart TimelinePlot(const Report& report, Chart chart, double Interval::* first,
                   double Interval::* second) {
  const double warmup = report.options.warmup.count();
  double end = 0;
  for (const Interval& interval : report.figures().timeline) {
    end = warmup + interval.seconds;
    chart.series[0].points.push_back({end, interval.*first});
    chart.series[1].points.push_back({end, interval.*second});
  }
  if (warmup > 0) chart.x_guides.push_back({warmup, "end of warm-up"});
  // The last answers come just after a round number of seconds.
  chart.x = LinearAxis("seconds", 0, 0.98 * end);
  return chart;
}

Chart RatePlot(const Report& report) {
  Chart chart = TimelinePlot(report,
                             {.title = "Throughput over time",
                              .series = {{"failed or wrong", "red"}, {"right answers", "blue"}},
                              .caption = "Requests by when they ended."},
                             &Interval::failed_per_second, &Interval::right_per_second);
  if (std::ranges::none_of(chart.series[0].points,
                           [](const Point& point) { return point.y > 0; })) {
    chart.series.erase(chart.series.begin());
  }
  chart.y = LinearAxis("requests a second", 0, Extent(chart, &Point::y).second);
  return chart;
}

Chart LatencyPlot(const Report& report) {
  Chart chart = TimelinePlot(report,
                             {.title = "Latency over time",
                              .series = {{"p50", "blue"}, {"slowest", "orange"}},
                              .caption = "In a gap, too few requests were answered."},
                             &Interval::p50, &Interval::max);
  for (size_t i = 0; const Interval& interval : report.figures().timeline) {
    Point& median = chart.series[0].points[i++];
    median.y = IfSupported(median.y, interval.timed, 50);
    MarkTimeouts(report.options, median.x, interval.timeouts, chart);
  }
  FitLatency(report.options, report.figures().timeouts > 0, chart);
  return chart;
}

}  // namespace

std::vector<Chart> PlotsOf(const Report& report) {
  std::vector<Chart> charts = {PercentilePlot(report), HistogramPlot(report), RatePlot(report),
                               LatencyPlot(report)};
  if (report.options.sweep) {
    charts.insert(charts.begin(), SweepPlot(report));
  } else {
    charts.push_back(LoadPlot(report));
  }
  return charts;
}

}  // namespace sumac::load
