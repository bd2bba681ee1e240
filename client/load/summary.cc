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

std::vector<std::string> PartRow(std::string name, const PartFigures& part) {
  return {std::move(name),
          CountText(part.counts.requests),
          CountText(part.counts.errors),
          CountText(part.counts.wrong),
          FigureText(part.latency, &Distribution::p50),
          FigureText(part.latency, &Distribution::p99)};
}

// "OK 990, UNAVAILABLE 10".
std::string CodesText(const Figures& figures) {
  return absl::StrJoin(figures.codes, ", ", [](std::string* out, const auto& code) {
    absl::StrAppend(out, code.first, " ", CountText(code.second.requests));
  });
}

}  // namespace

std::string FigureText(const Distribution& times, double Distribution::* figure) {
  using D = Distribution;
  for (const auto& [which, percentile] :
       {std::pair{&D::p50, 50.0}, {&D::p90, 90}, {&D::p99, 99}, {&D::p999, 99.9}}) {
    if (figure == which && !Supports(times.count, percentile)) return "-";
  }
  return times.count == 0 ? "-" : TimeText(times.*figure);
}

std::string WorkText(const Work& work) {
  const Reduction& reduction = work.reduction;
  std::string text = absl::StrCat(
      absl::StrJoin(reduction.ops, ", ", [](std::string* out, Op op) { out->append(OpName(op)); }),
      " of ", work.input.quantization ? "quantized " : "", DTypeName(work.input.dtype),
      ShapeText(work.input.shape), " over ",
      !reduction.axes.empty()          ? "axes " + ShapeText(reduction.axes)
      : reduction.noop_with_empty_axes ? "no axis"
                                       : "all axes",
      reduction.skip_nan ? " without NaNs" : "", ", ", kModeNames[static_cast<size_t>(work.mode)]);
  if (work.mode == Mode::kBatch) absl::StrAppend(&text, " of ", *work.batch_size);
  if (work.mode == Mode::kFile) absl::StrAppend(&text, " ", Escaped(work.file));
  if (work.device != Device::kAny) absl::StrAppend(&text, ", on ", DeviceName(work.device));
  return text;
}

std::string WorkText(const Options& options) {
  if (options.mix.size() == 1) return WorkText(options.mix.front());
  return absl::StrCat("a mix of ", options.mix.size(), " kinds of request");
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
                      " requests a second",
                      report.tester_limited ? ", but the tester may have been the limit." : ".");
}

std::string ByteRateText(const Report& report) {
  return cli::SizeText(static_cast<int64_t>(report.figures().bytes_per_second(report.options))) +
         "/s";
}

Table LatencyTable(const Figures& figures) {
  Table table = {{{"latency", "min", "mean", "p50", "p90", "p99", "p99.9", "max"}}};
  const auto add = [&table](std::string name, const Distribution& times) {
    std::vector<std::string>& row = table.rows.emplace_back();
    row.push_back(std::move(name));
    using D = Distribution;
    for (const auto figure : {&D::min, &D::mean, &D::p50, &D::p90, &D::p99, &D::p999, &D::max}) {
      row.push_back(FigureText(times, figure));
    }
  };
  add("total", figures.latency);
  add("server queue", figures.queue);
  add("server compute", figures.compute);
  if (figures.offered_rate) add("tester's lag", figures.send_lag);
  return table;
}

Table PhaseTable(const Figures& figures) {
  Table table = {{{"server's phase", "share", "mean", "p50", "p99", "max"}}};
  double all = 0;
  for (const Distribution& times : figures.phases) all += times.mean;
  for (size_t i = 0; i < kPhases.size(); ++i) {
    using D = Distribution;
    const D& times = figures.phases[i];
    if (times.max == 0) continue;
    table.rows.push_back({std::string(kPhases[i].name), PercentText(times.mean / all),
                          FigureText(times, &D::mean), FigureText(times, &D::p50),
                          FigureText(times, &D::p99), FigureText(times, &D::max)});
  }
  return table;
}

Table MixTable(const Report& report) {
  Table table = {{{"kind", "requests", "errors", "wrong", "p50", "p99"}}};
  const auto& kinds = report.figures().kinds;
  for (size_t i = 0; i < report.options.mix.size(); ++i) {
    table.rows.push_back(
        PartRow(WorkText(report.options.mix[i]), kinds.contains(i) ? kinds.at(i) : PartFigures()));
  }
  return table;
}

Table ServerTable(const Report& report) {
  Table table = {{{"server", "version", "SIMD", "threads", "GPUs", "memory", "store", "message"}}};
  for (const auto& [address, server] : report.servers) {
    table.rows.push_back({Escaped(address), Escaped(server.version), Escaped(server.simd_target),
                          absl::StrCat(server.threads), absl::StrCat(server.gpus),
                          cli::SizeText(server.memory_limit_bytes),
                          cli::SizeText(server.store_limit_bytes),
                          cli::SizeText(server.max_message_bytes)});
  }
  return table;
}

Table ReplicaTable(const Figures& figures) {
  Table table = {{{"replica", "requests", "errors", "wrong", "p50", "p99"}}};
  for (const auto& [address, replica] : figures.replicas) {
    table.rows.push_back(PartRow(Escaped(address), replica));
  }
  if (figures.unreached > 0) {
    table.rows.push_back(PartRow("none reached", {{figures.unreached, figures.unreached}}));
  }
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
  Table table = {{{"offered/s", "answered/s", "status codes", "p50", "p99", "max", "verdict"}},
                 true};
  for (const Figures* run : RunsByRate(report)) {
    std::string verdict = run->interrupted ? "interrupted" : Shortfall(report.options, *run);
    // What follows a semicolon is a server's message.
    verdict = verdict.empty() ? "met" : verdict.substr(0, verdict.find(';'));
    if (!TesterLimit(*run).empty()) verdict += " (tester busy)";
    table.rows.push_back({RateText(*run->offered_rate), RateText(run->requests_per_second()),
                          CodesText(*run), FigureText(run->latency, &Distribution::p50),
                          FigureText(run->latency, &Distribution::p99),
                          FigureText(run->latency, &Distribution::max), Escaped(verdict)});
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
