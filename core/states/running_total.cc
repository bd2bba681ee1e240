#include "core/states/running_total.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/cpu/kernels/kernels.h"
#include "core/states/state_checks.h"
#include "core/states/weighted_sums.h"
#include "core/sweep/finisher.h"
#include "core/tensor/box.h"

namespace sumac {
namespace {

constexpr int64_t kStepBytes = 512 << 10;
constexpr int64_t kSumBytes = sizeof(double);

template <class... Parts>
absl::Status TotalFault(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Where the states of one output of a section begin.
int64_t PlaceOf(const StateFormat& format, size_t section, int64_t output) {
  return format.sections()[section].start + output * format.plan().sweep->tallies[section].bytes();
}

// Windows need a whole shape, and that of one contribution says nothing along the reduced axes.
std::string Difference(StateQuery added, const StateQuery& kept) {
  if (added.place && kept.place && added.plan.sweep->axes.size() == kept.plan.sweep->axes.size()) {
    for (size_t axis = 0; axis < kept.plan.sweep->axes.size(); ++axis) {
      if (kept.plan.sweep->axes[axis].window == 0)
        added.place->whole_shape[axis] = kept.place->whole_shape[axis];
    }
  }
  return added.DifferenceFrom(kept);
}

}  // namespace

absl::StatusOr<Addend> Addend::OfState(Buffer state) {
  if (state.size() < kStatePrefixBytes) return TotalFault("is cut short");
  ABSL_ASSIGN_OR_RETURN(const int64_t head_bytes,
                        StateHeadBytes(state.span().first(kStatePrefixBytes)));
  if (state.size() < head_bytes) return TotalFault("is cut short");
  ABSL_ASSIGN_OR_RETURN(const StateHead head, ReadStateHead(state.span().first(head_bytes)));
  ABSL_ASSIGN_OR_RETURN(StateQuery query, StateQuery::FromJson(head.json));
  auto format = std::make_shared<const StateFormat>(std::move(query));
  if (format->plan().sweep == nullptr || format->size() != state.size() ||
      format->sections().front().start != head_bytes || head.reduced > kMostReducedInState) {
    return TotalFault("is no state of an accumulator");
  }
  return Addend{
      {{DType::kUint8, {state.size()}}, std::move(state)}, std::move(format), head.reduced};
}

bool RunningTotal::TakesElements(const TensorSpec& spec, const Reduction& reduction) {
  const auto is_sum = [](Op op) {
    return op == Op::kSum || op == Op::kMean || op == Op::kSumWeights;
  };
  Reduction options = reduction;
  options.ops.clear();
  if (!IsFloat(spec.dtype) || SizeOf(spec.dtype) > 4 || !reduction.axes.empty() ||
      !reduction.noop_with_empty_axes || !std::ranges::all_of(reduction.ops, is_sum) ||
      NeedsSweep(options) || reduction.skip_nan || reduction.decoding) {
    return false;
  }
  const absl::StatusOr<Plan> plan = MakeSweepPlan(spec, reduction, {});
  return plan.ok() && std::ranges::all_of(plan->results, [](const ResultPlan& result) {
           return result.spec.dtype ==
                  (result.op == Op::kSumWeights ? DType::kFloat64 : DType::kFloat32);
         });
}

int64_t RunningTotal::BytesForElements(const TensorSpec& spec) {
  return std::min(spec.elements(), INT64_MAX / kSumBytes) * kSumBytes;
}

int64_t RunningTotal::BytesFor(const Addend& first) {
  return first.format == nullptr ? BytesForElements(first.tensor.spec) : first.format->size();
}

absl::StatusOr<RunningTotal> RunningTotal::Plain(const TensorSpec& spec,
                                                 const Reduction& reduction) {
  RunningTotal total;
  total.spec_ = spec;
  ABSL_ASSIGN_OR_RETURN(total.plan_, MakeSweepPlan(spec, reduction, {}));
  total.outputs_in_step_ = kStepBytes / kSumBytes;
  return total;
}

RunningTotal RunningTotal::OfFormat(std::shared_ptr<const StateFormat> format) {
  RunningTotal total;
  total.plan_ = format->plan();
  total.format_ = std::move(format);
  int64_t bytes = 0;
  for (const Tally& tally : total.plan_.sweep->tallies) bytes += tally.bytes();
  total.outputs_in_step_ = DivideUp(kStepBytes, bytes);
  return total;
}

absl::StatusOr<RunningTotal> RunningTotal::For(const Addend& first, const Reduction& reduction) {
  ABSL_ASSIGN_OR_RETURN(RunningTotal total, first.format == nullptr
                                                ? Plain(first.tensor.spec, reduction)
                                                : OfFormat(first.format));
  ABSL_ASSIGN_OR_RETURN(total.bytes_, Buffer::Allocate(BytesFor(first)));
  return total;
}

absl::StatusOr<RunningTotal> RunningTotal::OfSavedSums(const TensorSpec& spec,
                                                       const Reduction& reduction, Buffer saved) {
  if (!TakesElements(spec, reduction) || saved.size() != BytesForElements(spec)) {
    return TotalFault("has sums that do not suit its query");
  }
  ABSL_ASSIGN_OR_RETURN(RunningTotal total, Plain(spec, reduction));
  total.bytes_ = std::move(saved);
  total.addends_ = 1;
  return total;
}

absl::StatusOr<RunningTotal> RunningTotal::OfSavedState(Buffer saved) {
  ABSL_ASSIGN_OR_RETURN(Addend state, Addend::OfState(std::move(saved)));
  RunningTotal total = OfFormat(state.format);
  total.bytes_ = std::move(state.tensor.data);
  total.BeginAdding(state);
  for (const StateFormat::Section& section : state.format->sections()) {
    const auto states =
        total.bytes_.span().subspan(section.start, section.count * section.state_size);
    if (!AdmitStates(*state.format, section, state.reduced, states)) {
      return TotalFault("holds a value that no elements could have given");
    }
  }
  return total;
}

int64_t RunningTotal::steps() const { return DivideUp(plan_.outputs, outputs_in_step_); }

RunningTotal::Outputs RunningTotal::OutputsOf(int64_t step) const {
  const int64_t first = step * outputs_in_step_;
  return {first, std::min(outputs_in_step_, plan_.outputs - first)};
}

absl::Status RunningTotal::CheckFits(const Addend& addend) const {
  if ((format_ == nullptr) != (addend.format == nullptr)) {
    return TotalFault("differs from the first contribution's in its dtype, or in being decoded");
  }
  if (format_ == nullptr) {
    const TensorSpec& given = addend.tensor.spec;
    if (given == spec_) return absl::OkStatus();
    return TotalFault("is ", DTypeName(given.dtype), ShapeText(given.shape),
                      ", where the first contribution had ", DTypeName(spec_.dtype),
                      ShapeText(spec_.shape));
  }
  if (addend.format->json() != format_->json()) {
    const std::string difference = Difference(addend.format->query(), format_->query());
    if (!difference.empty())
      return TotalFault("has ", difference, " as the first contribution had");
  }
  if (addend.reduced <= kMostReducedInState - reduced_) return absl::OkStatus();
  return TotalFault("makes more than ", kMostReducedInState, " elements for one result");
}

void RunningTotal::BeginAdding(const Addend& addend) {
  reduced_ += addend.reduced;
  ++addends_;
}

void RunningTotal::Add(const Addend& addend, double weight, int64_t step) {
  const auto [first, count] = OutputsOf(step);
  const std::byte* const added = addend.tensor.data.data();
  if (format_ == nullptr) {
    const std::span sums(reinterpret_cast<double*>(bytes_.data()) + first, count);
    if (addends_ == 1) std::ranges::fill(sums, 0);
    return AddWeighted(spec_.dtype, added + first * SizeOf(spec_.dtype), weight, sums);
  }
  for (size_t i = 0; const Tally& tally : plan_.sweep->tallies) {
    const std::byte* const from = added + PlaceOf(*addend.format, i, first);
    std::byte* const to = bytes_.data() + PlaceOf(*format_, i++, first);
    if (addends_ == 1) {
      std::copy_n(from, count * tally.bytes(), to);
    } else {
      cpu::FindStateKernel(tally.kind, tally.dtype).merge(from, count * tally.width, to);
    }
  }
}

absl::Status RunningTotal::Finish(double total_weight, int64_t step, std::span<Tensor> results) {
  const auto [first, count] = OutputsOf(step);
  if (format_ != nullptr) {
    sweep::Tallies tallies;
    while (tallies.size() < plan_.sweep->tallies.size())
      tallies.push_back(bytes_.data() + PlaceOf(*format_, tallies.size(), first));
    return sweep::Finish(plan_, tallies, first, count, results);
  }
  const std::span sums(reinterpret_cast<const double*>(bytes_.data()) + first, count);
  for (size_t i = 0; i < results.size(); ++i) {
    const Op op = plan_.results[i].op;
    std::byte* const out = results[i].data.data();
    if (op == Op::kSumWeights) {
      std::fill_n(reinterpret_cast<double*>(out) + first, count, total_weight);
    } else {
      Divide(sums, op == Op::kMean ? total_weight : 1, reinterpret_cast<float*>(out) + first);
    }
  }
  return absl::OkStatus();
}

void RunningTotal::Save(std::byte* out) const {
  if (format_ == nullptr) {
    std::ranges::copy(bytes_.span(), out);
    return;
  }
  format_->WriteHead(reduced_, out);
  for (const StateFormat::Section& section : format_->sections()) {
    std::byte* const end = std::copy_n(bytes_.data() + section.start,
                                       section.count * section.state_size, out + section.start);
    std::fill(end, out + section.end, std::byte{0});
  }
  const int64_t checked = size() - kStateChecksumBytes;
  const uint32_t checksum = ExtendChecksum(0, {out, out + checked});
  std::memcpy(out + checked, &checksum, sizeof checksum);
}

}  // namespace sumac
