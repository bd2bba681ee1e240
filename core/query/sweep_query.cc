#include "core/query/sweep_query.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/query/select.h"

namespace sumac {
namespace {

// In a file only a whole run is read in place, since that is cut just as its copies would be.
void FindInPlace(const TensorView& view, bool in_memory, SweepSource& source) {
  const int64_t size = SizeOf(view.spec.dtype);
  const auto* const strided = dynamic_cast<const StridedSource*>(view.source.get());
  source.strides = RowMajorStrides(view.spec.shape);
  source.data = view.source->Peek(0, view.spec.bytes());
  if (source.data == nullptr && in_memory && strided != nullptr) {
    source.strides = strided->layout().strides;
    source.data = strided->base()->Peek(strided->layout().offset * size, size);
  }
  if (reinterpret_cast<uintptr_t>(source.data) % std::min<int64_t>(size, 8) != 0)
    source.data = nullptr;
}

// `decoding` becomes what is still to be applied.
absl::StatusOr<SweepSource> SourceOf(const Block& block, std::span<const Slice> slices,
                                     std::optional<Decoding>& decoding) {
  ABSL_ASSIGN_OR_RETURN(Selected selected, Select(block, slices, decoding, Decode::kLaterIfAlike));
  ABSL_RETURN_IF_ERROR(selected.CheckMarks());
  SweepSource source = {std::make_shared<ChunkSelection>(std::move(selected.selection))};
  decoding = std::move(selected.decoding);
  if (decoding) {
    ABSL_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Of(source.selection->spec, *decoding));
    source.decoder = std::make_shared<const Decoder>(std::move(decoder));
  }
  const std::vector<Part>& parts = source.selection->parts;
  if (std::ranges::any_of(parts,
                          [](const Part& part) { return part.array->layout().sequential; })) {
    source.kind = SweepSource::kSequential;
  }
  const Source* const bytes = block.source.get();
  if (block.sent) source.kind = SweepSource::kSent;
  if (!block.flat() || block.fortran_order || block.remote || bytes->sequential() || parts.empty())
    return source;
  const bool in_memory = dynamic_cast<const MemorySource*>(bytes) != nullptr;
  ABSL_ASSIGN_OR_RETURN(source.flat, ViewAsItLies(block, slices));
  FindInPlace(*source.flat, in_memory, source);
  if (in_memory && source.data != nullptr) source.kind = SweepSource::kInMemory;
  return source;
}

Shape WithoutOnes(Shape shape) {
  shape.erase(std::ranges::remove(shape, 1).begin(), shape.end());
  return shape;
}

// `counted` has the sweep's axis for each that the query counts.
absl::StatusOr<OperandSpec> ResolveOperand(const OperandQuery& operand, const Shape& counted,
                                           SweepSource& source) {
  std::optional<Decoding> decoding = operand.decoding;
  ABSL_ASSIGN_OR_RETURN(source, SourceOf(operand.block, operand.slices, decoding));
  const Shape& own = source.selection->spec.shape;
  OperandSpec spec = {source.selection->spec, source.decoder != nullptr};
  if (source.decoder != nullptr) spec.spec.dtype = source.decoder->dtype;
  Shape& shape = spec.spec.shape;
  if (!operand.shape.empty()) shape = operand.shape;
  if (WithoutOnes(shape) != WithoutOnes(own)) {
    return absl::InvalidArgumentError(absl::StrCat("shape is ", ShapeText(shape),
                                                   ", and the elements have ", ShapeText(own),
                                                   "; only axes of size 1 may differ"));
  }
  // A message has no way to give it the shape of a scalar.
  if (counted.empty() && WithoutOnes(shape).empty()) shape.clear();
  // The plan refuses more axes than the input has.
  if (shape.size() > counted.size()) return spec;
  size_t next = 0;
  for (const int64_t size : own) {
    while (size != 1 && shape[next] == 1) ++next;
    source.axes.push_back(size == 1 ? -1 : counted[counted.size() - shape.size() + next++]);
  }
  return spec;
}

void AddVerify(std::function<absl::Status()> more, Completion& completion) {
  if (more == nullptr) return;
  completion.verify = [before = std::move(completion.verify), more = std::move(more)] {
    const absl::Status status = before == nullptr ? absl::OkStatus() : before();
    return status.ok() ? more() : status;
  };
}

}  // namespace

absl::Status ResolveSweep(const Block& block, const Query& query, ResolvedQuery& resolved) {
  const auto sweep = std::make_shared<SweepQuery>();
  Block piped;
  if (block.flat() && block.source == nullptr) {
    piped = block;
    piped.sent = true;
    piped.source = sweep->pipe = std::make_shared<Pipe>();
  }
  ABSL_ASSIGN_OR_RETURN(sweep->sources.back(), SourceOf(sweep->pipe != nullptr ? piped : block,
                                                        query.slices, resolved.reduction.decoding));
  SweepSource& input = *sweep->sources.back();
  TensorSpec& asked = resolved.input.spec = input.selection->spec;
  ABSL_RETURN_IF_ERROR(DropAxes(query.dropped_axes, asked.shape));
  Shape counted;
  for (int64_t axis = 0; axis < std::ssize(input.selection->spec.shape); ++axis) {
    input.axes.push_back(axis);
    if (std::ranges::count(query.dropped_axes, axis) == 0) counted.push_back(axis);
  }

  Operands<OperandSpec> specs;
  for (const Role role : kRoles) {
    const std::optional<OperandQuery>& operand = query.operands[role];
    if (!operand) continue;
    ABSL_ASSIGN_OR_RETURN(specs[role],
                          ResolveOperand(*operand, counted, sweep->sources[role].emplace()),
                          _.SetPrepend() << kRoleNames[role] << ": ");
    resolved.memory_bytes += operand->block.reader_bytes;
    AddVerify(operand->block.verify, resolved.completion);
  }

  const std::optional<Place> place = query.partial ? query.partial->place : std::nullopt;
  if (query.partial) {
    ABSL_ASSIGN_OR_RETURN(StateQuery state,
                          StateQuery::Of(asked, resolved.reduction, place, specs));
    AskForState(std::move(state), asked.shape, *query.partial, false, resolved);
  }
  Plan& plan = resolved.plan;
  ABSL_ASSIGN_OR_RETURN(
      plan, MakeSweepPlan(asked, resolved.reduction, specs, query.partial.has_value(), place));
  if (query.partial) {
    GiveTallies(plan);
  } else {
    for (const ResultPlan& result : plan.results) resolved.results.push_back(result.spec);
  }
  if (!query.dropped_axes.empty()) {
    SweepPlan all = *plan.sweep;
    all.axes.assign(input.axes.size(), {});
    for (size_t i = 0; i < counted.size(); ++i) all.axes[counted[i]] = plan.sweep->axes[i];
    plan.sweep = std::make_shared<const SweepPlan>(std::move(all));
  }
  if (asked.elements() == 0) sweep->sources = {};
  resolved.sweep = sweep;
  return absl::OkStatus();
}

absl::StatusOr<ResolvedQuery> ResolveHighestLabel(const OperandQuery& groups) {
  return Resolve(groups.block, {groups.slices,
                                {.ops = {Op::kMax},
                                 .skip_nan = true,
                                 .result_dtype = DType::kFloat64,
                                 .decoding = groups.decoding}});
}

absl::StatusOr<int64_t> GroupCountOf(const Outcome& highest_label) {
  const Number label = LoadNumber(DType::kFloat64, highest_label.results.front().data.data());
  const double highest = std::get<double>(label);
  if (highest >= kMaxGroups) {
    return absl::InvalidArgumentError(absl::StrCat("groups has the label ", NumberText(label),
                                                   "; the most groups are ", kMaxGroups,
                                                   ", so number them from 0"));
  }
  return highest >= 0 ? static_cast<int64_t>(highest) + 1 : 0;
}

}  // namespace sumac
