// Reads the values of single flags. Each function fails with InvalidArgument, showing the right
// form.

#ifndef SUMAC_CLIENT_CLI_FLAG_VALUES_H_
#define SUMAC_CLIENT_CLI_FLAG_VALUES_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/options.h"
#include "client/cli/selection.h"
#include "core/plan/reduction.h"

namespace sumac::cli {

// "min,max". Repeats are dropped, since results are keyed by op.
absl::StatusOr<std::vector<Op>> ParseOps(std::string_view text);

// "0,-1".
absl::StatusOr<std::vector<int64_t>> ParseAxes(std::string_view text);

// "time,-1": numbers, and names that begin with a letter or an underscore.
absl::StatusOr<std::vector<std::string>> ParseAxisWords(std::string_view text);

// "lat=4,-1=2".
absl::StatusOr<std::vector<WindowWords>> ParseWindows(std::string_view text);

// "0.05,95%": each from 0 to 1.
absl::StatusOr<std::vector<double>> ParseQuantiles(std::string_view text);

// The edges of a histogram: "0,1,10,inf", or "0:8:64" for 64 even bins from 0 to 8.
absl::StatusOr<std::vector<double>> ParseBins(std::string_view text);

// Those of `bins` even bins, as numpy.linspace gives them. The ends are finite and in order.
std::vector<double> EvenEdges(double low, double high, int64_t bins);

// "1024,3"; "[]" for a scalar.
absl::StatusOr<Shape> ParseShape(std::string_view text);

// ":100,::2,-1".
absl::StatusOr<Selection> ParseSelection(std::string_view text);

// "0.5" or "0.5,-3".
absl::StatusOr<Quantization> ParseQuantization(std::string_view text);

absl::StatusOr<Device> ParseDevice(std::string_view text);

absl::StatusOr<int64_t> ParseInteger(std::string_view text);

// An integer, exactly, or any other number: "-32767", "1e20", "nan".
absl::StatusOr<Number> ParseCode(std::string_view text);
absl::StatusOr<std::vector<Number>> ParseCodes(std::string_view text);

// Finite.
absl::StatusOr<double> ParseNumber(std::string_view text);

// "0.01" or "1%".
absl::StatusOr<double> ParseShare(std::string_view text);

// "90", or with units, "1m30s". Not negative.
absl::StatusOr<std::chrono::duration<double>> ParseSeconds(std::string_view text);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_FLAG_VALUES_H_
