// Output for people: arrays as NumPy shows them, and tables.

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/cli/output.h"
#include "client/cli/tensor_text.h"
#include "client/cli/words.h"
#include "core/storage/messages.h"
#include "core/tensor/number.h"

namespace sumac::cli {
namespace {

using Row = std::vector<std::string>;

// Enough to judge a tensor by; JSON has them all.
constexpr int kStatsDigits = 5;

// A longer cell runs into the next column, and does not widen its own.
constexpr size_t kWidestCell = 160;

// Takes each UTF-8 character for one column.
size_t Columns(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

// `alignment` has '<' or '>' for each column. The last cell of a row that has too few or too many
// is a remark, which runs on and widens no column.
void WriteTable(const std::vector<Row>& rows, std::string_view alignment, std::ostream& out) {
  const auto aligned = [&](const Row& row) {
    return row.size() == alignment.size() ? row.size() : row.size() - 1;
  };
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < aligned(row); ++i) {
      if (const size_t width = Columns(row[i]); width <= kWidestCell)
        widths[i] = std::max(widths[i], width);
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < aligned(row); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], Columns(row[i])), ' ');
      line += (alignment[i] == '<' ? row[i] + padding : padding + row[i]) + "  ";
    }
    if (aligned(row) < row.size()) line += row.back();
    out << absl::StripTrailingAsciiWhitespace(line) << '\n';
  }
}

std::string DTypeText(const TensorSpec& spec) {
  if (!spec.quantization) return std::string(DTypeName(spec.dtype));
  return absl::StrCat(DTypeName(spec.dtype), " (scale ", NumberText(spec.quantization->scale),
                      ", zero point ", spec.quantization->zero_point, ")");
}

std::string SpecText(const TensorSpec& spec) {
  return absl::StrCat(DTypeText(spec), " ", ShapeText(spec.shape));
}

std::string Figure(const std::optional<Tensor>& scalar) {
  return scalar ? ElementText(scalar->spec.dtype, scalar->data.data(), kStatsDigits) : "-";
}

// Only an empty bin is a dot, so that a single outlier shows.
std::string Bars(const std::optional<Histogram>& histogram) {
  constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (!histogram) return "-";
  const auto most = static_cast<double>(std::ranges::max(histogram->counts));
  std::string text;
  for (const int64_t count : histogram->counts) {
    text += count == 0 ? "·"
                       : kBars[std::lround(static_cast<double>(count) / most * (kBars.size() - 1))];
  }
  return text;
}

Row StatsCells(const StatsRow& row, bool with_missing, bool with_histogram) {
  Row cells = {row.name.empty() ? "-" : Escaped(row.name),
               row.spec ? ShapeText(row.spec->shape) : "-", row.spec ? DTypeText(*row.spec) : "-"};
  if (!row.skipped.empty()) {
    cells.push_back("skipped: " + Escaped(row.skipped));
    return cells;
  }
  for (const std::optional<Tensor>& figure : row.figures) cells.push_back(Figure(figure));
  cells.push_back(row.count_nonfinite ? absl::StrCat(*row.count_nonfinite) : "some");
  if (with_missing) cells.push_back(absl::StrCat(row.count_missing.value_or(0)));
  if (with_histogram) cells.push_back(Bars(row.histogram));
  if (row.nonfinite) cells.emplace_back("<- non-finite");
  return cells;
}

std::string StatsSummary(const StatsTable& stats) {
  const auto count = [&stats](auto holds) { return std::ranges::count_if(stats.rows, holds); };
  std::string text = absl::StrCat(stats.rows.size(), " tensors, ");
  if (stats.compared) {
    const auto changed = [](const StatsRow& row) {
      return row.skipped.empty() && row.figures.front() &&
             (row.nonfinite || ValueOf(*row.figures.front()) != 0);
    };
    absl::StrAppend(&text, count(changed), " changed, ");
  }
  absl::StrAppend(&text, count(&StatsRow::nonfinite), " with non-finite values, ",
                  count([](const StatsRow& row) { return !row.skipped.empty(); }), " skipped");
  const auto count_of = [&stats](Mismatch mismatch) {
    return std::ranges::count(stats.rows, std::optional(mismatch), &StatsRow::mismatch);
  };
  if (count([](const StatsRow& row) { return row.mismatch.has_value(); }) > 0) {
    absl::StrAppend(&text, " (", count_of(Mismatch::kAdded), " added, ",
                    count_of(Mismatch::kRemoved), " removed, ", count_of(Mismatch::kReshaped),
                    " reshaped)");
  }
  return text;
}

Row DescriptionCells(const FileEntry& entry) {
  const std::string name = entry.name.empty() ? "-" : Escaped(entry.name);
  if (!entry.spec.ok()) return {name, "unreadable: " + Escaped(entry.spec.status().message())};
  const Description description = entry.description == nullptr ? Description() : *entry.description;
  const auto list = [](const std::vector<std::string>& words) {
    return words.empty() ? "-" : Escaped(absl::StrJoin(words, ", "));
  };
  const DType stored = entry.stored_dtype.value_or(entry.spec->dtype);
  return {
      name,
      list(description.dimensions),
      ShapeText(entry.spec->shape),
      absl::StrCat(DTypeText(*entry.spec),
                   stored == entry.spec->dtype ? "" : absl::StrCat(" from ", DTypeName(stored))),
      description.chunk_shape.empty() ? "-" : ShapeText(description.chunk_shape),
      list(description.codecs)};
}

std::string ValueText(const Attribute& attribute) {
  std::vector<std::string> items = attribute.texts;
  for (const Number& number : attribute.numbers) items.push_back(NumberText(number));
  const std::string text = absl::StrJoin(items, ", ");
  return Escaped(attribute.is_list ? absl::StrCat("[", text, "]") : text + attribute.json);
}

template <class Info>
std::string ExpiryText(const Info& tensor) {
  if (!tensor.expires_in_seconds) return "never";
  const absl::Duration left =
      absl::Ceil(absl::Seconds(*tensor.expires_in_seconds), absl::Seconds(1));
  return "in " + absl::FormatDuration(left);
}

template <class T>
std::string NamesText(const std::vector<T>& items, std::string_view (*name)(T)) {
  return absl::StrJoin(items, " ", [name](std::string* out, T item) { out->append(name(item)); });
}

class TextOutput final : public Output {
 public:
  explicit TextOutput(std::ostream& out) : out_(out) {}

  // The result of a single op stands alone, for use in scripts.
  void Results(std::span<const OpResult> results) override {
    size_t indent = 0;
    for (const OpResult& result : results) indent = std::max(indent, OpName(result.op).size() + 2);
    if (results.size() == 1) indent = 0;
    for (const auto& [op, tensor, path] : results) {
      std::string label(OpName(op));
      label.resize(indent, ' ');
      out_ << label;
      Show(tensor, path, indent);
    }
  }

  void Fetched(const Elements& elements, const std::string& path) override {
    Show(elements.tensor, path, 0);
    if (const std::optional<Number> code = MissingCode(elements))
      out_ << NumberText(*code) << " stands for missing\n";
  }

  void Describe(std::span<const FileEntry> tensors, bool attributes) override {
    std::vector<Row> table = {{"name", "dimensions", "shape", "dtype", "chunks", "codecs"}};
    for (const FileEntry& entry : tensors) table.push_back(DescriptionCells(entry));
    WriteTable(table, "<<<<<<", out_);
    for (const FileEntry& entry : tensors) {
      if (!attributes || entry.description == nullptr || entry.description->attributes.empty())
        continue;
      table.clear();
      for (const Attribute& each : entry.description->attributes)
        table.push_back({Escaped(each.name), ValueText(each)});
      out_ << '\n';
      WriteTable(table, "<<", out_);
    }
  }

  void SavedState(const std::string& path, int64_t bytes) override {
    out_ << "saved a state of " << SizeText(bytes) << " to " << Escaped(path) << '\n';
  }

  void Stats(const StatsTable& stats, std::span<const std::string> warnings) override {
    const bool with_missing = std::ranges::any_of(
        stats.rows, [](const StatsRow& row) { return row.count_missing.has_value(); });
    Row head = {"name", "shape", "dtype"};
    for (const StatsColumn& column : stats.columns) head.push_back(column.name);
    head.emplace_back("non-finite");
    if (with_missing) head.emplace_back("missing");
    std::string alignment = "<<<";
    alignment.resize(head.size(), '>');
    if (stats.histograms) {
      head.emplace_back("histogram");
      alignment += '<';
    }
    std::vector<Row> table = {head};
    for (const StatsRow& row : stats.rows) {
      table.push_back(StatsCells(row, with_missing, stats.histograms));
    }
    WriteTable(table, alignment, out_);
    if (stats.rows.size() == 1) return;
    out_ << '\n' << StatsSummary(stats) << (warnings.empty() ? "\n" : "; see the warnings\n");
  }

  void Stored(const StoredInfo& tensor) override {
    out_ << "stored " << Escaped(tensor.name) << ": " << SpecText(tensor.spec) << ", "
         << SizeText(tensor.spec.bytes()) << " on " << DeviceName(tensor.device) << ", version "
         << Escaped(tensor.version) << '\n';
  }

  void List(std::span<const StoredInfo> tensors,
            std::span<const AccumulatorInfo> accumulators) override {
    std::vector<Row> table = {{"name", "shape", "dtype", "size", "device", "expires", "version"}};
    for (const StoredInfo& tensor : tensors) {
      table.push_back({Escaped(tensor.name), ShapeText(tensor.spec.shape), DTypeText(tensor.spec),
                       SizeText(tensor.spec.bytes()), std::string(DeviceName(tensor.device)),
                       ExpiryText(tensor), Escaped(tensor.version)});
    }
    WriteTable(table, "<<<><<<", out_);
    if (accumulators.empty()) return;
    table = {{"accumulator", "ops", "contributions", "weight", "size", "expires", "version"}};
    for (const AccumulatorInfo& each : accumulators) {
      table.push_back({Escaped(each.name), NamesText(each.ops, OpName),
                       absl::StrCat(each.contributions), absl::StrCat(each.total_weight),
                       SizeText(each.size_bytes), ExpiryText(each), Escaped(each.version)});
    }
    out_ << '\n';
    WriteTable(table, "<<>>><<", out_);
  }

  void Made(const AccumulatorInfo& accumulator) override {
    out_ << "made " << Escaped(accumulator.name) << ", version " << Escaped(accumulator.version)
         << '\n';
  }

  void Added(const std::string& accumulator, bool counted) override {
    out_ << (counted ? "added to " : "that id was already in ") << Escaped(accumulator) << '\n';
  }

  void Totals(Accumulated all, const std::string& path) override {
    if (!path.empty()) {
      out_ << "saved the results of " << all.info.contributions << " contributions to "
           << Escaped(path) << '\n';
      return;
    }
    for (auto& [name, tensors] : all.tensors) {
      if (all.tensors.size() > 1) out_ << Escaped(name) << ":\n";
      std::vector<OpResult> results;
      for (Tensor& tensor : tensors)
        results.push_back({all.info.ops[results.size()], std::move(tensor)});
      Results(results);
    }
  }

  void Deleted(std::span<const std::string> names) override {
    for (const std::string& name : names) out_ << "deleted " << Escaped(name) << '\n';
  }

  void Info(const ServerInfo& info) override {
    const ServerInfo::Limits& limits = info.limits;
    std::vector<Row> table = {{"version", Escaped(info.version)},
                              {"simd target", Escaped(info.simd_target)},
                              {"threads", absl::StrCat(info.threads)}};
    if (info.gpus.empty()) {
      table.push_back({"gpus", absl::StrCat("none", info.why_no_gpu.empty() ? "" : ": ",
                                            Escaped(info.why_no_gpu))});
    }
    for (const ServerInfo::Gpu& gpu : info.gpus) {
      table.push_back(
          {absl::StrCat("gpu ", gpu.index),
           absl::StrFormat("%s, %s, %s; stores %s of %s", Escaped(gpu.name),
                           SizeText(gpu.memory_bytes), gpu.up ? "up" : "DOWN",
                           SizeText(gpu.stored_bytes), SizeText(gpu.store_limit_bytes))});
      if (!gpu.fault.empty()) table.push_back({"", Escaped(gpu.fault)});
    }
    table.insert(
        table.end(),
        {{"memory limit", SizeText(limits.memory_limit_bytes)},
         {"store limit", SizeText(limits.store_limit_bytes)},
         {"message limit", SizeText(limits.max_message_bytes)},
         {"request limits", absl::StrFormat("rank %d, %d ops, %d batch items", limits.max_rank,
                                            limits.max_ops, limits.max_batch_items)},
         {"idle timeout", absl::StrCat(limits.stream_idle_timeout_seconds, " s")},
         {"data root", info.has_data_root ? "yes" : "none"},
         {"mounts", info.mounts.empty() ? "none" : Escaped(absl::StrJoin(info.mounts, " "))},
         {"shared memory", info.shared_memory.empty() ? "none" : Escaped(info.shared_memory)},
         {"ops", NamesText(info.ops, OpName)},
         {"known ops", NamesText(info.known_ops, OpName)},
         {"dtypes", NamesText(info.dtypes, DTypeName)}});
    WriteTable(table, "<<", out_);
  }

  void Health(bool serving) override { out_ << (serving ? "SERVING\n" : "NOT_SERVING\n"); }

 private:
  void Show(const Tensor& tensor, const std::string& path, size_t indent) {
    if (!path.empty()) {
      out_ << "saved " << SpecText(tensor.spec) << " to " << Escaped(path) << '\n';
      return;
    }
    out_ << TensorText(tensor, static_cast<int>(indent)) << '\n';
    const bool cut = tensor.spec.elements() > kMostShownElements;
    if (cut || tensor.spec.elements() == 0 || tensor.spec.quantization) {
      out_ << std::string(indent, ' ') << SpecText(tensor.spec)
           << (cut ? "; --json or --out gives every element\n" : "\n");
    }
  }

  std::ostream& out_;
};

}  // namespace

std::unique_ptr<Output> MakeTextOutput(std::ostream& out) {
  return std::make_unique<TextOutput>(out);
}

}  // namespace sumac::cli
