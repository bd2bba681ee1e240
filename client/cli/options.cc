#include "client/cli/options.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/stats_table.h"

namespace sumac::cli {
namespace {

absl::Status CheckOperands(const Options& options) {
  int from_stdin = options.input.file == "-" ? 1 : 0;
  const auto check = [&](const OperandOptions& operand) {
    if (!operand.given()) return absl::OkStatus();
    const InputOptions input = operand.Beside(options.input);
    if (input.stored && !input.name.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(input.name_flag, " is for a file, and ", operand.flag,
                       " is a stored tensor; for a file add ", operand.flag, "-from"));
    }
    if (input.file != "-" || ++from_stdin == 1) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat(operand.flag, " is -, but only one tensor can come from standard input"));
  };
  for (const OperandOptions& operand : options.operands) ABSL_RETURN_IF_ERROR(check(operand));
  return check(options.stats.against);
}

absl::Status CheckOpsHaveTheirFlags(const Reduction& reduction) {
  if (std::ranges::count(reduction.ops, Op::kQuantile) > 0 && reduction.q.empty()) {
    return absl::InvalidArgumentError("quantile needs --q, such as --q 0.05,0.95");
  }
  if (std::ranges::count(reduction.ops, Op::kHistogram) > 0 && reduction.bins.empty()) {
    return absl::InvalidArgumentError("histogram needs --bins, such as --bins 0:8:64");
  }
  return absl::OkStatus();
}

absl::Status CheckStats(const Options& options) {
  const InputOptions& input = options.input;
  if (input.file.empty() && !input.stored) return absl::InvalidArgumentError("FILE is required");
  const OperandOptions& against = options.stats.against;
  if (input.quantization && against.from.value_or(Location::kLocal) != Location::kLocal) {
    return absl::InvalidArgumentError(
        "--quantization is for local files, and --against is not one");
  }
  if (std::ranges::count(options.reduction.ops, Op::kHistogram) > 0) {
    return absl::InvalidArgumentError("--op histogram gives no single figure; use --histogram");
  }
  ABSL_RETURN_IF_ERROR(CheckOpsHaveTheirFlags(options.reduction));
  return ColumnsOf(options).status();
}

}  // namespace

InputOptions OperandOptions::Beside(const InputOptions& input) const {
  return {.file = file,
          .remote = from ? from == Location::kRemote : input.remote && file != "-",
          .stored = from ? from == Location::kStored : input.stored && file != "-",
          .name = name,
          .name_flag = flag + "-name"};
}

bool Options::HasOperands() const { return std::ranges::any_of(operands, &OperandOptions::given); }

absl::Status CheckOptions(const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckOperands(options));
  if (options.command == Command::kAccumulator &&
      options.reduction.ops.empty() == options.state_files.empty()) {
    return absl::InvalidArgumentError("give --op, or the --state that export saved");
  }
  if (options.command == Command::kStats) return CheckStats(options);
  return CheckOpsHaveTheirFlags(options.reduction);
}

}  // namespace sumac::cli
