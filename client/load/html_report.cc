// Lays the tables and plots out as one page.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/load/numbers.h"
#include "client/load/plots.h"
#include "client/load/reports.h"
#include "client/load/summary.h"
#include "core/storage/messages.h"

namespace sumac::load {
namespace {

constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --text: #1b2027; --soft: #5b6572;
  --rule: #e2e5ea; --blue: #1f6fc4; --orange: #dd7a00; --green: #12886a; --purple: #8f56c2;
  --red: #c93030 }
@media (prefers-color-scheme: dark) {
  :root { --page: #13161a; --card: #1c2026; --text: #e7eaee; --soft: #9ba5b2; --rule: #313741;
    --blue: #62a8f2; --orange: #f3a642; --green: #45c7a2; --purple: #bf94ea; --red: #f37474 } }
* { box-sizing: border-box }
body { max-width: 1160px; margin: 0 auto; padding: 28px 20px; background: var(--page);
  color: var(--text); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 2px 0 4px; font-size: 22px }
h2 { margin: 0 0 6px; font-size: 15px }
p { margin: 0 }
header p, figcaption, .legend, .tiles span, th { color: var(--soft) }
figcaption, .legend, .tiles span { font-size: 12px }
main, .tiles { display: grid; gap: 14px }
main { grid-template-columns: repeat(2, minmax(0, 1fr)); margin-top: 18px }
.tiles { grid-template-columns: repeat(auto-fit, minmax(170px, 1fr)) }
.tiles b { display: block; font-size: 20px; white-space: nowrap }
.card { margin: 0; padding: 14px 16px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 8px; overflow-x: auto; break-inside: avoid }
.wide { grid-column: 1 / -1 }
.note { border-left: 4px solid }
.note span { color: var(--text) }
@media (max-width: 760px) { .card { grid-column: 1 / -1 } .tiles .card { grid-column: auto }
  .wide svg { min-width: 760px } }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 0 5px 16px; text-align: right; white-space: nowrap }
th { font-weight: 500 }
td { border-top: 1px solid var(--rule) }
tr > :first-child { padding-left: 0; text-align: left }
.words tr > :last-child { width: 35%; padding-left: 28px; text-align: left; white-space: normal }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px;
  border-radius: 2px; background: currentColor }
.legend span { margin-right: 14px }
svg { display: block; width: 100%; margin: 4px 0 6px }
text { fill: var(--soft); font-size: 11.5px }
.middle { text-anchor: middle } .end { text-anchor: end }
.strong { fill: var(--text); stroke: var(--card); stroke-width: 3; paint-order: stroke }
.grid { stroke: var(--rule) }
.guide { stroke: var(--soft); stroke-dasharray: 5 4 }
.line { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  stroke-linecap: round; pointer-events: none }
circle, rect { fill: currentColor; fill-opacity: .8 }
.blue { color: var(--blue) } .orange { color: var(--orange) } .green { color: var(--green) }
.purple { color: var(--purple) } .red { color: var(--red) }
)css";

std::string TableHtml(std::string_view title, const Table& table, bool wide) {
  if (table.rows.size() == 1) return "";
  std::string html =
      absl::StrFormat(R"(<section class="card%s"><h2>%s</h2><table%s>)", wide ? " wide" : "", title,
                      table.ends_in_words ? R"( class="words")" : "");
  std::string_view tag = "th";
  for (const auto& row : table.rows) {
    html += "\n<tr>";
    for (const std::string& cell : row) {
      absl::StrAppendFormat(&html, "<%s>%s</%s>", tag, EscapeHtml(cell), tag);
    }
    html += "</tr>";
    tag = "td";
  }
  return html + "</table></section>\n";
}

std::string Note(std::string_view colour, std::string_view label, std::string_view text) {
  return absl::StrFormat("<p class=\"card wide note %s\"><b>%s</b> <span>%s</span></p>\n", colour,
                         label, EscapeHtml(Escaped(text)));
}

std::string Notes(const Report& report) {
  std::string html;
  if (!report.failure.empty()) {
    html = Note("red", "Failed:", report.failure);
  } else if (report.best_rate) {
    html = Note(report.tester_limited ? "orange" : "green",
                "Sweep:", SweepText(report) + " The figures below are of that run.");
  }
  for (const std::string& warning : report.warnings) html += Note("orange", "Warning:", warning);
  return html;
}

std::string Tiles(const Report& report) {
  const Figures& figures = report.figures();
  std::string html = R"(<div class="tiles wide">)";
  const auto add = [&html](std::string_view value, std::string_view label, bool bad = false) {
    absl::StrAppendFormat(&html, R"(<div class="card%s"><b>%s</b><span>%s</span></div>)",
                          bad ? " red" : "", value, label);
  };
  const Distribution& latency = figures.latency;
  const bool has_p99 = Supports(latency.count, 99);
  add(RateText(figures.requests_per_second()), "requests a second");
  add(ByteRateText(report), "of input");
  add(FigureText(latency, &Distribution::p50), "p50");
  add(FigureText(latency, has_p99 ? &Distribution::p99 : &Distribution::max),
      has_p99 ? "p99" : "slowest; too few for a p99",
      report.options.max_p99 && Seconds(figures.latency.p99) > *report.options.max_p99);
  add(CountText(figures.counts.errors), "errors in " + CountText(figures.counts.requests),
      figures.counts.errors > 0);
  add(CountText(figures.wrong_answers()), "wrong answers", figures.wrong_answers() > 0);
  return html + "</div>\n";
}

}  // namespace

std::string HtmlReport(const Report& report) {
  const Figures& figures = report.figures();
  const std::string work = EscapeHtml(WorkText(report.options));
  std::string html = absl::StrFormat(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sumac load test: %s</title><style>%s</style></head>
<body><header><p>Sumac load test of %s, %s</p><h1>%s</h1><p>%s</p>
<p><code>%s</code></p></header>
<main>
)",
      work, kStyle, EscapeHtml(Escaped(report.target)),
      absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::Now(), absl::UTCTimeZone()), work,
      EscapeHtml(LoadText(report)), EscapeHtml(Escaped(report.options.command)));
  absl::StrAppend(&html, Notes(report), Tiles(report));
  for (const Chart& chart : PlotsOf(report)) html += ChartHtml(chart);
  if (report.options.sweep) html += TableHtml("Runs of the sweep", SweepTable(report), true);
  if (report.options.mix.size() > 1) html += TableHtml("The mix", MixTable(report), true);
  absl::StrAppend(&html, TableHtml("Latency", LatencyTable(figures), true),
                  TableHtml("Where the server's time went", PhaseTable(figures), true),
                  TableHtml("Servers and their limits", ServerTable(report), true),
                  TableHtml("Replicas", ReplicaTable(figures), false),
                  TableHtml("Status codes", CodeTable(figures), false), "</main></body></html>\n");
  return html;
}

}  // namespace sumac::load
