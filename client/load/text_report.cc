// The summary for a terminal.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/load/numbers.h"
#include "client/load/reports.h"
#include "client/load/summary.h"
#include "core/storage/messages.h"

namespace sumac::load {
namespace {

// In characters, of UTF-8.
size_t Width(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string TableText(const Table& table) {
  if (table.rows.size() == 1) return "";
  std::vector<size_t> widths(table.rows[0].size());
  for (const auto& row : table.rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text = "\n";
  for (const auto& row : table.rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string pad(widths[i] - Width(row[i]), ' ');
      const bool left = i == 0 || (table.ends_in_words && i + 1 == row.size());
      absl::StrAppend(&line, left ? row[i] + pad : pad + row[i], "  ");
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

Table HistogramTable(const Distribution& latency) {
  constexpr int64_t kLongestBar = 50;
  const int64_t most = std::ranges::max(latency.bins, {}, &Distribution::Bin::count).count;
  Table table = {{{"up to", "requests", ""}}, true};
  for (const Distribution::Bin& bin : latency.bins) {
    // Rounded up, so that a lone slow request shows.
    const std::string bar((bin.count * kLongestBar + most - 1) / most, '#');
    table.rows.push_back({TimeText(bin.high), CountText(bin.count), bar});
  }
  return table;
}

}  // namespace

std::string TextReport(const Report& report) {
  const Figures& figures = report.figures();
  std::string text = absl::StrCat(WorkText(report.options), "\n", LoadText(report), "\n",
                                  Escaped(report.options.command), "\n\n");
  absl::StrAppend(&text, "requests    ", CountText(figures.counts.requests),
                  "; errors: ", CountText(figures.counts.errors),
                  "; wrong answers: ", CountText(figures.wrong_answers()), "\n");
  absl::StrAppend(&text, "throughput  ", RateText(figures.requests_per_second()), " requests/s, ");
  if (std::ranges::count(report.options.mix, Mode::kBatch, &Work::mode) > 0) {
    absl::StrAppend(&text, RateText(figures.reductions_per_second(report.options)),
                    " reductions/s, ");
  }
  absl::StrAppend(&text, ByteRateText(report), "\n", TableText(LatencyTable(figures)));
  text += TableText(PhaseTable(figures));
  if (report.options.mix.size() > 1) text += TableText(MixTable(report));
  if (figures.latency.count > 0) text += TableText(HistogramTable(figures.latency));
  absl::StrAppend(&text, TableText(ServerTable(report)), TableText(ReplicaTable(figures)),
                  TableText(CodeTable(figures)));
  if (report.options.sweep) {
    absl::StrAppend(&text, TableText(SweepTable(report)), "\n", SweepText(report), "\n");
  }
  for (const std::string& warning : report.warnings) {
    absl::StrAppend(&text, "\nwarning: ", Escaped(warning), "\n");
  }
  return text;
}

}  // namespace sumac::load
