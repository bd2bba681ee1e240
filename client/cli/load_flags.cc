#include "client/cli/load_flags.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/flag_kinds.h"
#include "client/cli/flag_values.h"
#include "proto/credentials.h"

namespace sumac::cli {
namespace {

constexpr size_t kMostKinds = 64;

// Those that say what one request is.
void AddWorkFlags(CLI::App& app, load::Work& work) {
  AddValue(app, "--op,--ops", "OP,...", work.reduction.ops, ParseOps, "By default sum");
  AddValue(app, "--dtype", "DTYPE", work.input.dtype, ParseDType, "By default float32");
  AddValue(app, "--shape", "SIZE,...", work.input.shape, ParseShape,
           "One shape; by default 1024,1024")
      ->multi_option_policy(CLI::MultiOptionPolicy::Throw);
  AddValue(app, "--axes,--axis", "AXIS,...", work.reduction.axes, ParseAxes, "By default all");
  app.add_flag("--noop-with-empty-axes", work.reduction.noop_with_empty_axes,
               "Without --axes, reduce each element alone");
  app.add_flag("--skip-nan", work.reduction.skip_nan, "Send some NaNs, to be left out");
  AddValue(app, "--quantization", "SCALE[,ZERO_POINT]", work.input.quantization, ParseQuantization,
           "Send int8, uint8 or int16 elements as codes");
  AddValue(app, "--device", "cpu|cuda", work.device, ParseDevice,
           "Where to reduce and store; by default the server chooses");
  AddValue(app, "--mode", "unary|stream|batch|stored|shared|file|accumulator", work.mode,
           ParseChoice<load::Mode, load::kModeNames>, "How tensors travel; by default unary");
  AddValue(app, "--batch-size", "N", work.batch_size, ParseInteger,
           "Tensors in a batch; by default 64, or what fits in 16 MiB");
  AddValue(app, "--inputs", "N", work.inputs, ParseInteger,
           "Different tensors to send in turn; by default 2 to 64, by their size");
  AddText(app, "--file", "PATH", work.file, "For file mode: a file of the server's");
  AddText(app, "--name", "TENSOR", work.name, "Which tensor of it, if it holds several");
}

absl::StatusOr<load::Work> ParseLine(std::string_view line) {
  const size_t end = std::min(line.find_first_of(" \t"), line.size());
  load::Work work;
  const absl::StatusOr<double> share = ParseNumber(absl::StripSuffix(line.substr(0, end), "%"));
  if (!share.ok() || *share <= 0) {
    return absl::InvalidArgumentError(
        "it must start with a share above 0, as in: 90 --shape 256,256 --axes 1");
  }
  work.share = *share;
  CLI::App app;
  app.set_help_flag();
  AddWorkFlags(app, work);
  try {
    app.parse(std::string(line.substr(end)));
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  ABSL_RETURN_IF_ERROR(load::Settle(work));
  return work;
}

absl::StatusOr<std::vector<load::Work>> ReadMix(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const CredentialFile file, ReadCredentialFile("--mix", path));
  std::vector<load::Work> mix;
  for (int number = 0; std::string_view line : absl::StrSplit(file.text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    ABSL_ASSIGN_OR_RETURN(mix.emplace_back(), ParseLine(line),
                          _.SetPrepend() << file.label << ", line " << number << ": ");
  }
  if (!mix.empty() && mix.size() <= kMostKinds) return mix;
  return absl::InvalidArgumentError(
      absl::StrCat(file.label, " has ", mix.size(), " kinds of request; give 1 to ", kMostKinds));
}

// As a shell would take it, without a token.
std::string CommandText(std::span<const char* const> words) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_.,:=/%", c);
  };
  std::string text = "sumac";
  for (size_t i = 1; i < words.size(); ++i) {
    std::string word = words[i];
    if (word.starts_with("--token=")) word = "--token=...";
    if (words[i - 1] == std::string_view("--token")) word = "...";
    if (!std::ranges::all_of(word, is_plain))
      word = absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
    absl::StrAppend(&text, " ", word);
  }
  return text;
}

}  // namespace

void AddLoadFlags(CLI::App& app, Options& options) {
  load::Options& load = options.load;
  const size_t others = app.get_options().size();
  AddWorkFlags(app, load.work);
  const std::vector<CLI::Option*> of_work = app.get_options();
  CLI::Option* mix = AddText(app, "--mix", "FILE", load.mix_file,
                             "In place of those: a share, and some of those flags, on each line");
  for (size_t i = others; i < of_work.size(); ++i) mix->excludes(of_work[i]);
  AddValue(app, "--concurrency", "N", load.concurrency, ParseInteger,
           "Closed loop: callers that each wait for their answer; by default 8");
  AddValue(app, "--rate", "PER_SECOND", load.rate, ParseNumber,
           "Open loop: send at this rate, however slow the answers");
  AddValue(app, "--arrivals", "even|poisson", load.arrivals,
           ParseChoice<load::Arrivals, load::kArrivalsNames>,
           "How an open loop spaces its requests; by default even");
  AddValue(app, "--max-in-flight", "N", load.max_in_flight, ParseInteger,
           "Further requests of an open loop wait, which counts as latency; by default 4096");
  AddValue(app, "--connections", "N", load.connections, ParseInteger,
           "To each replica; by default 4");
  AddValue(app, "--duration", "SECONDS", load.duration, ParseSeconds,
           "How long to measure; by default 10");
  AddValue(app, "--warmup", "SECONDS", load.warmup, ParseSeconds,
           "How long to send before measuring; by default 0");
  AddValue(app, "--max-p99", "SECONDS", load.max_p99, ParseSeconds,
           "Fail if the 99th percentile of latency is over this, such as 20ms");
  AddValue(app, "--max-error-rate", "SHARE", load.max_error_rate, ParseShare,
           "Fail if more requests fail than this, such as 0.001 or 0.1%");
  app.add_flag("--sweep", load.sweep,
               "Find the highest rate that meets --max-p99, starting from --rate or 100");
  AddValue(app, "--max-rate", "PER_SECOND", load.max_rate, ParseNumber, "Where a sweep stops");
  AddText(app, "--report", "FILE.html", load.report, "Write a page with plots");
  app.footer("Example: sumac load --op sum --shape 1024,1024 --axes 1 --rate 100 --duration 10");
}

absl::Status SettleLoad(std::span<const char* const> words, load::Options& options) {
  options.command = CommandText(words);
  if (!options.mix_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(options.mix, ReadMix(options.mix_file));
  }
  return load::Settle(options);
}

}  // namespace sumac::cli
