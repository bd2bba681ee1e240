#include "client/cli/stats.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/progress_bar.h"
#include "core/tensor/number.h"

namespace sumac::cli {
namespace {

// Tensors are asked about in groups, so that a distant server costs few round trips. Groups are
// small enough to keep the progress bar moving.
constexpr size_t kGroupTensors = 1024;
constexpr int64_t kGroupBytes = int64_t{256} << 20;

const Decoding* DecodingOf(const FileEntry& entry) {
  return entry.description != nullptr && entry.description->decoding ? &*entry.description->decoding
                                                                     : nullptr;
}

int64_t CountOf(const Tensor& scalar) {
  return std::get<int64_t>(LoadNumber(DType::kInt64, scalar.data.data()));
}

Reduction StatsReduction(const FileEntry& entry, const Reduction& asked) {
  // No op counts a complex tensor's NaNs, so they are left to show in its mean.
  if (IsComplex(entry.spec->dtype)) return {.ops = {Op::kMean}};
  Reduction reduction = {.ops = {Op::kMin, Op::kMax, Op::kMean, Op::kStd, Op::kCountNonfinite},
                         .skip_nan = asked.skip_nan,
                         .ddof = asked.ddof,
                         .decoding = asked.decoding};
  if (DecodingOf(entry) != nullptr) reduction.ops.push_back(Op::kCount);
  return reduction;
}

bool IsFinite(const Tensor& scalar) {
  const DType part = PartDType(scalar.spec.dtype);
  for (int64_t offset = 0; offset < scalar.data.size(); offset += SizeOf(part)) {
    if (!std::isfinite(std::get<double>(LoadNumber(part, scalar.data.data() + offset))))
      return false;
  }
  return true;
}

// Only a fault of this one tensor lets the others go on.
absl::Status Skip(StatsRow& row, const absl::Status& cause) {
  if (!absl::IsInvalidArgument(cause)) return cause;
  row.skipped = cause.message();
  return absl::OkStatus();
}

absl::Status Fill(StatsRow& row, absl::StatusOr<Outcome> outcome) {
  if (!outcome.ok()) return Skip(row, outcome.status());
  std::vector<Tensor>& results = outcome->results;
  if (IsComplex(row.spec->dtype)) {
    row.nonfinite = !IsFinite(results[0]);
    if (!row.nonfinite) row.count_nonfinite = 0;
    row.mean = std::move(results[0]);
    return absl::OkStatus();
  }
  row.min = std::move(results[0]);
  row.max = std::move(results[1]);
  row.mean = std::move(results[2]);
  row.std = std::move(results[3]);
  row.count_nonfinite = CountOf(results[4]);
  row.nonfinite = *row.count_nonfinite > 0;
  if (results.size() > 5) row.count_missing = row.spec->elements() - CountOf(results[5]);
  return absl::OkStatus();
}

// The count leaves NaNs out as well as what is missing. Where there may be both, a second pass
// takes all NaNs for missing, and so finds how many of the non-finite values they are.
absl::Status TellNansFromMissing(const Client& client, const Input& input, const FileEntry& entry,
                                 const Options& options, StatsRow& row) {
  if (!row.nonfinite || !row.count_missing) return absl::OkStatus();
  Reduction reduction = {.ops = {Op::kCountNonfinite}, .decoding = *DecodingOf(entry)};
  reduction.decoding->missing.emplace_back(std::nan(""));
  ABSL_ASSIGN_OR_RETURN(const PreparedRequest prepared,
                        input.Prepare(row.name, *entry.spec, reduction));
  ABSL_ASSIGN_OR_RETURN(const Outcome infinite, client.Reduce(prepared.request, options.call));
  *row.count_missing -= *row.count_nonfinite - CountOf(infinite.results[0]);
  return absl::OkStatus();
}

StatsRow StartRow(const FileEntry& entry, const Selection& selection) {
  StatsRow row{.name = entry.name};
  if (!entry.spec.ok()) {
    row.skipped = entry.spec.status().message();
    return row;
  }
  row.spec = *entry.spec;
  if (const auto part = selection.Apply(*entry.spec); part.ok()) {
    row.spec = *part;
    if (row.spec->elements() == 0) row.count_nonfinite = 0;
  } else {
    row.skipped = part.status().message();
  }
  return row;
}

// Fills rows a group at a time, and keeps one progress bar over all of them.
class Survey {
 public:
  Survey(const Client& client, const Options& options, int64_t total_bytes)
      : client_(client), call_(options.call), total_bytes_(total_bytes) {
    // Each stream of a group reports from zero.
    call_.progress = [this, last = int64_t{0}](const Progress& progress) mutable {
      streamed_bytes_ += std::max<int64_t>(0, progress.sent - std::exchange(last, progress.sent));
      Show();
    };
  }

  absl::Status Add(StatsRow& row, Request request) {
    if (rows_.size() == kGroupTensors || group_bytes_ + row.spec->bytes() > kGroupBytes) {
      ABSL_RETURN_IF_ERROR(Flush());
    }
    rows_.push_back(&row);
    requests_.push_back(std::move(request));
    group_bytes_ += row.spec->bytes();
    return absl::OkStatus();
  }

  absl::Status Flush() {
    ABSL_ASSIGN_OR_RETURN(auto answers, client_.ReduceBatch(requests_, call_));
    for (size_t i = 0; i < rows_.size(); ++i) {
      ABSL_RETURN_IF_ERROR(Fill(*rows_[i], std::move(answers[i])));
    }
    rows_.clear();
    requests_.clear();
    done_bytes_ += std::exchange(group_bytes_, 0);
    streamed_bytes_ = 0;
    Show();
    return absl::OkStatus();
  }

 private:
  void Show() { bar_.Update("reducing", done_bytes_ + streamed_bytes_, total_bytes_); }

  const Client& client_;
  CallOptions call_;
  ProgressBar bar_;
  std::vector<StatsRow*> rows_;
  std::vector<Request> requests_;
  int64_t total_bytes_;
  int64_t done_bytes_ = 0;
  int64_t group_bytes_ = 0;
  int64_t streamed_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<StatsRow>> GatherStats(const Client& client, const Input& input,
                                                  const Options& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<FileEntry> entries, input.List(client));
  std::vector<StatsRow> rows;
  int64_t total_bytes = 0;
  for (const FileEntry& entry : entries) {
    const StatsRow& row = rows.emplace_back(StartRow(entry, options.input.selection));
    if (row.skipped.empty()) total_bytes += row.spec->bytes();
  }
  Survey survey(client, options, total_bytes);
  for (size_t i = 0; i < rows.size(); ++i) {
    StatsRow& row = rows[i];
    if (!row.skipped.empty() || row.spec->elements() == 0) continue;
    // The results are scalars, so no order needs restoring.
    absl::StatusOr<PreparedRequest> prepared =
        input.Prepare(row.name, *entries[i].spec, StatsReduction(entries[i], options.reduction));
    ABSL_RETURN_IF_ERROR(prepared.ok() ? survey.Add(row, std::move(prepared->request))
                                       : Skip(row, prepared.status()));
  }
  ABSL_RETURN_IF_ERROR(survey.Flush());
  for (size_t i = 0; i < rows.size(); ++i) {
    ABSL_RETURN_IF_ERROR(TellNansFromMissing(client, input, entries[i], options, rows[i]));
  }
  return rows;
}

}  // namespace sumac::cli
