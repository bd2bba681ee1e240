#include "client/load/options.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/plan/sweep_plan.h"

namespace sumac::load {
namespace {

// A week, in seconds. Sums of such times stay far within the clock and the histograms.
constexpr double kLongest = 7 * 24 * 3600;
// What a server takes.
constexpr int64_t kLargestBatch = 4096;
constexpr int64_t kMostInputs = 1024;
// Working out the answers for this many elements takes a fraction of a second.
constexpr int64_t kElementsToSolve = 4 << 20;
// An eighth of a server's default limit on a message.
constexpr int64_t kBatchBytes = 16 << 20;

absl::Status CheckRange(std::string_view flag, std::optional<double> value, double low,
                        double high) {
  if (!value || (*value >= low && *value <= high)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(flag, " is ", *value, "; give a value from ", low,
                                                 " to ", static_cast<int64_t>(high)));
}

std::optional<double> Count(const std::optional<Seconds>& time) {
  if (!time) return std::nullopt;
  return time->count();
}

absl::Status Check(const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckRange("--concurrency", options.concurrency, 1, 65536));
  ABSL_RETURN_IF_ERROR(CheckRange("--rate", options.rate, 0.001, kHighestRate));
  ABSL_RETURN_IF_ERROR(CheckRange("--max-rate", options.max_rate, 0.001, kHighestRate));
  ABSL_RETURN_IF_ERROR(CheckRange("--max-in-flight", options.max_in_flight, 1, 1 << 20));
  ABSL_RETURN_IF_ERROR(CheckRange("--connections", options.connections, 1, 1024));
  ABSL_RETURN_IF_ERROR(CheckRange("--duration", options.duration.count(), 0.001, kLongest));
  ABSL_RETURN_IF_ERROR(CheckRange("--warmup", options.warmup.count(), 0, kLongest));
  ABSL_RETURN_IF_ERROR(CheckRange("--timeout", Count(options.timeout), 0.001, kLongest));
  ABSL_RETURN_IF_ERROR(CheckRange("--max-p99", Count(options.max_p99), 0, kLongest));
  ABSL_RETURN_IF_ERROR(CheckRange("--max-error-rate", options.max_error_rate, 0, 1));
  if (options.concurrency && (options.rate || options.sweep)) {
    return absl::InvalidArgumentError(absl::StrCat("--concurrency makes a closed loop and ",
                                                   options.sweep ? "--sweep" : "--rate",
                                                   " an open one; give one of them"));
  }
  if (options.arrivals == Arrivals::kPoisson && !options.rate && !options.sweep) {
    return absl::InvalidArgumentError("--arrivals is for an open loop; add --rate or --sweep");
  }
  if (options.sweep && !options.max_p99) {
    return absl::InvalidArgumentError("--sweep needs the p99 to meet, such as --max-p99 20ms");
  }
  if (options.rate > options.max_rate) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--rate is ", *options.rate, ", above --max-rate ", options.max_rate, "; lower it"));
  }
  return absl::OkStatus();
}

// An accumulator's result is checked as that of its inputs, each weighed by how often it came.
bool IsWeighable(Op op) {
  return !IsArg(op) && op != Op::kProd && op != Op::kLogsumexp && op != Op::kCount &&
         op != Op::kCountNonfinite;
}

absl::Status Check(const Work& work) {
  ABSL_RETURN_IF_ERROR(CheckRange("--batch-size", work.batch_size, 1, kLargestBatch));
  ABSL_RETURN_IF_ERROR(CheckRange("--inputs", work.inputs, 1, kMostInputs));
  if (work.batch_size && work.mode != Mode::kBatch) {
    return absl::InvalidArgumentError("--batch-size needs --mode batch");
  }
  if (NeedsSweep(work.reduction)) {
    return absl::InvalidArgumentError(
        "--op: the load tester has no sum_weights, quantile or histogram");
  }
  if (work.file.empty() == (work.mode == Mode::kFile) ||
      (work.file.empty() && !work.name.empty())) {
    return absl::InvalidArgumentError("--mode file and --file go together, and --name needs them");
  }
  if (work.mode == Mode::kFile) {
    if (work.input == Work().input && !work.inputs) return absl::OkStatus();
    return absl::InvalidArgumentError("--mode file takes no --shape, --dtype or --inputs");
  }
  if (work.mode == Mode::kAccumulator && !std::ranges::all_of(work.reduction.ops, IsWeighable)) {
    return absl::InvalidArgumentError(
        "--op: --mode accumulator has no args, counts, prod or logsumexp");
  }
  ABSL_RETURN_IF_ERROR(CheckSpec(work.input));
  return MakePlan(work.input, work.reduction).status();
}

}  // namespace

absl::Status Settle(Work& work) {
  ABSL_RETURN_IF_ERROR(Check(work));
  if (!work.batch_size) {
    const int64_t fitting = kBatchBytes / std::max<int64_t>(work.input.bytes(), 1);
    work.batch_size = work.mode == Mode::kBatch ? std::clamp<int64_t>(fitting, 1, 64) : 1;
  }
  if (work.mode == Mode::kFile) work.inputs = 1;
  if (!work.inputs) {
    const int64_t affordable = kElementsToSolve / std::ssize(work.reduction.ops) /
                               std::max<int64_t>(work.input.elements(), 1);
    work.inputs = std::clamp<int64_t>(affordable, 2, work.mode == Mode::kStored ? 8 : 64);
  }
  return absl::OkStatus();
}

absl::Status Settle(Options& options) {
  ABSL_RETURN_IF_ERROR(Check(options));
  if (options.mix.empty()) {
    ABSL_RETURN_IF_ERROR(Settle(options.mix.emplace_back(options.work)));
  }
  if (options.sweep && !options.rate) options.rate = std::min(100.0, options.max_rate);
  if (!options.rate && !options.concurrency) options.concurrency = 8;
  if (!options.connections) {
    options.connections = std::min<int64_t>(4, options.concurrency.value_or(4));
  }
  if (!options.timeout) {
    // A step of a sweep that has made requests wait so long has failed, and need not drag on.
    options.timeout = options.sweep ? std::max(Seconds(1), 4 * *options.max_p99) : Seconds(30);
  }
  return absl::OkStatus();
}

}  // namespace sumac::load
