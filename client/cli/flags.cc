#include "client/cli/flags.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/flag_kinds.h"
#include "client/cli/flag_values.h"
#include "client/cli/load_flags.h"
#include "core/ops/descriptor.h"

namespace sumac::cli {
namespace {

constexpr const char* kFileHelp =
    "A local .npy, .npz, .safetensors, netCDF or HDF5 file, a Zarr store, a model's folder, or - "
    "for "
    "a JSON nested array on standard input";

void AddAccessFlags(CLI::App& app, ClientOptions& client) {
  app.add_flag("--tls", client.tls, "Use TLS; each of the next four implies it");
  AddText(app, "--tls-ca", "FILE", client.tls_ca,
          "The authorities to trust, as PEM; by default the system's");
  AddText(app, "--tls-cert", "FILE", client.tls_cert, "This client's certificate, for mutual TLS");
  AddText(app, "--tls-key", "FILE", client.tls_key, "Its private key");
  AddText(app, "--tls-server-name", "NAME", client.tls_server_name,
          "The name in the server's certificate; by default the target's host");
  AddText(app, "--token-file", "FILE", client.token_file, "Send the first token in this file");
  AddText(app, "--token", "TOKEN", client.token, "Send this token; by default $SUMAC_TOKEN")
      ->excludes("--token-file");
}

void AddCommonFlags(CLI::App& app, Options& options) {
  AddText(app, "--target", "HOST:PORT", options.client.target,
          "The server; by default $SUMAC_TARGET, or 127.0.0.1:50051");
  AddValue(app, "--timeout", "SECONDS", options.call.timeout, ParseSeconds,
           "Give up on a call after this long");
  AddText(app, "--shared-memory", "FOLDER|off", options.client.shared_memory,
          "This side's path to the server's folder; by default $SUMAC_SHARED_MEMORY, or its own");
  app.add_flag("--json", options.json, "Print JSON");
  AddAccessFlags(app, options.client);
}

// The words after the first are taken as extras, because a list option would read the one word
// "[a,b]" as two others. `check` may throw a ValidationError.
void AddMoreWords(CLI::App& app, std::vector<std::string>& words,
                  const std::function<void()>& check) {
  app.allow_extras()->parse_complete_callback([&app, &words, check] {
    bool literal = false;
    for (const std::string& word : app.remaining()) {
      if (word == "--" && !std::exchange(literal, true)) continue;
      if (!literal && word.starts_with('-')) throw CLI::ExtrasError({word});
      words.push_back(word);
    }
    if (check) check();
  });
}

void AddWords(CLI::App& app, const std::string& name, std::vector<std::string>& words,
              const std::string& help, const std::function<void()>& check = nullptr) {
  const auto read_first = [&words](const CLI::results_t& first) {
    words = first;
    return true;
  };
  app.add_option(name, CLI::callback_t(read_first), help + "; more may follow")
      ->type_name("")
      ->required();
  AddMoreWords(app, words, check);
}

void AddDecodingFlags(CLI::App& app, Options& options) {
  std::optional<Decoding>& decoding = options.reduction.decoding;
  const auto add = [&]<class Value>(const char* name, const char* form, Value Decoding::* field,
                                    auto parse, const char* help) {
    AddSetter(app, name, form, parse, help, [&decoding, field](auto value) {
      if (!decoding) decoding.emplace();
      (*decoding).*field = std::move(value);
    });
  };
  app.add_flag("--raw", options.input.join.raw,
               "Ignore what the file's attributes say of missing and packed values");
  add("--missing", "CODE,...", &Decoding::missing, ParseCodes,
      "Leave these out. This and the next five replace all that the attributes say");
  add("--valid-min", "CODE", &Decoding::valid_min, ParseCode, "Leave lower ones out");
  add("--valid-max", "CODE", &Decoding::valid_max, ParseCode, "Leave higher ones out");
  add("--scale", "NUMBER", &Decoding::scale, ParseNumber, "Multiply the others by this");
  add("--offset", "NUMBER", &Decoding::offset, ParseNumber, "Then add this");
  const auto as_unsigned = [&decoding] {
    if (!decoding) decoding.emplace();
    decoding->is_unsigned = true;
  };
  app.add_flag_callback("--unsigned", as_unsigned,
                        "First of all, read signed integers as unsigned");
}

// FILE, and where it is. Returns the flags that a local input excludes.
std::pair<CLI::Option*, CLI::Option*> AddPlaceFlags(CLI::App& app, InputOptions& input) {
  AddText(app, "FILE", "", input.file, kFileHelp);
  AddText(app, "--name", "TENSOR", input.name, "Which tensor of the file, if it holds several");
  CLI::Option* remote = app.add_flag("--remote", input.remote,
                                     "FILE is a path under the server's data root, or MOUNT:PATH");
  CLI::Option* stored =
      app.add_flag("--stored", input.stored, "FILE is the name of a stored tensor");
  stored->excludes(remote)->excludes("--name");
  return {remote, stored};
}

void AddElementFlags(CLI::App& app, Options& options) {
  InputOptions& input = options.input;
  const auto [remote, stored] = AddPlaceFlags(app, input);
  AddText(app, "--version", "VERSION", input.version, "Fail if the stored tensor was replaced")
      ->needs(stored);
  AddValue(
      app, "--slice,--slices", "START:STOP[:STEP],...", input.selection, ParseSelection,
      "Take only this part of the leading dimensions, as in Python; an index drops its dimension");
  AddValue(app, "--dtype", "DTYPE", input.dtype, ParseDType,
           "The dtype of a JSON array; by default bool, int64, uint64 or float64")
      ->excludes(remote)
      ->excludes(stored);
  AddValue(app, "--quantization", "SCALE[,ZERO_POINT]", input.quantization, ParseQuantization,
           "Read int8, uint8 or int16 elements as codes")
      ->excludes(remote)
      ->excludes(stored);
  AddDecodingFlags(app, options);
  stored->excludes("--raw");
}

// Lets further files follow FILE, which it makes required.
void AddJoinFlags(CLI::App& app, InputOptions& input) {
  CLI::Option* file = app.get_option("FILE")->required();
  file->description(file->get_description() + "; further files are joined to it");
  AddValue(app, "--join-axis", "AXIS", input.join.axis, ParseInteger,
           "The axis to join files along; by default 0");
  app.add_flag("--stack", input.join.stack, "Make that a new axis, with an entry for each file");
  AddMoreWords(app, input.more_files, [&input] {
    if (input.joined() && (input.stored || input.file == "-"))
      throw CLI::ValidationError("only files can be joined");
    if (std::ssize(input.more_files) >= kMaxJoinedFiles)
      throw CLI::ValidationError(absl::StrCat("at most ", kMaxJoinedFiles, " files can be joined"));
  });
}

void AddRuleFlags(CLI::App& app, Options& options) {
  app.add_flag("--skip-nan", options.reduction.skip_nan, "Leave NaNs out");
  AddValue(app, "--ddof", "N", options.reduction.ddof, ParseInteger,
           "variance and std divide by the count less N");
  AddValue(app, "--device", "cpu|cuda", options.device, ParseDevice,
           "Where to reduce; by default the server chooses");
}

// `flag`, and the two that say which tensor of its file, and where that is.
CLI::Option* AddOperandFlags(CLI::App& app, const std::string& flag, const std::string& form,
                             OperandOptions& operand, const std::string& help) {
  static constexpr std::array<std::string_view, 3> kLocations = {"local", "remote", "stored"};
  operand.flag = flag;
  CLI::Option* file = AddText(app, flag, form, operand.file, help);
  AddText(app, flag + "-name", "TENSOR", operand.name, "Which tensor of that file")->needs(file);
  AddValue(app, flag + "-from", "local|remote|stored", operand.from,
           ParseChoice<Location, kLocations>, "Where it is; by default where the input is")
      ->needs(file);
  return file;
}

std::string OpNames(std::optional<Op> left_out = std::nullopt) {
  std::vector<std::string_view> names;
  for (const Op op : kKnownOps) {
    if (op != left_out) names.push_back(OpName(op));
  }
  return absl::StrJoin(names, ", ");
}

// Those that `stats` has too.
void AddValueFlags(CLI::App& app, Reduction& reduction) {
  app.add_flag("--absolute", reduction.absolute, "Take the magnitude of each value first");
  AddValue(app, "--q", "SHARE,...", reduction.q, ParseQuantiles, "For quantile, such as 0.05,0.95");
  AddValue(app, "--method", "METHOD", reduction.method,
           ParseChoice<QuantileMethod, kQuantileMethodNames>,
           absl::StrCat("For a quantile between two elements: ",
                        absl::StrJoin(kQuantileMethodNames, ", "), "; by default linear"));
  AddValue(app, "--relative-error", "SHARE", reduction.relative_error, ParseShare,
           "Find quantiles in one pass, within this share; by default they are exact");
}

void AddQuestionFlags(CLI::App& app, Options& options) {
  Reduction& reduction = options.reduction;
  auto& operands = options.operands;
  AddOperandFlags(app, "--weights", "FILE", operands[kWeights], "Weigh each element by these");
  AddOperandFlags(app, "--where", "FILE", operands[kWhere], "Leave elements out where this is 0");
  AddOperandFlags(app, "--minus", "FILE", operands[kMinus], "Take this from each element first");
  CLI::Option* groups =
      AddOperandFlags(app, "--groups", "FILE", operands[kGroups],
                      "Reduce the elements of each label alone; a negative label leaves them out");
  AddValue(app, "--group-count", "N", reduction.group_count, ParseInteger,
           "By default the highest label and one; a state needs it")
      ->needs(groups);
  AddValue(app, "--windows", "AXIS=SIZE,...", options.window_words, ParseWindows,
           "Reduce each run of that size alone, and no other axis but those of --axes");
  AddValue(app, "--min-count", "N", reduction.min_count, ParseInteger,
           "Make a result of fewer elements NaN");
  AddValueFlags(app, reduction);
  AddValue(app, "--bins", "LOW:HIGH:COUNT|EDGE,...", reduction.bins, ParseBins,
           "For histogram: even bins, such as 0:8:64, or their edges");
}

void AddReductionFlags(CLI::App& app, Options& options) {
  Reduction& reduction = options.reduction;
  AddValue(app, "--op,--ops", "OP,...", reduction.ops, ParseOps, "Any of " + OpNames());
  AddValue(app, "--axes,--axis", "AXIS,...", options.axis_words, ParseAxisWords,
           "The axes to reduce, by number or by name; negative ones from the end; by default all");
  app.add_flag("--keep-dims,--keepdims", reduction.keep_dims, "Keep reduced axes, with size 1");
  app.add_flag("--noop-with-empty-axes", reduction.noop_with_empty_axes,
               "Without --axes, reduce each element alone");
  AddValue(app, "--result-dtype", "DTYPE", reduction.result_dtype, ParseDType,
           "The dtype of the results");
  AddValue(app, "--result-quantization", "SCALE[,ZERO_POINT]", reduction.result_quantization,
           ParseQuantization, "Give a quantized input's results as codes");
  AddQuestionFlags(app, options);
}

void AddQueryFlags(CLI::App& app, Options& options) {
  AddReductionFlags(app, options);
  app.get_option("--op")->required();
  AddElementFlags(app, options);
  AddRuleFlags(app, options);
  AddJoinFlags(app, options.input);
}

void AddResultsOut(CLI::App& app, Options& options) {
  AddText(app, "--out", "FILE.npy", options.out,
          "Save the result; several ops go to FILE.min.npy, FILE.max.npy and so on");
}

void AddStateOut(CLI::App& app, Options& options) {
  AddText(app, "--out", "FILE.state", options.out, "Where to save the state")->required();
}

void AddReduceFlags(CLI::App& app, Options& options) {
  AddQueryFlags(app, options);
  AddResultsOut(app, options);
  app.footer("Example: echo '[[1,2],[3,4]]' | sumac reduce - --op sum,max --axes 0");
}

void AddPartialFlags(CLI::App& app, Options& options) {
  AddQueryFlags(app, options);
  AddStateOut(app, options);
  CLI::Option* origin =
      AddValue(app, "--origin", "INDEX,...", options.origin, ParseShape,
               "Where this part starts in the whole tensor; the args and windows need it");
  CLI::Option* whole = AddValue(app, "--whole-shape", "SIZE,...", options.whole_shape, ParseShape,
                                "The shape of that whole tensor");
  origin->needs(whole);
  whole->needs(origin);
  app.footer("Example: sumac partial 2024.npy --op mean,std --axes 0 --out 2024.state");
}

void AddMergeFlags(CLI::App& app, Options& options) {
  AddWords(app, "STATE", options.state_files, "A file that partial or merge saved");
  AddStateOut(app, options);
  app.footer("Example: sumac merge total.state 2025.state --out total.state");
}

void AddFinishFlags(CLI::App& app, Options& options) {
  AddWords(app, "STATE", options.state_files, "A file that partial or merge saved");
  AddResultsOut(app, options);
  app.footer("Example: sumac finish 2024.state 2025.state");
}

void AddStatsFlags(CLI::App& app, Options& options) {
  StatsOptions& stats = options.stats;
  AddValue(app, "--op,--ops", "OP,...", options.reduction.ops, ParseOps,
           "The columns; any of " + OpNames(Op::kHistogram));
  const auto read_globs = [&stats](const CLI::results_t& globs) {
    stats.match = globs;
    return true;
  };
  app.add_option("--match", CLI::callback_t(read_globs),
                 "Show only the tensors whose names match, such as '*.weight'; may be repeated")
      ->type_name("GLOB")
      ->take_all();
  AddText(app, "--sort", "COLUMN", stats.sort,
          "Put the largest first: an op, change, size, non-finite or missing; or sort by name");
  app.add_flag("--reverse", stats.reverse, "Turn the order round");
  app.add_flag("--histogram", stats.histogram, "Add a histogram from each tensor's min to its max");
  AddOperandFlags(app, "--against", "OTHER", stats.against,
                  "Show the figures of FILE less OTHER, the tensors that moved most first");
  AddValueFlags(app, options.reduction);
  AddElementFlags(app, options);
  AddRuleFlags(app, options);
  app.footer(
      "With --stored and no FILE, shows every stored tensor. The exit status is 3 if a tensor "
      "holds NaN or infinity, else 4 if one was skipped or could not be compared, or there was a "
      "warning of unread data.");
}

void AddDescribeFlags(CLI::App& app, Options& options) {
  AddPlaceFlags(app, options.input);
  AddJoinFlags(app, options.input);
  app.footer("Shows the attributes too for a single tensor, and always with --json.");
}

void AddGetFlags(CLI::App& app, Options& options) {
  AddElementFlags(app, options);
  AddJoinFlags(app, options.input);
  AddText(app, "--out", "FILE.npy", options.out, "Save the elements");
  app.footer("Example: sumac get --remote sst.nc --name sst --slice 0");
}

void AddKeepingFlags(CLI::App& app, Options& options) {
  app.add_flag("--overwrite", options.put.overwrite, "Replace whatever has the same name");
  AddValue(app, "--ttl", "SECONDS", options.put.ttl, ParseSeconds,
           "How long to keep it; by default until it is deleted");
}

void AddPutFlags(CLI::App& app, Options& options) {
  AddText(app, "NAME", "", options.put_name, "The name to store it under")->required();
  AddElementFlags(app, options);
  AddJoinFlags(app, options.input);
  AddKeepingFlags(app, options);
  AddValue(app, "--device", "cpu|cuda", options.put.device, ParseDevice, "Whose memory holds it");
}

void AddDeleteFlags(CLI::App& app, Options& options) {
  AddWords(app, "NAME", options.delete_names, "A stored tensor", [&options] {
    if (!options.input.version.empty() && options.delete_names.size() > 1) {
      throw CLI::ValidationError("--version takes one NAME");
    }
  });
  AddText(app, "--version", "VERSION", options.input.version,
          "Delete the one tensor only if it has not been replaced");
}

void AddAccumulatorFlags(CLI::App& app, Options& options) {
  AddText(app, "NAME", "", options.put_name, "The name to give it")->required();
  AddReductionFlags(app, options);
  AddRuleFlags(app, options);
  const auto any = +[](std::string_view text) { return absl::StatusOr<std::string>(text); };
  AddSetter(app, "--state", "FILE.state", any, "In place of all those: restore what export saved",
            [&options](std::string path) { options.state_files = {std::move(path)}; });
  AddKeepingFlags(app, options);
  app.footer("Example: sumac accumulator round-7 --op mean --noop-with-empty-axes --ttl 10m");
}

void AddAccumulatorName(CLI::App& app, Options& options) {
  AddText(app, "NAME", "", options.put_name, "An accumulator")->required();
  AddText(app, "--accumulator-version", "VERSION", options.accumulator.version,
          "Fail if the name now holds another");
}

void AddAddFlags(CLI::App& app, Options& options) {
  AddAccumulatorName(app, options);
  AddElementFlags(app, options);
  app.get_option("FILE")->required();
  AddValue(app, "--weight", "NUMBER", options.accumulator.weight, ParseNumber,
           "Weigh all its elements by this");
  AddText(app, "--id", "ID", options.accumulator.id, "Count it once, however often it is sent");
  app.footer("Without --name, all tensors of FILE are added, each under its own name.");
}

void AddResultFlags(CLI::App& app, Options& options) {
  AddAccumulatorName(app, options);
  AddText(app, "--name", "TENSOR", options.input.name, "Only this one of its tensors");
  AddText(app, "--out", "FILE", options.out, "Save one tensor as .npy, or all as .safetensors");
}

void AddExportFlags(CLI::App& app, Options& options) {
  AddAccumulatorName(app, options);
  AddStateOut(app, options);
}

struct CommandRow {
  Command command;
  const char* name;
  const char* help;
  void (*add_flags)(CLI::App&, Options&);
};

constexpr CommandRow kCommands[] = {
    {Command::kReduce, "reduce", "Reduce a tensor along some or all axes", AddReduceFlags},
    {Command::kPartial, "partial", "Save the state of a reduction, to be merged with others",
     AddPartialFlags},
    {Command::kMerge, "merge", "Merge saved states into one", AddMergeFlags},
    {Command::kFinish, "finish", "Give the results of saved states", AddFinishFlags},
    {Command::kStats, "stats",
     "Show figures of each tensor, or how far it has moved from another's", AddStatsFlags},
    {Command::kDescribe, "describe", "Show the dimensions, dtype, chunks and codecs of each tensor",
     AddDescribeFlags},
    {Command::kGet, "get", "Show or save the decoded elements of a tensor", AddGetFlags},
    {Command::kPut, "put", "Store a tensor on the server", AddPutFlags},
    {Command::kAccumulator, "accumulator", "Make one result that many senders add to",
     AddAccumulatorFlags},
    {Command::kAdd, "add", "Add tensors to an accumulator", AddAddFlags},
    {Command::kResult, "result", "Show or save an accumulator's results", AddResultFlags},
    {Command::kExport, "export", "Save an accumulator, to be restored later", AddExportFlags},
    {Command::kList, "list", "List the stored tensors and accumulators", nullptr},
    {Command::kDelete, "delete", "Delete stored tensors and accumulators", AddDeleteFlags},
    {Command::kInfo, "info", "Show the server's version, devices and limits", nullptr},
    {Command::kHealth, "health", "Succeed if the server is serving", nullptr},
    {Command::kLoad, "load", "Measure throughput and latency, checking every answer", AddLoadFlags},
};

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Beside a server, as in its container, `sumac health` then works whatever protects the main port.
std::string DefaultTarget(const Options& options) {
  const std::string probes = Environment("SUMAC_HEALTH_LISTEN");
  if (options.command != Command::kHealth || probes.empty() || options.client.UsesTls()) {
    return ClientOptions().target;
  }
  return probes.starts_with(':') ? "127.0.0.1" + probes : probes;
}

absl::Status UsageError(const CLI::App& app, std::string_view message) {
  const auto chosen = app.get_subcommands();
  // Some of CLI11's messages start with the command's name.
  absl::ConsumePrefix(&message, (chosen.empty() ? app : *chosen[0]).get_name() + ": ");
  if (!chosen.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(message, " (see sumac ", chosen[0]->get_name(), " --help)"));
  }
  const std::string names = absl::StrJoin(
      kCommands, ", ", [](std::string* out, const CommandRow& row) { out->append(row.name); });
  return absl::InvalidArgumentError(absl::StrCat(message, "; the commands are ", names));
}

}  // namespace

absl::StatusOr<std::optional<Options>> ParseFlags(int argc, const char* const* argv) {
  Options options;
  options.client.target = Environment("SUMAC_TARGET");
  options.client.token = Environment("SUMAC_TOKEN");
  options.client.shared_memory = Environment("SUMAC_SHARED_MEMORY");
  CLI::App app("Reduces tensors on a Sumac server.", "sumac");
  app.set_version_flag("--version", "sumac " SUMAC_VERSION);
  app.require_subcommand(0, 1);
  AddCommonFlags(app, options);
  for (const CommandRow& row : kCommands) {
    CLI::App& command = *app.add_subcommand(row.name, row.help);
    command.callback([&options, &row] { options.command = row.command; });
    if (row.add_flags != nullptr) row.add_flags(command, options);
    AddCommonFlags(command, options);
  }
  app.get_subcommand("load")
      ->get_option("--target")
      ->take_all()
      ->type_name("HOST:PORT,...")
      ->description("The servers; by default $SUMAC_TARGET, or 127.0.0.1:50051");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return UsageError(app, error.what());
  }
  if (app.get_subcommands().empty()) return UsageError(app, "name a command");
  if (const absl::Status checked = CheckOptions(options); !checked.ok()) {
    return UsageError(app, checked.message());
  }
  if (options.command == Command::kLoad) {
    options.load.timeout = options.call.timeout;
    const absl::Status settled = SettleLoad({argv, argv + argc}, options.load);
    if (!settled.ok()) return UsageError(app, settled.message());
  }
  if (options.client.target.empty()) options.client.target = DefaultTarget(options);
  return options;
}

}  // namespace sumac::cli
