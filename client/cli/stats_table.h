// What `sumac stats` shows: its columns, its rows and their order.

#ifndef SUMAC_CLIENT_CLI_STATS_TABLE_H_
#define SUMAC_CLIENT_CLI_STATS_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/options.h"

namespace sumac::cli {

struct StatsColumn {
  // Such as "mean", "q0.95" or "change".
  std::string name;
  // Absent for the change, which is the l2 of a difference over the l2 of the other tensor.
  std::optional<Op> op;
  // Which element of the op's result.
  int64_t element = 0;
};

// Why --against has nothing to compare a tensor with.
enum class Mismatch : uint8_t { kAdded, kRemoved, kReshaped };

struct Histogram {
  std::vector<double> edges;
  std::vector<int64_t> counts;
};

struct StatsRow {
  std::string name;
  // After slicing. Absent if even that could not be read.
  std::optional<TensorSpec> spec;
  // Why there are no figures, or empty.
  std::string skipped;
  std::optional<Mismatch> mismatch;
  // A scalar for each column. A tensor without elements has none, and a complex one few.
  std::vector<std::optional<Tensor>> figures;
  // Absent where non-finite values show only in the mean of a complex tensor.
  std::optional<int64_t> count_nonfinite;
  bool nonfinite = false;
  // Set for a tensor that is decoded.
  std::optional<int64_t> count_missing;
  // Absent unless the values have a finite range.
  std::optional<Histogram> histogram;
};

struct StatsTable {
  std::vector<StatsColumn> columns;
  // Whether the figures are of differences, and whether histograms were asked for.
  bool compared = false;
  bool histograms = false;
  std::vector<StatsRow> rows;
};

// Those that --op, --q, --against and --sort ask for, beside the counts that every row has. Fails
// with InvalidArgument if --sort names no column, or if the flags of quantiles are wrong.
absl::StatusOr<std::vector<StatsColumn>> ColumnsOf(const Options& options);

// A real scalar's value.
double ValueOf(const Tensor& scalar);

// Puts NaN first, then the largest figure, and rows that lack the figure last. Ties keep their
// order. A comparison is sorted by its change unless `options` name a column.
void SortRows(const StatsOptions& options, StatsTable& table);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_STATS_TABLE_H_
