// One pass over each tensor gives its figures. What depends on those, such as a histogram between
// its extremes, is asked in further rounds, and only of the tensors that need it.

#include "client/cli/stats.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/flag_values.h"
#include "client/cli/pairing.h"
#include "client/cli/survey.h"
#include "client/cpp/view.h"
#include "core/ops/descriptor.h"
#include "core/tensor/number.h"

namespace sumac::cli {
namespace {

constexpr int kHistogramBins = 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Results = std::span<const Tensor>;

// A row that is being filled.
struct Subject {
  TensorPair pair;
  StatsRow row;
  // Its values are complex, and so have few ops.
  bool complex = false;
  // For --histogram.
  double min = kNan;
  double max = kNan;
  // For --against.
  double l2 = 0;
};

bool IsDecoded(const std::optional<FileEntry>& entry) {
  return entry && entry->description != nullptr && entry->description->decoding;
}

int64_t CountOf(const Tensor& scalar) {
  return std::get<int64_t>(LoadNumber(DType::kInt64, scalar.data.data()));
}

bool IsFinite(const Tensor& scalar) {
  const DType part = PartDType(scalar.spec.dtype);
  for (int64_t offset = 0; offset < scalar.data.size(); offset += SizeOf(part)) {
    if (!std::isfinite(std::get<double>(LoadNumber(part, scalar.data.data() + offset))))
      return false;
  }
  return true;
}

absl::StatusOr<Tensor> ScalarOf(DType dtype, std::span<const std::byte> elements, int64_t index) {
  Tensor scalar;
  scalar.spec.dtype = dtype;
  ABSL_ASSIGN_OR_RETURN(scalar.data,
                        Buffer::CopyOf(elements.subspan(index * SizeOf(dtype), SizeOf(dtype))));
  return scalar;
}

// A comparison's first column is its change.
absl::Status SetChange(double change, StatsRow& row) {
  ABSL_ASSIGN_OR_RETURN(row.figures.front(),
                        ScalarOf(DType::kFloat64, std::as_bytes(std::span(&change, 1)), 0));
  return absl::OkStatus();
}

// Says in `row` why the two cannot be compared, if that is so.
void CheckPair(const TensorPair& pair, const Options& options, StatsRow& row) {
  const std::string& against = options.stats.against.file;
  if (!pair.own || !pair.other) {
    row.mismatch = pair.own ? Mismatch::kAdded : Mismatch::kRemoved;
    row.skipped = absl::StrCat(pair.own ? "not in " : "only in ", against);
  } else if (!pair.own->spec.ok()) {
    return;
  } else if (!pair.other->spec.ok()) {
    row.skipped = pair.other->spec.status().message();
  } else if (pair.own->spec->shape != pair.other->spec->shape) {
    row.mismatch = Mismatch::kReshaped;
    row.skipped =
        absl::StrCat("has the shape ", ShapeText(pair.other->spec->shape), " in ", against);
  }
}

StatsRow StartRow(const TensorPair& pair, const Options& options, size_t columns) {
  const FileEntry& entry = pair.either();
  StatsRow row{.name = entry.name};
  row.figures.resize(columns);
  if (!entry.spec.ok()) {
    row.skipped = entry.spec.status().message();
  } else if (const auto part = options.input.selection.Apply(*entry.spec); part.ok()) {
    row.spec = *part;
    if (row.spec->elements() == 0) row.count_nonfinite = 0;
  } else {
    row.spec = *entry.spec;
    row.skipped = part.status().message();
  }
  if (options.stats.against.given()) CheckPair(pair, options, row);
  return row;
}

class Audit {
 public:
  // `other` may be null. All must outlive this.
  Audit(const Client& client, const Options& options, const Input& input, const Input* other,
        std::span<const StatsColumn> columns)
      : client_(client), options_(options), input_(input), other_(other), columns_(columns) {}

  absl::Status Fill(std::span<Subject> subjects) {
    ABSL_RETURN_IF_ERROR(Round("reducing", subjects, {&Audit::AskFigures}));
    ABSL_RETURN_IF_ERROR(
        Round("measuring", subjects, {&Audit::AskMissing, &Audit::AskRange, &Audit::AskChange}));
    return Round("counting", subjects, {&Audit::AskHistogram});
  }

 private:
  using Take = std::function<absl::Status(Results)>;

  absl::Status Round(std::string_view verb, std::span<Subject> subjects,
                     std::initializer_list<void (Audit::*)(Subject&)> steps) {
    questions_.clear();
    for (Subject& subject : subjects) {
      if (!subject.row.skipped.empty() || subject.row.spec->elements() == 0) continue;
      for (const auto step : steps) (this->*step)(subject);
    }
    return Survey(client_, options_.call, verb, questions_);
  }

  // Only a fault of this one tensor lets the others go on.
  void Add(StatsRow& row, int64_t bytes, decltype(Question::prepare) prepare, Take take) {
    const auto take_or_skip = [&row, take](const absl::StatusOr<std::vector<Tensor>>& results) {
      if (results.ok()) return take(*results);
      const absl::Status& cause = results.status();
      if (!absl::IsInvalidArgument(cause) && !absl::IsOutOfRange(cause)) return cause;
      row.skipped = cause.message();
      return absl::OkStatus();
    };
    questions_.push_back({bytes, std::move(prepare), take_or_skip});
  }

  // Asks of the tensor's values, or of their differences from the other's. Each request's reduction
  // is made when its turn comes, since there may be very many.
  void Ask(Subject& subject, std::function<Reduction()> make, Take take) {
    const auto prepare = [this, &subject, make]() -> absl::StatusOr<PreparedRequest> {
      Reduction reduction = make();
      reduction.absolute = options_.reduction.absolute;
      if (other_ == nullptr) return input_.Prepare(subject.row.name, reduction);
      ABSL_ASSIGN_OR_RETURN(Request request, input_.PrepareInOrder(subject.row.name, reduction));
      ABSL_ASSIGN_OR_RETURN(request.minus, other_->AsOperand(subject.pair.other->name));
      return PreparedRequest{std::move(request)};
    };
    Add(subject.row, subject.row.spec->bytes() * (other_ == nullptr ? 1 : 2), prepare,
        std::move(take));
  }

  Reduction FiguresReduction(const Subject& subject) const {
    const Reduction& asked = options_.reduction;
    Reduction reduction;
    const auto add = [&reduction](Op op) {
      if (std::ranges::count(reduction.ops, op) == 0) reduction.ops.push_back(op);
    };
    for (const StatsColumn& column : columns_) {
      const Op op = column.op.value_or(Op::kL2);
      if (!subject.complex || Describe(op).gives == Gives::kTotal) add(op);
    }
    // No op counts a complex tensor's NaNs, so they are left to show in its mean.
    add(subject.complex ? Op::kMean : Op::kCountNonfinite);
    if (subject.complex) return reduction;
    if (IsDecoded(subject.pair.own) || IsDecoded(subject.pair.other)) add(Op::kCount);
    if (options_.stats.histogram) {
      add(Op::kMin);
      add(Op::kMax);
    }
    reduction.skip_nan = asked.skip_nan;
    reduction.ddof = asked.ddof;
    reduction.q = asked.q;
    reduction.method = asked.method;
    reduction.relative_error = asked.relative_error;
    return reduction;
  }

  absl::Status TakeFigures(Results results, Subject& subject) const {
    const std::vector<Op> ops = FiguresReduction(subject).ops;
    const auto result = [&](Op op) -> const Tensor& {
      return results[std::ranges::find(ops, op) - ops.begin()];
    };
    StatsRow& row = subject.row;
    for (size_t i = 0; i < columns_.size(); ++i) {
      const auto& [name, op, element] = columns_[i];
      if (!op || std::ranges::count(ops, *op) == 0) continue;
      const Tensor& all = result(*op);
      ABSL_ASSIGN_OR_RETURN(row.figures[i], ScalarOf(all.spec.dtype, all.data.span(), element));
    }
    if (subject.complex) {
      row.nonfinite = !IsFinite(result(Op::kMean));
      if (!row.nonfinite) row.count_nonfinite = 0;
      return absl::OkStatus();
    }
    row.count_nonfinite = CountOf(result(Op::kCountNonfinite));
    row.nonfinite = *row.count_nonfinite > 0;
    if (IsDecoded(subject.pair.own) || IsDecoded(subject.pair.other)) {
      row.count_missing = row.spec->elements() - CountOf(result(Op::kCount));
    }
    if (options_.stats.histogram) {
      subject.min = ValueOf(result(Op::kMin));
      subject.max = ValueOf(result(Op::kMax));
    }
    if (other_ == nullptr) return absl::OkStatus();
    // 0, NaN and infinity are their own change, and AskChange divides the others.
    subject.l2 = ValueOf(result(Op::kL2));
    return SetChange(subject.l2, row);
  }

  void AskFigures(Subject& subject) {
    subject.complex = IsComplex(subject.row.spec->dtype) && !options_.reduction.absolute;
    Ask(
        subject, [this, &subject] { return FiguresReduction(subject); },
        [this, &subject](Results results) { return TakeFigures(results, subject); });
  }

  // The count leaves NaNs out as well as what is missing. The sum of the weights keeps them.
  void AskMissing(Subject& subject) {
    StatsRow& row = subject.row;
    if (!row.nonfinite || !row.count_missing) return;
    const auto take = [&row](Results kept) {
      row.count_missing = row.spec->elements() - static_cast<int64_t>(ValueOf(kept[0]));
      return absl::OkStatus();
    };
    Ask(subject, [] { return Reduction{.ops = {Op::kSumWeights}}; }, take);
  }

  // A NaN has hidden the extremes of the other values.
  void AskRange(Subject& subject) {
    if (!options_.stats.histogram || subject.complex || options_.reduction.skip_nan) return;
    if (!subject.row.nonfinite || !std::isnan(subject.min)) return;
    const auto take = [&subject](Results extremes) {
      subject.min = ValueOf(extremes[0]);
      subject.max = ValueOf(extremes[1]);
      return absl::OkStatus();
    };
    Ask(subject, [] { return Reduction{.ops = {Op::kMin, Op::kMax}, .skip_nan = true}; }, take);
  }

  void AskChange(Subject& subject) {
    if (subject.l2 == 0 || !std::isfinite(subject.l2)) return;
    const auto prepare = [this, &subject] {
      return other_->Prepare(subject.pair.other->name, {.ops = {Op::kL2},
                                                        .skip_nan = options_.reduction.skip_nan,
                                                        .result_dtype = DType::kFloat64});
    };
    Add(subject.row, subject.row.spec->bytes(), prepare, [&subject](Results results) {
      const double norm = ValueOf(results[0]);
      return SetChange(std::isfinite(norm) ? subject.l2 / norm : kNan, subject.row);
    });
  }

  // The bins are those of numpy.histogram.
  void AskHistogram(Subject& subject) {
    if (!std::isfinite(subject.min) || !std::isfinite(subject.max)) return;
    // As of integers that are all missing.
    if (subject.min > subject.max) return;
    const auto edges = [&subject] {
      const double margin = subject.min == subject.max ? 0.5 : 0;
      return EvenEdges(subject.min - margin, subject.max + margin, kHistogramBins);
    };
    const auto make = [edges] {
      Reduction reduction = {.ops = {Op::kHistogram}, .bins = edges()};
      // The extremes may have been rounded inwards, as those of a quantized tensor are.
      reduction.bins.front() = -kInfinity;
      reduction.bins.back() = kInfinity;
      return reduction;
    };
    Ask(subject, make, [&subject, edges](Results results) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const auto counts, ElementsOf<int64_t>(results[0]));
      subject.row.histogram = Histogram{edges(), {counts.begin(), counts.end()}};
      return absl::OkStatus();
    });
  }

  const Client& client_;
  const Options& options_;
  const Input& input_;
  const Input* other_;
  std::span<const StatsColumn> columns_;
  // Of the round that is being asked.
  std::vector<Question> questions_;
};

// The other side is read as `options` say that their input is.
absl::StatusOr<Input> OpenOther(Options options) {
  const InputOptions own = std::move(options.input);
  InputOptions& other = options.input = options.stats.against.Beside(own);
  if (other.name.empty() && !other.stored) other.name = own.name;
  other.join.raw = own.join.raw;
  other.quantization = own.quantization;
  other.selection = own.selection;
  return Input::Open(std::move(options));
}

}  // namespace

absl::StatusOr<StatsTable> GatherStats(const Client& client, const Options& options) {
  StatsTable table = {.compared = options.stats.against.given(),
                      .histograms = options.stats.histogram};
  ABSL_ASSIGN_OR_RETURN(table.columns, ColumnsOf(options));
  // No figure depends on whether an index drops its dimension.
  Options sliced = options;
  sliced.input.selection = Selection::Of(options.input.selection.Slices());
  ABSL_ASSIGN_OR_RETURN(const Input input, Input::Open(sliced));
  std::optional<Input> against;
  if (table.compared) {
    ABSL_ASSIGN_OR_RETURN(against, OpenOther(sliced), _.SetPrepend() << "--against: ");
  }
  const Input* const other = against ? &*against : nullptr;

  ABSL_ASSIGN_OR_RETURN(std::vector<TensorPair> pairs, PairTensors(client, input, other, options));
  std::vector<Subject> subjects;
  subjects.reserve(pairs.size());
  for (TensorPair& pair : std::exchange(pairs, {})) {
    StatsRow row = StartRow(pair, options, table.columns.size());
    subjects.push_back({std::move(pair), std::move(row)});
  }
  ABSL_RETURN_IF_ERROR(Audit(client, options, input, other, table.columns).Fill(subjects));
  table.rows.reserve(subjects.size());
  for (Subject& subject : subjects) table.rows.push_back(std::move(subject.row));
  SortRows(options.stats, table);
  return table;
}

}  // namespace sumac::cli
