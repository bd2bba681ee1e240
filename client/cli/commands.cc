#include "client/cli/commands.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/accumulators.h"
#include "client/cli/flag_values.h"
#include "client/cli/inputs.h"
#include "client/cli/operands.h"
#include "client/cli/output.h"
#include "client/cli/progress_bar.h"
#include "client/cli/saving.h"
#include "client/cli/states.h"
#include "client/cli/stats.h"
#include "client/cli/words.h"
#include "client/cpp/client.h"

namespace sumac::cli {
namespace {

// A probe must answer, even if the server never does.
constexpr auto kHealthTimeout = std::chrono::seconds(5);

absl::Status Reduce(const Client& client, const Options& options, Output& output) {
  ABSL_RETURN_IF_ERROR(CheckOut(options.out, options.reduction.ops));
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  ABSL_ASSIGN_OR_RETURN(PreparedRequest prepared, input.Prepare(client));
  ABSL_RETURN_IF_ERROR(AddOperands(client, input, options, prepared.request));
  ABSL_ASSIGN_OR_RETURN(Outcome outcome,
                        client.Reduce(prepared.request, ProgressBar().Follow(options.call)));
  ABSL_RETURN_IF_ERROR(prepared.Restore(outcome));
  return SaveAndShow(options.out, options.reduction.ops, std::move(outcome.results), output);
}

absl::StatusOr<ExitStatus> Stats(const Client& client, const Options& options,
                                 const Warnings& warnings, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const StatsTable table, GatherStats(client, options));
  output.Stats(table, warnings.all());
  const std::vector<StatsRow>& rows = table.rows;
  if (std::ranges::any_of(rows, &StatsRow::nonfinite)) return kNonFinite;
  const bool all_read = std::ranges::all_of(rows, &std::string::empty, &StatsRow::skipped);
  return all_read && warnings.all().empty() ? kSuccess : kSkipped;
}

absl::Status Describe(const Client& client, const Options& options, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  std::vector<FileEntry> entries;
  if (options.input.joined()) {
    ABSL_ASSIGN_OR_RETURN(entries.emplace_back(), input.Find(client));
  } else {
    ABSL_ASSIGN_OR_RETURN(entries, input.List(client));
  }
  output.Describe(entries, /*attributes=*/entries.size() == 1);
  return absl::OkStatus();
}

absl::StatusOr<Elements> Fetch(const Client& client, const Input& input, const Options& options) {
  if (!input.local()) {
    ABSL_ASSIGN_OR_RETURN(const ServerElements elements, input.OnServer(client));
    return client.Get(elements, ProgressBar().Follow(options.call));
  }
  ABSL_ASSIGN_OR_RETURN(Input::Values values, input.View());
  ABSL_ASSIGN_OR_RETURN(Buffer data, Buffer::Allocate(values.view.spec.bytes()));
  ABSL_RETURN_IF_ERROR(values.view.source->Read(0, data.span()));
  return Elements{{values.view.spec, std::move(data)}, std::move(values.decoding)};
}

absl::Status Get(const Client& client, const Options& options, Output& output) {
  ABSL_RETURN_IF_ERROR(CheckOut(options.out));
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  ABSL_ASSIGN_OR_RETURN(const Elements elements, Fetch(client, input, options));
  ABSL_RETURN_IF_ERROR(Save(elements.tensor, options.out));
  output.Fetched(elements, options.out);
  return absl::OkStatus();
}

absl::StatusOr<StoredInfo> Store(const Client& client, const Input& input, const Options& options) {
  if (!input.local()) {
    ABSL_ASSIGN_OR_RETURN(const ServerElements elements, input.OnServer(client));
    return client.PutFromServer(options.put_name, elements, options.put, options.call);
  }
  ABSL_ASSIGN_OR_RETURN(const Input::Values values, input.View());
  PutOptions put = options.put;
  put.decoding = values.decoding;
  return client.Put(options.put_name, values.view, put, ProgressBar().Follow(options.call));
}

absl::Status Put(const Client& client, const Options& options, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  ABSL_ASSIGN_OR_RETURN(const StoredInfo info, Store(client, input, options));
  output.Stored(info);
  return absl::OkStatus();
}

absl::Status List(const Client& client, const Options& options, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<StoredInfo> tensors, client.List(options.call));
  const absl::StatusOr<std::vector<AccumulatorInfo>> accumulators =
      client.ListAccumulators(options.call);
  // An older server has none, and refuses the question.
  if (!accumulators.ok() && !absl::IsInvalidArgument(accumulators.status()))
    return accumulators.status();
  output.List(tensors, accumulators.value_or(std::vector<AccumulatorInfo>()));
  return absl::OkStatus();
}

// As with rm, a name that is missing does not spare the others.
absl::Status Delete(const Client& client, const Options& options, Output& output) {
  std::vector<std::string> deleted;
  absl::Status first_failure;
  for (const std::string& name : options.delete_names) {
    const std::string& version = options.input.version;
    const absl::Status status = version.empty()
                                    ? client.Delete(name, options.call)
                                    : client.DeleteVersion({name, version}, options.call);
    if (status.ok()) deleted.push_back(name);
    first_failure.Update(status);
    if (!status.ok() && !absl::IsNotFound(status)) break;
  }
  if (!deleted.empty()) output.Deleted(deleted);
  return first_failure;
}

absl::Status Info(const Client& client, const Options& options, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const ServerInfo info, client.GetServerInfo(options.call));
  output.Info(info);
  return absl::OkStatus();
}

absl::Status Health(const Client& client, const Options& options, Output& output) {
  CallOptions call = options.call;
  if (!call.timeout) call.timeout = kHealthTimeout;
  ABSL_ASSIGN_OR_RETURN(const bool serving, client.IsServing(call));
  output.Health(serving);
  if (serving) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("the server at ", options.client.target, " is not serving"));
}

// Those of the input's axes, if --axes or --windows needs them.
absl::StatusOr<std::vector<std::string>> DimensionNames(const Client& client,
                                                        const Options& options) {
  const auto is_number = [](const std::string& word) { return ParseInteger(word).ok(); };
  const bool numbers = std::ranges::all_of(options.axis_words, is_number) &&
                       std::ranges::all_of(options.window_words, is_number, &WindowWords::axis);
  if (numbers || options.input.stored || options.input.file == "-" || options.input.file.empty())
    return std::vector<std::string>();
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, input.Find(client));
  return entry.description == nullptr ? std::vector<std::string>() : entry.description->dimensions;
}

absl::Status NumberAxes(std::span<const std::string> dimensions, Options& options) {
  const Selection& selection = options.input.selection;
  for (const std::string& word : options.axis_words) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, selection.AxisNamed(word, dimensions),
                          _.SetPrepend() << "--axes: ");
    options.reduction.axes.push_back(axis);
  }
  for (const auto& [word, size] : options.window_words) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, selection.AxisNamed(word, dimensions),
                          _.SetPrepend() << "--windows: ");
    options.reduction.windows.push_back({axis, size});
  }
  return absl::OkStatus();
}

absl::StatusOr<ExitStatus> ExitStatusOf(const absl::Status& status) {
  if (status.ok()) return kSuccess;
  return status;
}

}  // namespace

absl::StatusOr<ExitStatus> Run(const Options& asked, std::ostream& out) {
  Warnings warnings;
  Options options = asked;
  options.call.warn = [&warnings](std::string_view warning) { warnings.Add(warning); };
  const Client client(options.client);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> dimensions, DimensionNames(client, options));
  if (const absl::Status numbered = NumberAxes(dimensions, options); !numbered.ok()) {
    Complain(numbered.message());
    return kBadUsage;
  }
  const std::unique_ptr<Output> output = options.json ? MakeJsonOutput(out) : MakeTextOutput(out);
  switch (options.command) {
    case Command::kReduce:
      return ExitStatusOf(Reduce(client, options, *output));
    case Command::kPartial:
      return ExitStatusOf(Partial(client, options, *output));
    case Command::kMerge:
      return ExitStatusOf(Merge(client, options, *output));
    case Command::kFinish:
      return ExitStatusOf(Finish(client, options, *output));
    case Command::kStats:
      return Stats(client, options, warnings, *output);
    case Command::kDescribe:
      return ExitStatusOf(Describe(client, options, *output));
    case Command::kGet:
      return ExitStatusOf(Get(client, options, *output));
    case Command::kPut:
      return ExitStatusOf(Put(client, options, *output));
    case Command::kAccumulator:
      return ExitStatusOf(MakeAccumulator(client, options, *output));
    case Command::kAdd:
      return ExitStatusOf(AddToAccumulator(client, options, *output));
    case Command::kResult:
      return ExitStatusOf(ShowAccumulated(client, options, *output));
    case Command::kExport:
      return ExitStatusOf(ExportAccumulator(client, options, *output));
    case Command::kList:
      return ExitStatusOf(List(client, options, *output));
    case Command::kDelete:
      return ExitStatusOf(Delete(client, options, *output));
    case Command::kInfo:
      return ExitStatusOf(Info(client, options, *output));
    case Command::kLoad:
      return absl::InvalidArgumentError("a load test is for load::Run");
    case Command::kHealth:
      break;
  }
  return ExitStatusOf(Health(client, options, *output));
}

}  // namespace sumac::cli
