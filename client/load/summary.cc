#include "client/load/summary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/words.h"
#include "client/load/numbers.h"
#include "client/load/verdict.h"
#include "core/storage/messages.h"

namespace sumac::load {
namespace {

std::string Plural(int64_t count, std::string_view noun) {
  return absl::StrCat(CountText(count), " ", noun, count == 1 ? "" : "s");
}

std::string Cell(const Distribution& times, double Distribution::* figure) {
  return times.count == 0 ? "-" : TimeText(times.*figure);
}

}  // namespace

std::string WorkText(const Options& options) {
  const Reduction& reduction = options.reduction;
  std::string text = absl::StrCat(
      absl::StrJoin(reduction.ops, ", ", [](std::string* out, Op op) { out->append(OpName(op)); }),
      " of ", options.input.quantization ? "quantized " : "", DTypeName(options.input.dtype),
      ShapeText(options.input.shape), " over ",
      reduction.axes.empty() ? "all axes" : "axes " + ShapeText(reduction.axes),
      reduction.skip_nan ? " without NaNs" : "", ", ",
      kModeNames[static_cast<size_t>(options.mode)]);
  if (options.mode == Mode::kBatch) absl::StrAppend(&text, " of ", *options.batch_size);
  if (options.device != Device::kAny) absl::StrAppend(&text, ", on ", DeviceName(options.device));
  return text;
}

std::string LoadText(const Report& report) {
  const Options& options = report.options;
  const Figures& figures = report.figures();
  std::string text =
      figures.offered_rate
          ? absl::StrCat("open loop at ", RateText(*figures.offered_rate), " a second (",
                         kArrivalsNames[static_cast<size_t>(options.arrivals)], ")")
          : absl::StrCat("closed loop of ", Plural(*options.concurrency, "caller"));
  absl::StrAppend(&text, " for ", TimeText(figures.duration));
  if (options.warmup > Seconds(0)) {
    absl::StrAppend(&text, " after a warm-up of ", TimeText(options.warmup.count()));
  }
  const int64_t replicas = std::ssize(figures.replicas);
  absl::StrAppend(&text, ", ", Plural(*options.connections, "connection"), " to ",
                  replicas > 1 ? "each of " : "", Plural(replicas, "replica"),
                  report.interrupted() ? "; interrupted" : "");
  return text;
}

std::string SweepText(const Report& report) {
  const std::string limit = "a p99 of " + TimeText(report.options.max_p99->count());
  if (report.figures().interrupted) return "The sweep was interrupted in its first run.";
  if (!report.best_rate) return absl::StrCat("No rate met ", limit, " and the other limits.");
  return absl::StrCat("The highest rate that met ", limit, " is ", RateText(*report.best_rate),
                      " requests a second.");
}

std::string ByteRateText(const Report& report) {
  return cli::SizeText(static_cast<int64_t>(report.bytes_per_second())) + "/s";
}

Table LatencyTable(const Figures& figures) {
  Table table = {{{"latency", "min", "mean", "p50", "p90", "p99", "p99.9", "max"}}};
  const auto add = [&table](std::string name, const Distribution& times) {
    std::vector<std::string>& row = table.rows.emplace_back();
    row.push_back(std::move(name));
    using D = Distribution;
    for (const auto figure : {&D::min, &D::mean, &D::p50, &D::p90, &D::p99, &D::p999, &D::max}) {
      row.push_back(Cell(times, figure));
    }
  };
  add("total", figures.latency);
  add("server queue", figures.queue);
  add("server compute", figures.compute);
  if (figures.offered_rate) add("tester's lag", figures.send_lag);
  return table;
}

Table ReplicaTable(const Figures& figures) {
  Table table = {{{"replica", "requests", "errors", "wrong", "p50", "p99"}}};
  const auto add = [&table](std::string_view name, const ReplicaFigures& replica) {
    table.rows.push_back({Escaped(name), CountText(replica.counts.requests),
                          CountText(replica.counts.errors), CountText(replica.counts.wrong),
                          Cell(replica.latency, &Distribution::p50),
                          Cell(replica.latency, &Distribution::p99)});
  };
  for (const auto& [address, replica] : figures.replicas) add(address, replica);
  if (figures.unreached > 0) add("none reached", {{figures.unreached, figures.unreached}});
  return table;
}

Table CodeTable(const Figures& figures) {
  Table table = {{{"status", "requests", figures.counts.errors > 0 ? "first message" : ""}}, true};
  for (const auto& [name, code] : figures.codes) {
    table.rows.push_back({name, CountText(code.requests), Escaped(code.first_message)});
  }
  return table;
}

Table SweepTable(const Report& report) {
  Table table = {{{"offered/s", "answered/s", "errors", "p50", "p99", "max", "verdict"}}, true};
  for (const Figures* run : RunsByRate(report)) {
    std::string verdict = run->interrupted ? "interrupted" : Shortfall(report.options, *run);
    // What follows a semicolon is a server's message.
    verdict = verdict.empty() ? "met" : verdict.substr(0, verdict.find(';'));
    if (!TesterLimit(*run).empty()) verdict += " (tester busy)";
    table.rows.push_back({RateText(*run->offered_rate), RateText(run->requests_per_second()),
                          CountText(run->counts.errors), Cell(run->latency, &Distribution::p50),
                          Cell(run->latency, &Distribution::p99),
                          Cell(run->latency, &Distribution::max), Escaped(verdict)});
  }
  return table;
}

std::vector<const Figures*> RunsByRate(const Report& report) {
  std::vector<const Figures*> runs;
  for (const Figures& run : report.runs) runs.push_back(&run);
  std::ranges::sort(runs, {}, &Figures::offered_rate);
  return runs;
}

}  // namespace sumac::load
