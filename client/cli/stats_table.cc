#include "client/cli/stats_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/plan/plan.h"
#include "core/tensor/number.h"

namespace sumac::cli {
namespace {

constexpr std::string_view kChange = "change";

// What --sort takes beside the columns of figures.
constexpr std::array<std::string_view, 4> kOtherKeys = {"name", "size", "non-finite", "missing"};

// The counts have other names in JSON than in the table.
std::string_view SortKey(const StatsOptions& options) {
  if (options.sort.empty() && options.against.given()) return kChange;
  if (options.sort == "count_nonfinite") return "non-finite";
  if (options.sort == "count_missing") return "missing";
  return options.sort;
}

std::vector<Op> OpsOf(const Options& options) {
  std::vector<Op> ops = options.reduction.ops;
  if (ops.empty() && options.stats.against.given()) ops = {Op::kL2, Op::kAbsMax, Op::kMean};
  if (ops.empty()) ops = {Op::kMin, Op::kMax, Op::kMean, Op::kStd};
  const absl::StatusOr<Op> sorted = ParseOp(options.stats.sort);
  if (sorted.ok() && *sorted != Op::kQuantile && *sorted != Op::kHistogram &&
      std::ranges::count(ops, *sorted) == 0) {
    ops.push_back(*sorted);
  }
  return ops;
}

// `column` is that of `key`, if it is one of figures.
std::optional<double> KeyOf(const StatsRow& row, std::string_view key, size_t column) {
  if (key == "size") return row.spec ? std::optional<double>(row.spec->elements()) : std::nullopt;
  if (!row.skipped.empty()) return std::nullopt;
  if (key == "missing") return row.count_missing.value_or(0);
  if (key == "non-finite") return row.count_nonfinite.value_or(1);
  const std::optional<Tensor>& figure = row.figures[column];
  if (!figure || IsComplex(figure->spec.dtype)) return std::nullopt;
  return ValueOf(*figure);
}

}  // namespace

absl::StatusOr<std::vector<StatsColumn>> ColumnsOf(const Options& options) {
  const Reduction& asked = options.reduction;
  const std::vector<Op> ops = OpsOf(options);
  // Else each tensor would be skipped for the same fault.
  const Reduction of_any = {
      .ops = ops, .q = asked.q, .method = asked.method, .relative_error = asked.relative_error};
  ABSL_RETURN_IF_ERROR(MakePlan({DType::kFloat64, {1}}, of_any).status());

  std::vector<StatsColumn> columns;
  if (options.stats.against.given()) columns.push_back({std::string(kChange)});
  for (const Op op : ops) {
    if (op == Op::kCountNonfinite) continue;
    if (op != Op::kQuantile) {
      columns.push_back({std::string(OpName(op)), op});
      continue;
    }
    for (int64_t i = 0; i < std::ssize(asked.q); ++i) {
      columns.push_back({"q" + NumberText(asked.q[i]), op, i});
    }
  }

  std::vector<std::string_view> keys(kOtherKeys.begin(), kOtherKeys.end());
  for (const StatsColumn& column : columns) keys.push_back(column.name);
  const std::string_view key = SortKey(options.stats);
  if (key.empty() || std::ranges::count(keys, key) > 0) return columns;
  return absl::InvalidArgumentError(absl::StrCat("--sort: '", key, "' is not a column; use ",
                                                 absl::StrJoin(keys, ", "), " or another op"));
}

double ValueOf(const Tensor& scalar) {
  return std::visit([](auto value) { return static_cast<double>(value); },
                    LoadNumber(scalar.spec.dtype, scalar.data.data()));
}

void SortRows(const StatsOptions& options, StatsTable& table) {
  const std::string_view key = SortKey(options);
  std::vector<StatsRow>& rows = table.rows;
  if (key.empty() || key == "name") {
    if (!key.empty()) std::ranges::stable_sort(rows, {}, &StatsRow::name);
    if (options.reverse) std::ranges::reverse(rows);
    return;
  }
  const size_t column =
      std::ranges::find(table.columns, key, &StatsColumn::name) - table.columns.begin();
  std::ranges::stable_sort(rows, {}, [&](const StatsRow& row) -> std::pair<int, double> {
    const std::optional<double> value = KeyOf(row, key, column);
    if (!value) return {2, 0};
    if (std::isnan(*value)) return {0, 0};
    return {1, options.reverse ? *value : -*value};
  });
}

}  // namespace sumac::cli
