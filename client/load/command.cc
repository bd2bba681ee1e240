#include "client/load/command.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/progress_bar.h"
#include "client/cli/saving.h"
#include "client/cli/words.h"
#include "client/load/file_work.h"
#include "client/load/fleet.h"
#include "client/load/loop.h"
#include "client/load/numbers.h"
#include "client/load/props.h"
#include "client/load/reports.h"
#include "client/load/sender.h"
#include "client/load/verdict.h"
#include "core/storage/output_file.h"

namespace sumac::load {
namespace {

// Bytes of results that take some milliseconds to compare with the exact answers.
constexpr int64_t kQuickToCheck = 256 << 10;

std::atomic<bool> interrupted = false;

// The first signal ends the test in good order, and a later one the process. One that follows at
// once is the same: `timeout`, for one, signals both its child and its group.
void OnSignal(int) {
  static std::atomic<Clock::time_point> first;
  Clock::time_point seen;
  if (first.compare_exchange_strong(seen, Clock::now())) {
    interrupted = true;
  } else if (Clock::now() - seen > std::chrono::milliseconds(200)) {
    std::_Exit(cli::kInterrupted);
  }
}

std::string ProgressText(const Options& options, std::optional<double> rate, const Glimpse& now) {
  const double duration = options.duration.count();
  std::string text = options.sweep ? absl::StrCat("at ", RateText(*rate), "/s: ") : "";
  if (interrupted || now.seconds >= duration) {
    return absl::StrCat(text, "waiting for ", CountText(now.in_flight), " answers");
  }
  absl::StrAppend(
      &text,
      now.seconds < 0 ? "warming up" : absl::StrFormat("%.1f of %g s", now.seconds, duration), ", ",
      RateText(now.latest.right_per_second), "/s");
  if (now.latest.p99 > 0) absl::StrAppend(&text, ", p99 ", TimeText(now.latest.p99));
  absl::StrAppend(&text, ", ", CountText(now.counts.errors), " errors, ",
                  CountText(now.counts.wrong), " wrong, ", CountText(now.in_flight), " in flight");
  return text;
}

// The longest that the test can take, and time to spare.
Seconds Lifetime(const Options& options) {
  const Seconds run = options.warmup + options.duration + *options.timeout;
  return run * (options.sweep ? kMostRuns : 1) + std::chrono::minutes(10);
}

std::vector<Figures> Measure(const Options& options, const Send& send, cli::ProgressBar& progress) {
  std::vector<Figures> runs;
  std::optional<double> rate = options.rate;
  do {
    runs.push_back(RunLoop(options, rate, send, [&](const Glimpse& now) {
      progress.Show(ProgressText(options, rate, now));
      return !interrupted;
    }));
  } while (options.sweep && (rate = NextRate(options, runs)));
  return runs;
}

absl::StatusOr<Workloads> MakeWorkloads(const Fleet& fleet, Report& report) {
  Workloads workloads;
  for (Work& work : report.options.mix) {
    if (work.mode != Mode::kFile) {
      ABSL_ASSIGN_OR_RETURN(workloads.emplace_back(), Workload::Make(work, fleet.surroundings()));
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(reference::Expected expected,
                          ExpectedOfFile(fleet.AnyClient(), work, report.warnings),
                          _.SetPrepend() << "--file " << work.file << ": ");
    workloads.push_back(Workload::OfFile(work, std::move(expected)));
  }
  return workloads;
}

absl::StatusOr<Report> Test(const ClientOptions& client, const Options& options) {
  cli::ProgressBar progress;
  progress.Show("connecting");
  ABSL_ASSIGN_OR_RETURN(const auto fleet, Fleet::Connect(client, options));
  progress.Show("working out the answers");
  Report report = {options, client.target};
  ABSL_ASSIGN_OR_RETURN(const Workloads workloads, MakeWorkloads(*fleet, report));

  std::signal(SIGINT, OnSignal);
  std::signal(SIGTERM, OnSignal);
  if (std::ranges::any_of(options.mix, HasProps)) progress.Show("storing the tensors");
  const absl::Status begun = fleet->Begin(workloads, Lifetime(options));
  if (begun.ok()) report.runs = Measure(options, MakeSender(*fleet, workloads), progress);
  const std::string wrong_total = fleet->End();
  ABSL_RETURN_IF_ERROR(begun);

  for (Figures& run : report.runs) {
    for (const std::string& address : fleet->addresses()) run.replicas.try_emplace(address);
  }
  report.servers = fleet->servers();
  report.warnings.insert(report.warnings.end(), fleet->warnings().begin(), fleet->warnings().end());
  const auto slow_to_check = [](const auto& workload) {
    return workload->work().mode != Mode::kAccumulator && workload->result_bytes() > kQuickToCheck;
  };
  if (options.warmup == Seconds(0) && std::ranges::any_of(workloads, slow_to_check)) {
    report.warnings.emplace_back(
        "The first answer to each input is slow to check when it is this large, which adds to the "
        "latency of others. Add a --warmup.");
  }
  Conclude(report);
  if (!wrong_total.empty()) report.failure = "an accumulator's result is wrong: " + wrong_total;
  return report;
}

absl::Status WritePage(const std::string& path, const Report& report) {
  ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  ABSL_RETURN_IF_ERROR(file.Write(HtmlReport(report)));
  return OutputFile::Commit({&file, 1});
}

}  // namespace

absl::StatusOr<cli::ExitStatus> Run(const cli::Options& options, std::ostream& out) {
  const std::string& page = options.load.report;
  if (!page.empty()) {
    ABSL_RETURN_IF_ERROR(cli::CheckOutput("--report", page, "HTML", {".html", ".htm"}));
  }
  ABSL_ASSIGN_OR_RETURN(const Report report, Test(options.client, options.load));
  const absl::Status saved = page.empty() ? absl::OkStatus() : WritePage(page, report);
  out << (options.json ? JsonReport(report) : TextReport(report));
  if (!report.failure.empty()) {
    out.flush();
    cli::Complain(saved.ok() ? report.failure
                             : absl::StrCat(report.failure, "; ", saved.message()));
    return cli::kFailure;
  }
  ABSL_RETURN_IF_ERROR(saved);
  return report.interrupted() ? cli::kInterrupted : cli::kSuccess;
}

}  // namespace sumac::load
