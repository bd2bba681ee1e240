#include "client/cli/inputs.h"

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/json_input.h"
#include "core/chunks/banded_source.h"
#include "core/formats/tensor_table.h"
#include "core/plan/plan.h"
#include "core/plan/sweep_plan.h"
#include "core/query/select.h"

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

absl::StatusOr<Input::Values> BandedValues(const Block& block, std::span<const Slice> slices,
                                           const std::optional<Decoding>& decoding, Decode when) {
  ABSL_ASSIGN_OR_RETURN(Selected selected, Select(block, slices, decoding, when));
  ABSL_RETURN_IF_ERROR(selected.CheckMarks());
  return Input::Values{BandedView(std::move(selected.selection)), std::move(selected.decoding)};
}

// As a server describes it.
FileEntry EntryOf(std::string_view name, const Block& block,
                  std::shared_ptr<const Description> description) {
  return {std::string(name), DecodedSpec(block), std::move(description),
          HasDecoding(block) ? std::optional(block.spec.dtype) : std::nullopt};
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

absl::StatusOr<Input> Input::Open(Options options) {
  Input input(std::move(options));
  if (const InputOptions& named = input.options_.input; !named.remote && !named.stored) {
    ABSL_ASSIGN_OR_RETURN(input.file_, OpenLocal(named));
  }
  return input;
}

const std::string& Input::name() const {
  return options_.input.stored ? options_.input.file : options_.input.name;
}

FileInput Input::Remote(const std::string& name) const {
  const InputOptions& input = options_.input;
  return {input.file, name, input.join.raw, input.more_files, input.join.axis, input.join.stack};
}

// Gives it the dtype and the decoding that --raw or the options' own decoding make it have.
FileEntry Input::AsAsked(FileEntry entry) const {
  const std::optional<Decoding>& decoding = options_.reduction.decoding;
  if (!entry.spec.ok() || (!decoding && !options_.input.join.raw)) return entry;
  Description description = entry.description == nullptr ? Description() : *entry.description;
  description.decoding = decoding;
  entry.description = std::make_shared<Description>(std::move(description));
  entry.spec->dtype = entry.stored_dtype.value_or(entry.spec->dtype);
  entry.stored_dtype = decoding ? std::optional(entry.spec->dtype) : std::nullopt;
  entry.spec = DecodedSpec({*entry.spec}, decoding);
  return entry;
}

absl::StatusOr<std::vector<FileEntry>> Input::ListAll(const Client& client) const {
  if (options_.input.remote) return client.DescribeFile(options_.input.file, options_.call);
  std::vector<FileEntry> entries;
  if (file_ != nullptr) {
    file_->Visit([&](std::string_view name, const absl::StatusOr<FileTensor>& tensor) {
      if (!tensor.ok()) {
        entries.push_back({std::string(name), tensor.status()});
        return true;
      }
      Block block = BlockOf(*tensor);
      if (options_.input.join.raw || options_.reduction.decoding) block.decoding.reset();
      entries.push_back(EntryOf(name, block, tensor->description));
      if (entries.back().spec.ok()) entries.back().spec->quantization = options_.input.quantization;
      return true;
    });
    PassOnWarnings(*file_);
    return entries;
  }
  ABSL_ASSIGN_OR_RETURN(const auto stored, client.List(options_.call));
  for (const StoredInfo& info : stored) {
    const auto description = std::make_shared<Description>();
    description->decoding = info.decoding;
    entries.push_back(
        EntryOf(info.name, {.spec = info.spec, .decoding = info.decoding}, description));
  }
  return entries;
}

absl::StatusOr<std::vector<FileEntry>> Input::List(const Client& client) const {
  // That reads less than a list does, and works in a store that cannot be listed.
  if (options_.input.remote && !name().empty()) {
    if (auto one = client.DescribeTensor(Remote(name()), options_.call); one.ok()) {
      return std::vector{AsAsked(*std::move(one))};
    }
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<FileEntry> entries, ListAll(client));
  std::erase_if(entries,
                [&](const FileEntry& entry) { return !name().empty() && entry.name != name(); });
  for (FileEntry& entry : entries) entry = AsAsked(std::move(entry));
  if (name().empty() || !entries.empty()) return entries;
  if (options_.input.stored) {
    return absl::NotFoundError(
        absl::StrCat("no stored tensor is called '", name(), "'; sumac list shows them"));
  }
  return absl::NotFoundError(absl::StrCat(options_.input.file, " has no tensor called '", name(),
                                          "'; sumac describe shows them"));
}

void Input::PassOnWarnings(const TensorFile& file) const {
  for (const std::string& warning : file.warnings()) options_.call.warn(warning);
}

absl::StatusOr<FileEntry> Input::Find(const Client& client) const {
  FileEntry entry;
  if (file_ != nullptr) {
    ABSL_ASSIGN_OR_RETURN(Joined joined, FindLocal(name()));
    entry = {name(), DecodedSpec(joined.block, options_.reduction.decoding),
             std::move(joined.description)};
    if (HasDecoding(joined.block)) entry.stored_dtype = joined.block.spec.dtype;
  } else if (options_.input.joined()) {
    ABSL_ASSIGN_OR_RETURN(entry, client.DescribeTensor(Remote(name()), options_.call));
    entry = AsAsked(std::move(entry));
  } else {
    ABSL_ASSIGN_OR_RETURN(std::vector<FileEntry> entries, List(client));
    if (entries.size() != 1) {
      return absl::InvalidArgumentError(absl::StrCat(options_.input.file, " holds ", entries.size(),
                                                     " tensors; give ", options_.input.name_flag));
    }
    entry = std::move(entries.front());
  }
  ABSL_RETURN_IF_ERROR(entry.spec.status());
  return entry;
}

absl::StatusOr<Joined> Input::FindLocal(const std::string& name) const {
  const InputOptions& input = options_.input;
  std::vector<std::string> paths = {input.file};
  paths.insert(paths.end(), input.more_files.begin(), input.more_files.end());
  std::vector<FileTensor> tensors;
  for (const std::string& path : paths) {
    std::unique_ptr<TensorFile> later;
    if (!tensors.empty()) {
      ABSL_ASSIGN_OR_RETURN(later, TensorFile::Open({}, path));
    }
    TensorFile& file = later == nullptr ? *file_ : *later;
    ABSL_ASSIGN_OR_RETURN(tensors.emplace_back(), file.Find(name));
    PassOnWarnings(file);
    tensors.back().spec.quantization = input.quantization;
    ABSL_RETURN_IF_ERROR(CheckSpec(tensors.back().spec));
  }
  return JoinTensors(tensors, paths, name, input.join, /*in_place=*/false);
}

absl::Status Input::CheckIndices(const Client& client) const {
  if (!options_.input.selection.HasIndex()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, Find(client));
  return options_.input.selection.Apply(*entry.spec).status();
}

absl::StatusOr<PreparedRequest> Input::Prepare(const Client& client) const {
  const Reduction& reduction = options_.reduction;
  if (NeedsSweep(reduction) || options_.HasOperands()) {
    ABSL_ASSIGN_OR_RETURN(Request request, PrepareInOrder(client));
    return PreparedRequest{std::move(request)};
  }
  const Selection& selection = options_.input.selection;
  if (!selection.HasIndex()) return Prepare(name(), reduction);
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, Find(client));
  ABSL_ASSIGN_OR_RETURN(const TensorSpec part, selection.Apply(*entry.spec));
  Reduction of_values = reduction;
  of_values.decoding.reset();
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(part, of_values));
  ABSL_ASSIGN_OR_RETURN(const Reduction sliced,
                        selection.WithSlicedAxes(reduction, static_cast<int>(part.shape.size())));
  ABSL_ASSIGN_OR_RETURN(PreparedRequest prepared, Prepare(name(), sliced));
  for (const ResultPlan& result : plan.results) prepared.shapes.push_back(result.spec.shape);
  return prepared;
}

absl::StatusOr<PreparedRequest> Input::Prepare(const std::string& name, Reduction reduction) const {
  if (const bool sweeps = NeedsSweep(reduction); sweeps || file_ == nullptr) {
    ABSL_ASSIGN_OR_RETURN(Request request, PrepareInOrder(name, std::move(reduction)));
    if (!sweeps) request.dropped_axes.clear();
    return PreparedRequest{std::move(request)};
  }
  reduction.decoding = options_.reduction.decoding;
  const std::vector<Slice> slices = options_.input.selection.Slices();
  ABSL_ASSIGN_OR_RETURN(const Joined joined, FindLocal(name));
  if (!joined.block.flat()) {
    ABSL_ASSIGN_OR_RETURN(Values values, BandedValues(joined.block, slices, reduction.decoding,
                                                      Decode::kLaterIfAlike));
    reduction.decoding = std::move(values.decoding);
    return PreparedRequest{{std::move(values.view), {}, std::move(reduction), options_.device}};
  }
  ABSL_ASSIGN_OR_RETURN(ResolvedQuery query, Resolve(joined.block, {slices, std::move(reduction)}));
  return PreparedRequest{{std::move(query.input), {}, std::move(query.reduction), options_.device},
                         std::move(query.completion)};
}

absl::StatusOr<Request> Input::PrepareInOrder(const Client& client) const {
  ABSL_RETURN_IF_ERROR(CheckIndices(client));
  return PrepareInOrder(name(), options_.reduction);
}

absl::StatusOr<Request> Input::PrepareInOrder(const std::string& name, Reduction reduction) const {
  ABSL_ASSIGN_OR_RETURN(Operand part, AsOperand(name));
  reduction.decoding = std::move(part.decoding);
  Request request = {std::move(part.input), std::move(part.slices), std::move(reduction),
                     options_.device};
  if (file_ == nullptr) request.dropped_axes = options_.input.selection.IndexedAxes();
  return request;
}

absl::StatusOr<Operand> Input::AsOperand(const std::string& name,
                                         const Selection& selection) const {
  Operand operand = {StoredInput{name, options_.input.version}, selection.Slices(),
                     options_.reduction.decoding};
  if (options_.input.remote) operand.input = Remote(name);
  if (file_ == nullptr) return operand;
  ABSL_ASSIGN_OR_RETURN(Values values, View(name, selection));
  operand.input = std::move(values.view);
  operand.slices.clear();
  operand.decoding = std::move(values.decoding);
  return operand;
}

absl::StatusOr<Input::Values> Input::View(const std::string& name,
                                          const Selection& selection) const {
  ABSL_ASSIGN_OR_RETURN(const Joined joined, FindLocal(name));
  const Block& block = joined.block;
  const std::optional<Decoding>& decoding = options_.reduction.decoding;
  Values values;
  if (block.flat() && !decoding && !block.decoding) {
    ABSL_ASSIGN_OR_RETURN(values.view, RowMajorView(block, selection.Slices()));
  } else {
    ABSL_ASSIGN_OR_RETURN(values,
                          BandedValues(block, selection.Slices(), decoding, Decode::kAtOnce));
  }
  ABSL_ASSIGN_OR_RETURN(const TensorSpec part, selection.Apply(block.spec));
  values.view.spec.shape = part.shape;
  return values;
}

absl::StatusOr<ServerElements> Input::OnServer(const Client& client) const {
  ABSL_RETURN_IF_ERROR(CheckIndices(client));
  const InputOptions& input = options_.input;
  ServerElements elements = {StoredInput{input.file, input.version}, input.selection.Slices(),
                             options_.reduction.decoding, input.selection.IndexedAxes()};
  if (input.remote) elements.input = Remote(name());
  return elements;
}

}  // namespace sumac::cli
