// Output for programs: one JSON object on one line.

#include <array>
#include <cmath>
#include <sstream>
#include <string>

#include "client/cli/output.h"
#include "client/cli/tensor_text.h"
#include "core/storage/messages.h"
#include "nlohmann/json.hpp"

namespace sumac::cli {
namespace {

using Json = nlohmann::ordered_json;

// A path need not be UTF-8, and JSON must be.
std::string Dump(const Json& json) {
  return Escaped(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

void AddSpec(const TensorSpec& spec, Json& json) {
  json["dtype"] = DTypeName(spec.dtype);
  json["shape"] = std::vector<int64_t>(spec.shape.begin(), spec.shape.end());
  if (!spec.quantization) return;
  json["quantization"]["scale"] = spec.quantization->scale;
  json["quantization"]["zero_point"] = spec.quantization->zero_point;
}

Json FigureJson(const std::optional<Tensor>& scalar) {
  if (!scalar) return nullptr;
  std::ostringstream text;
  WriteJsonValues(*scalar, text);
  return Json::parse(text.str());
}

Json StatsJson(const StatsRow& row, const StatsTable& table) {
  // In the order of the enum.
  constexpr std::array kMismatches = {"added", "removed", "reshaped"};
  Json json;
  json["name"] = row.name;
  if (row.spec) AddSpec(*row.spec, json);
  if (!row.skipped.empty()) {
    json["skipped"] = row.skipped;
    if (row.mismatch) json["mismatch"] = kMismatches[static_cast<size_t>(*row.mismatch)];
    return json;
  }
  for (size_t i = 0; i < table.columns.size(); ++i)
    json[table.columns[i].name] = FigureJson(row.figures[i]);
  json["count_nonfinite"] = row.count_nonfinite ? Json(*row.count_nonfinite) : Json();
  if (row.count_missing) json["count_missing"] = *row.count_missing;
  json["nonfinite"] = row.nonfinite;
  if (table.histograms) json["histogram"] = nullptr;
  if (row.histogram)
    json["histogram"] = {{"edges", row.histogram->edges}, {"counts", row.histogram->counts}};
  return json;
}

Json StoredJson(const StoredInfo& tensor) {
  Json json;
  json["name"] = tensor.name;
  json["version"] = tensor.version;
  AddSpec(tensor.spec, json);
  json["size_bytes"] = tensor.spec.bytes();
  json["device"] = DeviceName(tensor.device);
  json["expires_in_seconds"] =
      tensor.expires_in_seconds ? Json(*tensor.expires_in_seconds) : Json();
  return json;
}

Json GpuJson(const ServerInfo::Gpu& gpu) {
  return {{"index", gpu.index},
          {"name", gpu.name},
          {"up", gpu.up},
          {"memory_bytes", gpu.memory_bytes},
          {"store_limit_bytes", gpu.store_limit_bytes},
          {"stored_bytes", gpu.stored_bytes},
          {"fault", gpu.fault}};
}

template <class Items, class Convert>
Json ArrayOf(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

// As WriteJsonValues spells them.
Json NumberJson(const Number& number) {
  const double* real = std::get_if<double>(&number);
  if (real != nullptr && !std::isfinite(*real))
    return std::isnan(*real) ? "NaN" : *real > 0 ? "Infinity" : "-Infinity";
  return std::visit([](auto value) { return Json(value); }, number);
}

Json ValueJson(const Attribute& attribute) {
  if (!attribute.json.empty())
    return Json::parse(attribute.json, nullptr, /*allow_exceptions=*/false);
  const Json items =
      attribute.texts.empty() ? ArrayOf(attribute.numbers, NumberJson) : Json(attribute.texts);
  return attribute.is_list || items.size() != 1 ? items : items.front();
}

Json EntryJson(const FileEntry& entry) {
  Json json;
  json["name"] = entry.name;
  if (!entry.spec.ok()) {
    json["unreadable"] = entry.spec.status().message();
    return json;
  }
  const Description description = entry.description == nullptr ? Description() : *entry.description;
  AddSpec(*entry.spec, json);
  json["stored_dtype"] = DTypeName(entry.stored_dtype.value_or(entry.spec->dtype));
  json["dimensions"] = description.dimensions;
  json["chunks"] = ArrayOf(description.chunk_shape, std::identity());
  json["codecs"] = description.codecs;
  json["attributes"] = Json::object();
  for (const Attribute& attribute : description.attributes)
    json["attributes"][attribute.name] = ValueJson(attribute);
  return json;
}

Json AccumulatorJson(const AccumulatorInfo& info) {
  return {
      {"name", info.name},
      {"version", info.version},
      {"ops", ArrayOf(info.ops, OpName)},
      {"contributions", info.contributions},
      {"total_weight", info.total_weight},
      {"size_bytes", info.size_bytes},
      {"expires_in_seconds", info.expires_in_seconds ? Json(*info.expires_in_seconds) : Json()}};
}

class JsonOutput final : public Output {
 public:
  explicit JsonOutput(std::ostream& out) : out_(out) {}

  void Results(std::span<const OpResult> results) override {
    const char* opening = "{";
    for (const auto& [op, tensor, path] : results) {
      out_ << opening << '"' << OpName(op) << "\":";
      WriteTensor(tensor, path, Json::object());
      opening = ",";
    }
    out_ << "}\n";
  }

  void Fetched(const Elements& elements, const std::string& path) override {
    const std::optional<Number> code = MissingCode(elements);
    WriteTensor(elements.tensor, path,
                code ? Json{{"missing", NumberJson(*code)}} : Json::object());
    out_ << '\n';
  }

  void Describe(std::span<const FileEntry> tensors, bool /*attributes*/) override {
    out_ << R"({"tensors":[)";
    for (const FileEntry& entry : tensors)
      out_ << (&entry == tensors.data() ? "" : ",") << Dump(EntryJson(entry));
    out_ << "]}\n";
  }

  void SavedState(const std::string& path, int64_t bytes) override {
    Write({{"path", path}, {"size_bytes", bytes}});
  }

  void Stats(const StatsTable& table, std::span<const std::string> warnings) override {
    out_ << R"({"tensors":[)";
    for (const StatsRow& row : table.rows)
      out_ << (&row == table.rows.data() ? "" : ",") << Dump(StatsJson(row, table));
    out_ << ']';
    if (!warnings.empty()) out_ << R"(,"warnings":)" << Dump(ArrayOf(warnings, std::identity()));
    out_ << "}\n";
  }

  void Stored(const StoredInfo& tensor) override { Write(StoredJson(tensor)); }

  void List(std::span<const StoredInfo> tensors,
            std::span<const AccumulatorInfo> accumulators) override {
    Json all = {{"tensors", ArrayOf(tensors, StoredJson)}};
    if (!accumulators.empty()) all["accumulators"] = ArrayOf(accumulators, AccumulatorJson);
    Write(all);
  }

  void Made(const AccumulatorInfo& accumulator) override { Write(AccumulatorJson(accumulator)); }

  void Added(const std::string& /*accumulator*/, bool counted) override {
    Write({{"counted", counted}});
  }

  void Totals(Accumulated all, const std::string& path) override {
    Json head = AccumulatorJson(all.info);
    head["ids"] = all.ids;
    if (!path.empty()) {
      head["path"] = path;
      return Write(head);
    }
    std::string unclosed = Dump(head);
    unclosed.pop_back();
    out_ << unclosed << R"(,"tensors":{)";
    for (const char* between = ""; const auto& [name, tensors] : all.tensors) {
      out_ << std::exchange(between, ",") << Dump(Json(name)) << ':';
      for (size_t i = 0; i < tensors.size(); ++i) {
        out_ << (i == 0 ? "{\"" : ",\"") << OpName(all.info.ops[i]) << "\":";
        WriteTensor(tensors[i], "", Json::object());
      }
      out_ << '}';
    }
    out_ << "}}\n";
  }

  void Deleted(std::span<const std::string> names) override {
    Write({{"deleted", ArrayOf(names, std::identity())}});
  }

  void Info(const ServerInfo& info) override {
    const ServerInfo::Limits& limits = info.limits;
    Write({{"version", info.version},
           {"simd_target", info.simd_target},
           {"threads", info.threads},
           {"gpus", ArrayOf(info.gpus, GpuJson)},
           {"limits",
            {{"max_message_bytes", limits.max_message_bytes},
             {"memory_limit_bytes", limits.memory_limit_bytes},
             {"store_limit_bytes", limits.store_limit_bytes},
             {"max_rank", limits.max_rank},
             {"max_ops", limits.max_ops},
             {"max_batch_items", limits.max_batch_items},
             {"stream_idle_timeout_seconds", limits.stream_idle_timeout_seconds}}},
           {"ops", ArrayOf(info.ops, OpName)},
           {"dtypes", ArrayOf(info.dtypes, DTypeName)},
           {"has_data_root", info.has_data_root},
           {"mounts", info.mounts},
           {"why_no_gpu", info.why_no_gpu},
           {"known_ops", ArrayOf(info.known_ops, OpName)},
           {"shared_memory", info.shared_memory}});
  }

  void Health(bool serving) override { Write({{"status", serving ? "SERVING" : "NOT_SERVING"}}); }

 private:
  // The values go straight to the stream: as a tree they would take many times their size.
  void WriteTensor(const Tensor& tensor, const std::string& path, Json head) {
    AddSpec(tensor.spec, head);
    if (!path.empty()) head["path"] = path;
    std::string unclosed = Dump(head);
    unclosed.pop_back();
    out_ << unclosed << R"(,"values":)";
    WriteJsonValues(tensor, out_);
    out_ << '}';
  }

  void Write(const Json& json) { out_ << Dump(json) << '\n'; }

  std::ostream& out_;
};

}  // namespace

std::unique_ptr<Output> MakeJsonOutput(std::ostream& out) {
  return std::make_unique<JsonOutput>(out);
}

}  // namespace sumac::cli
