#include "core/cuda/box_reducer.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/cuda/element_format.h"
#include "core/cuda/kernels/carriers.h"
#include "core/cuda/tiling.h"
#include "core/ops/descriptor.h"
#include "core/tensor/box.h"

namespace sumac::cuda {
namespace {

static_assert(kMaxTargets >= kMaxOps && kMaxTargets % kChunk == 0 && kMaxDims >= kMaxRank);

bool MayMisfit(const ResultPlan& result) {
  const Finishing& f = result.finishing;
  const Gives gives = Describe(result.op).gives;
  return IsExact(f) && (gives == Gives::kTotal || gives == Gives::kMean ||
                        (gives == Gives::kElement && f.dtype != f.input_dtype));
}

}  // namespace

BoxReducer::BoxReducer(Runtime& runtime, Queue queue, const Plan& plan, const Tuning& tuning,
                       int64_t box_bytes)
    : runtime_(runtime),
      queue_(queue),
      plan_(plan),
      tuning_(tuning),
      boxes_(plan, box_bytes, tuning.box_outputs) {
  for (const ResultPlan& result : plan.results) nan_count_ = std::max(nan_count_, result.nan_count);
  if (plan.gives_states || boxes_.count() == 0) return;
  const int64_t outputs = boxes_[0].outputs;
  for (size_t i = 0; i < plan.results.size(); ++i) {
    offsets_.push_back(offsets_.back() + DivideUp(outputs * output_bytes(i), kChunk) * kChunk);
  }
}

bool BoxReducer::may_misfit() const {
  return !plan_.gives_states && std::ranges::any_of(plan_.results, MayMisfit);
}

absl::Status BoxReducer::Start() {
  if (boxes_.count() == 0) return absl::OkStatus();
  for (const StateKind kind : plan_.states) {
    const bool keep =
        plan_.gives_states || boxes_.shared_outputs() || std::ssize(states_) == nan_count_;
    Folded& state = states_.emplace_back();
    state.kernels = runtime_.KernelsFor(kind, plan_.input.dtype);
    state.format = MakeElementFormat(kind, plan_);
    if (keep) {
      ABSL_RETURN_IF_ERROR(
          state.kept.Grow(runtime_, boxes_.open_outputs() * state.kernels.state_bytes, queue_));
    }
  }
  return absl::OkStatus();
}

absl::Status BoxReducer::Fold(const Box& box, const std::byte* input, std::byte* block) {
  // The others' finish needs this one.
  if (nan_count_ >= 0) {
    ABSL_RETURN_IF_ERROR(FoldState(nan_count_, box, input, block));
  }
  for (int state = 0; state < std::ssize(states_); ++state) {
    if (state != nan_count_) {
      ABSL_RETURN_IF_ERROR(FoldState(state, box, input, block));
    }
  }
  return absl::OkStatus();
}

int64_t BoxReducer::output_bytes(size_t i) const {
  if (!plan_.gives_states) return SizeOf(plan_.results[i].spec.dtype);
  return runtime_.KernelsFor(plan_.states[i], plan_.input.dtype).state_bytes;
}

const std::byte* BoxReducer::states(size_t i, const Box& box) const {
  return states_[i].kept.data() + box.first_open * output_bytes(i);
}

Target BoxReducer::TargetOf(size_t result, const Box& box, std::byte* block) const {
  const ResultPlan& plan = plan_.results[result];
  const DType dtype = plan.spec.dtype;
  Target target = {.finishing = plan.finishing, .size = SizeOf(dtype)};
  if (IsExact(plan.finishing)) {
    target.lowest = LowestOf(dtype);
    target.highest = HighestOf(dtype);
  }
  target.results = block + offset(result);
  target.misfit = reinterpret_cast<uint8_t*>(block) + result;
  if (plan.nan_count >= 0) {
    target.nans = states_[plan.nan_count].kept.data() + box.first_open * sizeof(NanCount);
  }
  return target;
}

absl::Status BoxReducer::FoldState(int state, const Box& box, const std::byte* input,
                                   std::byte* block) {
  const auto& [kernels, format, kept] = states_[state];
  absl::InlinedVector<Target, 4> targets;
  for (size_t i = 0; box.closes && !plan_.gives_states && i < plan_.results.size(); ++i) {
    if (plan_.results[i].state == state) targets.push_back(TargetOf(i, box, block));
  }

  int64_t splits = 0;
  if (kernels.fold != nullptr && box.bytes != 0) {
    const auto skew = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(input) % kChunk);
    const FoldTraits traits = {SizeOf(format.dtype), kernels.state_bytes, LongestRun(format.kind)};
    FoldLaunch fold = {PlanTiling(box.dims, skew, traits, tuning_), format, input - skew,
                       box.first_index};
    splits = fold.tiling.splits;
    if (splits == 1 && kept.data() == nullptr && targets.size() == 1 && IsPlain(targets[0])) {
      fold.target = targets[0];
      return runtime_.Launch(kernels.fold, fold.tiling.grid, &fold, queue_);
    }
    ABSL_RETURN_IF_ERROR(
        partials_.Grow(runtime_, splits * box.outputs * kernels.state_bytes, queue_));
    fold.partials = partials_.data();
    ABSL_RETURN_IF_ERROR(runtime_.Launch(kernels.fold, fold.tiling.grid, &fold, queue_));
  }

  MergeLaunch merge = PlanMerge(splits, box.outputs, kernels.state_bytes, tuning_);
  merge.format = format;
  merge.partials = partials_.data();
  if (kept.data() != nullptr) merge.later = kept.data() + box.first_open * kernels.state_bytes;
  if (!box.opens) merge.earlier = merge.later;
  merge.target_count = targets.size();
  std::ranges::copy(targets, merge.targets);
  return runtime_.Launch(kernels.merge, merge.grid, &merge, queue_);
}

}  // namespace sumac::cuda
