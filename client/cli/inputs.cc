#include "client/cli/inputs.h"

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/json_input.h"
#include "core/formats/tensor_table.h"
#include "core/plan/plan.h"

namespace sumac::cli {
namespace {

absl::StatusOr<std::unique_ptr<TensorFile>> ReadJson(std::istream& in, const std::string& path,
                                                     std::optional<DType> dtype) {
  std::ostringstream text;
  text << in.rdbuf();
  absl::StatusOr<Tensor> tensor = ParseJsonTensor(text.view(), dtype);
  if (!tensor.ok()) {
    return absl::Status(tensor.status().code(),
                        absl::StrCat(path, ": ", tensor.status().message()));
  }
  return FileOf(TableOfOne(
      path, FileTensor{.spec = std::move(tensor->spec),
                       .source = std::make_shared<MemorySource>(std::move(tensor->data))}));
}

// Any binary format has a zero among its first bytes, or does not start with a bracket.
bool HoldsJsonArray(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  std::string start(64, ' ');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  const size_t first = start.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string::npos && start[first] == '[' && start.find('\0') == std::string::npos;
}

absl::StatusOr<std::unique_ptr<TensorFile>> OpenLocal(const InputOptions& input) {
  if (input.file == "-") return ReadJson(std::cin, "standard input", input.dtype);
  if (HoldsJsonArray(input.file)) {
    std::ifstream in(input.file, std::ios::binary);
    return ReadJson(in, input.file, input.dtype);
  }
  ABSL_ASSIGN_OR_RETURN(auto file, TensorFile::Open({}, input.file));
  if (!input.dtype) return file;
  return absl::InvalidArgumentError(absl::StrCat("--dtype is for JSON, and ", input.file,
                                                 " has its own; --result-dtype sets the results'"));
}

}  // namespace

absl::Status PreparedRequest::Restore(Outcome& outcome) const {
  if (completion.restore != nullptr) {
    ABSL_RETURN_IF_ERROR(completion.restore(outcome.results));
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    Tensor& result = outcome.results[i];
    result.spec.shape = shapes[i];
    if (result.spec.bytes() != result.data.size()) {
      return absl::FailedPreconditionError("the tensor has just changed its shape; try again");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Input> Input::Open(const Options& options) {
  Input input(options);
  if (!options.input.remote && !options.input.stored) {
    ABSL_ASSIGN_OR_RETURN(input.file_, OpenLocal(options.input));
  }
  return input;
}

const std::string& Input::name() const {
  return options_->input.stored ? options_->input.file : options_->input.name;
}

absl::StatusOr<std::vector<FileEntry>> Input::ListAll(const Client& client) const {
  if (options_->input.remote) return client.DescribeFile(options_->input.file, options_->call);
  std::vector<FileEntry> entries;
  if (file_ != nullptr) {
    for (auto& [name, spec] : file_->List()) {
      if (spec.ok()) spec->quantization = options_->input.quantization;
      entries.push_back({std::move(name), std::move(spec)});
    }
    PassOnWarnings();
    return entries;
  }
  ABSL_ASSIGN_OR_RETURN(const auto stored, client.List(options_->call));
  for (const StoredInfo& info : stored) entries.push_back({info.name, info.spec});
  return entries;
}

absl::StatusOr<std::vector<FileEntry>> Input::List(const Client& client) const {
  ABSL_ASSIGN_OR_RETURN(std::vector<FileEntry> entries, ListAll(client));
  if (name().empty()) return entries;
  std::erase_if(entries, [&](const FileEntry& entry) { return entry.name != name(); });
  if (!entries.empty()) return entries;
  if (options_->input.stored) {
    return absl::NotFoundError(
        absl::StrCat("no stored tensor is called '", name(), "'; sumac list shows them"));
  }
  return absl::NotFoundError(absl::StrCat(options_->input.file, " has no tensor called '", name(),
                                          "'; leave --name out to see them all"));
}

void Input::PassOnWarnings() const {
  for (const std::string& warning : file_->warnings()) options_->call.warn(warning);
}

absl::StatusOr<TensorSpec> Input::FindSpec(const Client& client) const {
  if (file_ != nullptr) {
    ABSL_ASSIGN_OR_RETURN(FileTensor tensor, FindLocal(name()));
    return std::move(tensor.spec);
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<FileEntry> entries, List(client));
  if (entries.size() == 1) return std::move(entries.front().spec);
  return absl::InvalidArgumentError(
      absl::StrCat(options_->input.file, " holds ", entries.size(), " tensors; give --name"));
}

absl::StatusOr<FileTensor> Input::FindLocal(const std::string& name) const {
  ABSL_ASSIGN_OR_RETURN(FileTensor tensor, file_->Find(name));
  PassOnWarnings();
  tensor.spec.quantization = options_->input.quantization;
  ABSL_RETURN_IF_ERROR(CheckSpec(tensor.spec));
  return tensor;
}

absl::StatusOr<PreparedRequest> Input::Prepare(const Client& client) const {
  if (!options_->input.selection.HasIndex()) return PrepareSlices(name(), options_->reduction);
  ABSL_ASSIGN_OR_RETURN(const TensorSpec whole, FindSpec(client));
  return Prepare(name(), whole, options_->reduction);
}

absl::StatusOr<PreparedRequest> Input::Prepare(const std::string& name, const TensorSpec& whole,
                                               const Reduction& reduction) const {
  const Selection& selection = options_->input.selection;
  if (!selection.HasIndex()) return PrepareSlices(name, reduction);
  ABSL_ASSIGN_OR_RETURN(const TensorSpec part, selection.Apply(whole));
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(part, reduction));
  ABSL_ASSIGN_OR_RETURN(const Reduction sliced,
                        selection.WithSlicedAxes(reduction, static_cast<int>(part.shape.size())));
  ABSL_ASSIGN_OR_RETURN(PreparedRequest prepared, PrepareSlices(name, sliced));
  for (const ResultPlan& result : plan.results) prepared.shapes.push_back(result.spec.shape);
  return prepared;
}

absl::StatusOr<PreparedRequest> Input::PrepareSlices(const std::string& name,
                                                     const Reduction& reduction) const {
  const InputOptions& input = options_->input;
  PreparedRequest prepared{.request = {.device = options_->device}};
  if (file_ != nullptr) {
    ABSL_ASSIGN_OR_RETURN(const FileTensor tensor, FindLocal(name));
    ABSL_ASSIGN_OR_RETURN(ResolvedQuery query,
                          Resolve(BlockOf(tensor), {input.selection.Slices(), reduction}));
    prepared.request.input = std::move(query.input);
    prepared.request.reduction = std::move(query.reduction);
    prepared.completion = std::move(query.completion);
    return prepared;
  }
  if (input.stored) {
    prepared.request.input = StoredInput{name, input.version};
  } else {
    prepared.request.input = FileInput{input.file, name};
  }
  prepared.request.slices = input.selection.Slices();
  prepared.request.reduction = reduction;
  return prepared;
}

absl::StatusOr<Request> Input::PreparePartial(const Client& client, PartialOptions& partial) const {
  if (file_ != nullptr) {
    ABSL_ASSIGN_OR_RETURN(TensorView view, View());
    return Request{std::move(view), {}, options_->reduction, options_->device};
  }
  const Selection& selection = options_->input.selection;
  if (selection.HasIndex()) {
    ABSL_ASSIGN_OR_RETURN(const TensorSpec whole, FindSpec(client));
    ABSL_RETURN_IF_ERROR(selection.Apply(whole).status());
    partial.dropped_axes = selection.IndexedAxes();
  }
  ABSL_ASSIGN_OR_RETURN(PreparedRequest prepared, PrepareSlices(name(), options_->reduction));
  return std::move(prepared.request);
}

absl::StatusOr<TensorView> Input::View() const {
  ABSL_ASSIGN_OR_RETURN(const FileTensor tensor, FindLocal(name()));
  const Selection& selection = options_->input.selection;
  ABSL_ASSIGN_OR_RETURN(TensorView view, RowMajorView(BlockOf(tensor), selection.Slices()));
  ABSL_ASSIGN_OR_RETURN(view.spec, selection.Apply(tensor.spec));
  return view;
}

}  // namespace sumac::cli
