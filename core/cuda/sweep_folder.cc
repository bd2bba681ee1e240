#include "core/cuda/sweep_folder.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/cuda/sweep_format.h"

namespace sumac::cuda {
namespace {

constexpr int64_t kWarp = 32;
// The elements that a lane folds. A longer run would cost a variance digits.
constexpr int64_t kShortestRun = 16;
constexpr int64_t kLongestRun = 1 << 10;
// The tables that one thread merges.
constexpr int64_t kFanIn = 16;
// That of a weighted sum. Boxes are cut for it, so that they do not depend on the ops.
constexpr int64_t kUsualStateBytes = 32;

Grid GridOf(int64_t threads) {
  const int64_t in_block = std::min<int64_t>(threads, kSweepThreads);
  return {static_cast<uint32_t>(DivideUp(threads, in_block)), static_cast<uint32_t>(in_block)};
}

// Adds a dimension outside those from `first` on, or lengthens the last of them.
void AddStep(Walk& walk, uint32_t first, int64_t size, Walk::Step step) {
  if (size == 1) return;
  if (walk.rank > first) {
    Walk::Step& inner = walk.steps[walk.rank - 1];
    const auto follows = [&](int64_t outer, int64_t stride) {
      return outer == stride * inner.size.value;
    };
    if (std::ranges::equal(step.strides, inner.strides, follows)) {
      inner.size = Divisor::Of(inner.size.value * size);
      return;
    }
  }
  step.size = Divisor::Of(size);
  walk.steps[walk.rank++] = step;
}

// The indices of a part's axis that lie behind one output.
int64_t RunOf(const SweepAxis& axis, int64_t size) {
  return axis.window == 0 ? size : std::min(axis.window, size);
}

// A window is a split axis: the outputs, and the run behind each.
Walk PlanWalk(const SweepPlan& plan, const SweepBox& box, const Shape& shape) {
  Walk walk;
  for (const bool reduced : {false, true}) {
    walk.kept = walk.rank;
    int64_t place_stride = 1;
    for (size_t i = shape.size(); i-- > 0; place_stride *= plan.axes[i].outputs) {
      const int64_t run = RunOf(plan.axes[i], shape[i]);
      Walk::Step step;
      for (size_t layer = 0; layer < box.layers.size(); ++layer) {
        if (box.layers[layer].data == nullptr) continue;
        step.strides[layer] = box.strides[layer][i] * (reduced ? 1 : run);
      }
      step.strides[Track::kPlace] = reduced ? 0 : place_stride;
      step.strides[Track::kIndex] = reduced ? plan.axes[i].index_stride : 0;
      AddStep(walk, walk.kept, reduced ? run : shape[i] / run, step);
    }
  }
  return walk;
}

// Sets how the launch's threads share its outputs, and its tables. `inner_run` elements of one
// output lie side by side.
void PlanLanes(int64_t inner_run, const Tuning& tuning, SweepLaunch& launch) {
  const int64_t outputs = launch.outputs.value;
  const int64_t behind = launch.behind;
  const int64_t own_slots = int64_t{launch.groups} * launch.tally.width;
  int64_t most = behind / kShortestRun;
  if (!launch.tally.counts) {
    // Each lane has a table, and starting and merging it must not cost far more than the fold.
    most = std::min({most, kFanIn * behind / own_slots,
                     tuning.table_bytes / launch.tally.type.bytes / own_slots / outputs});
  }
  // A warp reads neighbours, of one output or of several.
  const int64_t side_by_side = outputs < kWarp ? kWarp : inner_run / kShortestRun;
  const int64_t near = std::clamp<int64_t>(std::min(side_by_side, most), 1, kWarp);
  const int64_t far = std::max<int64_t>(std::min(tuning.sweep_threads / outputs, most) / near, 1);
  launch.near_lanes = Divisor::Of(near);
  launch.share = DivideUp(behind, far * near) * near;
  const int64_t lanes = DivideUp(behind, launch.share) * near;
  launch.threads = lanes * outputs;
  launch.grid = GridOf(launch.threads);
  // Several tables of counts only spare the lanes from waiting for each other.
  const int64_t for_counts = tuning.sweep_threads / kWarp / own_slots / outputs;
  launch.tables =
      Divisor::Of(launch.tally.counts ? std::clamp<int64_t>(for_counts, 1, lanes) : lanes);
}

}  // namespace

absl::Status SweepFolder::Start(const double* edges) {
  for (const Tally& tally : plan_.tallies) {
    const TallyFormat& format = formats_.emplace_back(MakeTallyFormat(plan_, tally, edges));
    const int64_t states = plan_.groups * plan_.outputs * tally.width;
    ABSL_RETURN_IF_ERROR(totals_.emplace_back().Grow(runtime_, states * format.type.bytes, queue_));
    ABSL_RETURN_IF_ERROR(StartStates(format.type, totals_.back().data(), states));
  }
  ABSL_RETURN_IF_ERROR(refusals_.Grow(runtime_, sizeof(Refusals), queue_));
  return runtime_.Clear(refusals_.data(), sizeof(Refusals), queue_);
}

absl::Status SweepFolder::StartStates(const StateType& type, std::byte* states, int64_t count) {
  const StartLaunch launch = {GridOf(std::min(count, tuning_.sweep_threads)), type, StartOf(type),
                              states, static_cast<uint64_t>(count)};
  return runtime_.Launch(kernels_.start, launch.grid, &launch, queue_);
}

int64_t SweepFolder::box_elements() const {
  const int64_t tables = tuning_.table_bytes / kUsualStateBytes / plan_.groups;
  return kLongestRun * std::clamp<int64_t>(tables, 1, tuning_.sweep_threads);
}

absl::Status SweepFolder::Fold(const SweepBox& box) { return FoldWindows(box, box.box, 0); }

absl::Status SweepFolder::FoldWindows(const SweepBox& box, sumac::Box part, size_t axis) {
  while (axis < plan_.axes.size() && plan_.axes[axis].window <= 1) ++axis;
  if (axis == plan_.axes.size()) return FoldPart(box, part);
  const int64_t window = plan_.axes[axis].window;
  int64_t& size = part.shape[axis];
  for (int64_t left = size; left > 0; left -= size) {
    const int64_t begun = (plan_.axes[axis].origin + part.origin[axis]) % window;
    size = begun == 0 && left >= window ? left / window * window : std::min(left, window - begun);
    ABSL_RETURN_IF_ERROR(FoldWindows(box, part, axis + 1));
    part.origin[axis] += size;
  }
  return absl::OkStatus();
}

absl::Status SweepFolder::FoldPart(const SweepBox& box, const sumac::Box& part) {
  SweepLaunch launch = {.narrow = plan_.dtype == DType::kFloat32,
                        .absolute = plan_.reduction.absolute,
                        .skip_nan = plan_.reduction.skip_nan,
                        .negative_weights = plan_.negative_weights,
                        .groups = static_cast<uint32_t>(plan_.groups),
                        .refusals = reinterpret_cast<Refusals*>(refusals_.data()),
                        .walk = PlanWalk(plan_, box, part.shape),
                        .first_index = plan_.first_index};
  std::ranges::copy(box.layers, launch.layers);
  int64_t first_place = 0;
  int64_t inner_run = 1;
  for (size_t i = 0; i < plan_.axes.size(); ++i) {
    const SweepAxis& axis = plan_.axes[i];
    const int64_t run = RunOf(axis, part.shape[i]);
    launch.behind *= run;
    inner_run = run == part.shape[i] ? inner_run * run : run;
    launch.first_index += part.origin[i] * axis.index_stride;
    first_place = first_place * axis.outputs + axis.OutputOf(part.origin[i]);
    for (size_t track = 0; track < box.layers.size(); ++track) {
      LayerFormat& layer = launch.layers[track];
      if (layer.data == nullptr) continue;
      layer.data += (part.origin[i] - box.box.origin[i]) * box.strides[track][i] * layer.size;
    }
  }
  launch.outputs = Divisor::Of(part.elements() / launch.behind);
  for (size_t tally = 0; tally < formats_.size(); ++tally) {
    ABSL_RETURN_IF_ERROR(FoldTally(tally, first_place, inner_run, launch));
  }
  return absl::OkStatus();
}

absl::Status SweepFolder::FoldTally(size_t tally, int64_t first_place, int64_t inner_run,
                                    SweepLaunch& launch) {
  const TallyFormat& format = launch.tally = formats_[tally];
  // Only a plan of states has integers with a quantization, which its finish applies.
  if (LayerFormat& input = launch.layers[Track::kInput];
      plan_.values.quantization && IsInteger(plan_.dtype)) {
    const QuantizedForm form = QuantizedFormOf(format.type.kind);
    input.scaled = form != QuantizedForm::kCode;
    input.scale = form == QuantizedForm::kReal ? plan_.values.quantization->scale : 1;
  }
  PlanLanes(inner_run, tuning_, launch);
  std::byte* const totals = totals_[tally].data() + first_place * format.width * format.type.bytes;
  if (launch.tables.value == 1) {
    launch.states = totals;
    launch.group_stride = plan_.outputs * format.width;
    return runtime_.Launch(kernels_.fold, launch.grid, &launch, queue_);
  }
  launch.group_stride = int64_t{launch.outputs.value} * format.width;
  launch.table_stride = launch.group_stride * plan_.groups;
  const int64_t states = launch.table_stride * launch.tables.value;
  ABSL_RETURN_IF_ERROR(tables_.Grow(runtime_, states * format.type.bytes, queue_));
  launch.states = tables_.data();
  ABSL_RETURN_IF_ERROR(StartStates(format.type, launch.states, states));
  ABSL_RETURN_IF_ERROR(runtime_.Launch(kernels_.fold, launch.grid, &launch, queue_));
  return MergeTables(launch, totals);
}

absl::Status SweepFolder::MergeTables(const SweepLaunch& fold, std::byte* totals) {
  TableMergeLaunch launch = {.type = fold.tally.type,
                             .states = fold.states,
                             .kept = fold.tables.value,
                             .slots = Divisor::Of(fold.table_stride),
                             .outputs = fold.outputs,
                             .width = Divisor::Of(fold.tally.width),
                             .walk = fold.walk,
                             .totals = totals,
                             .group_stride = plan_.outputs * fold.tally.width};
  while (launch.kept > 1) {
    launch.tables = launch.kept;
    launch.kept = DivideUp(launch.tables, kFanIn);
    launch.grid = GridOf(launch.kept * fold.table_stride);
    ABSL_RETURN_IF_ERROR(runtime_.Launch(kernels_.merge, launch.grid, &launch, queue_));
  }
  return absl::OkStatus();
}

}  // namespace sumac::cuda
