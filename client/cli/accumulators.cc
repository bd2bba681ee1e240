#include "client/cli/accumulators.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/inputs.h"
#include "client/cli/progress_bar.h"
#include "client/cli/saving.h"
#include "client/cli/states.h"
#include "core/formats/safetensors.h"

namespace sumac::cli {
namespace {

absl::StatusOr<Operand> WholeOperand(const Client& client, const OperandOptions& named,
                                     Options options) {
  options.input = named.Beside(options.input);
  options.reduction.decoding.reset();
  ABSL_ASSIGN_OR_RETURN(const Input file, Input::Open(std::move(options)));
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, file.Find(client));
  return file.AsOperand(entry.name);
}

absl::StatusOr<AccumulatorInfo> Make(const Client& client, const Options& options) {
  if (!options.state_files.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const File> file,
                          File::Open(options.state_files.front()));
    return client.RestoreAccumulator(options.put_name, {file, file->size()}, options.put,
                                     ProgressBar().Follow(options.call));
  }
  AccumulatorQuery query = {options.reduction, options.device};
  // In the order of the roles.
  const std::array fields = {&query.weights, &query.where, &query.minus, &query.groups};
  for (const Role role : kRoles) {
    const OperandOptions& named = options.operands[role];
    if (!named.given()) continue;
    ABSL_ASSIGN_OR_RETURN(*fields[role], WholeOperand(client, named, options),
                          _.SetPrepend() << named.flag << ": ");
  }
  return client.CreateAccumulator(options.put_name, query, options.put, options.call);
}

absl::StatusOr<NamedInput> Named(const Input& input, const std::string& name,
                                 const Options& options) {
  ABSL_ASSIGN_OR_RETURN(Operand part, input.AsOperand(name));
  if (auto* view = std::get_if<TensorView>(&part.input)) {
    return NamedInput{name, std::move(*view), std::move(part.decoding)};
  }
  ServerElements elements = {.slices = std::move(part.slices),
                             .decoding = std::move(part.decoding),
                             .dropped_axes = options.input.selection.IndexedAxes()};
  if (const auto* stored = std::get_if<StoredInput>(&part.input)) elements.input = *stored;
  if (const auto* file = std::get_if<FileInput>(&part.input)) elements.input = *file;
  return NamedInput{name, std::move(elements)};
}

absl::Status SaveAll(const Accumulated& all, const std::string& path) {
  std::vector<SavedTensor> saved;
  for (const auto& [name, results] : all.tensors) {
    for (size_t i = 0; i < results.size(); ++i) {
      const bool with_op = results.size() > 1 || name.empty();
      saved.push_back({absl::StrCat(name, with_op && !name.empty() ? "." : "",
                                    with_op ? OpName(all.info.ops[i]) : ""),
                       &results[i]});
    }
  }
  ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  ABSL_RETURN_IF_ERROR(WriteSafetensors(saved, file));
  return OutputFile::Commit({&file, 1});
}

}  // namespace

absl::Status MakeAccumulator(const Client& client, const Options& options, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const AccumulatorInfo info, Make(client, options));
  output.Made(info);
  return absl::OkStatus();
}

absl::Status AddToAccumulator(const Client& client, const Options& options, Output& output) {
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(options));
  ABSL_ASSIGN_OR_RETURN(const std::vector<FileEntry> entries, input.List(client));
  Contribution contribution = {.weight = options.accumulator.weight, .id = options.accumulator.id};
  for (const FileEntry& entry : entries) {
    ABSL_RETURN_IF_ERROR(entry.spec.status());
    ABSL_ASSIGN_OR_RETURN(contribution.tensors.emplace_back(), Named(input, entry.name, options));
  }
  // One tensor that is picked out stands alone, as an array does.
  if (options.input.stored || !options.input.name.empty()) contribution.tensors[0].name.clear();
  ABSL_ASSIGN_OR_RETURN(const bool counted,
                        client.Contribute({options.put_name, options.accumulator.version},
                                          contribution, ProgressBar().Follow(options.call)));
  output.Added(options.put_name, counted);
  return absl::OkStatus();
}

absl::Status ShowAccumulated(const Client& client, const Options& options, Output& output) {
  const bool as_set = options.out.ends_with(".safetensors");
  ABSL_RETURN_IF_ERROR(as_set ? CheckOutput("--out", options.out, "safetensors", {".safetensors"})
                              : CheckOut(options.out, {}));
  ABSL_ASSIGN_OR_RETURN(Accumulated all,
                        client.ReadAccumulator({options.put_name, options.accumulator.version},
                                               ProgressBar().Follow(options.call)));
  if (const std::string& name = options.input.name; !name.empty()) {
    std::erase_if(all.tensors, [&](const Accumulated::Named& each) { return each.name != name; });
    if (all.tensors.empty()) {
      return absl::NotFoundError(absl::StrCat("the accumulator has no tensor called '", name, "'"));
    }
  }
  if (!as_set && !options.out.empty()) {
    if (all.tensors.size() > 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("the accumulator has ", all.tensors.size(),
                       " tensors; give --name, or end the name of --out in .safetensors"));
    }
    ABSL_RETURN_IF_ERROR(CheckOut(options.out, all.info.ops));
    return SaveAndShow(options.out, all.info.ops, std::move(all.tensors[0].results), output);
  }
  if (as_set) {
    ABSL_RETURN_IF_ERROR(SaveAll(all, options.out));
  }
  output.Totals(std::move(all), options.out);
  return absl::OkStatus();
}

absl::Status ExportAccumulator(const Client& client, const Options& options, Output& output) {
  ABSL_RETURN_IF_ERROR(CheckStateOut(options.out));
  ABSL_ASSIGN_OR_RETURN(const Buffer state,
                        client.ExportAccumulator({options.put_name, options.accumulator.version},
                                                 ProgressBar().Follow(options.call)));
  return SaveState(state, options.out, output);
}

}  // namespace sumac::cli
