// A slab is folded one patch of outputs at a time, whose states stay in the core's cache. Those are
// merged into its pile's, so a slab's progress is the number of its outputs that have been merged.
// The last slab of a pile finishes them.

#include "core/engine/slab_fold.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/cpu/finish_states.h"
#include "core/cpu/tile_folder.h"
#include "core/engine/memory_budget.h"
#include "core/ops/extremes.h"
#include "core/ops/visit_state.h"
#include "core/tensor/box.h"

namespace sumac {
namespace {

// No patch of any tiling has more outputs than fit in this.
constexpr int64_t kMostSlabPatchBytes = 256 << 10;

// For each of a plan's states, where those of a run of outputs begin.
using States = absl::InlinedVector<std::byte*, 4>;

Shape AxesOf(const Shape& shape, std::bitset<kMaxRank> axes) {
  Shape some;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) some.push_back(shape[axis]);
  }
  return some;
}

Box AxesOf(const Box& box, std::bitset<kMaxRank> axes) {
  return {AxesOf(box.origin, axes), AxesOf(box.shape, axes)};
}

// Of all the states of `outputs`. Each kind begins on a cache line.
int64_t StateBytes(const Plan& plan, int64_t outputs) {
  int64_t bytes = 0;
  for (const StateKind kind : plan.states)
    bytes += (outputs * SizeOfState(kind, plan.dtype()) + 63) / 64 * 64;
  return bytes;
}

class FoldSink final : public SlabSink {
 public:
  explicit FoldSink(const ResolvedQuery& query)
      : grid_(query.slabs.grid),
        plan_(query.plan),
        reduction_(query.reduction),
        kept_shape_(AxesOf(grid_->selection().spec.shape, ~grid_->reduced())),
        reduced_shape_(AxesOf(grid_->selection().spec.shape, grid_->reduced())) {
    reduction_.noop_with_empty_axes = true;
    reduction_.axes.clear();
    for (int64_t axis = 0; axis < std::ssize(grid_->selection().spec.shape); ++axis) {
      if (grid_->reduced()[axis]) reduction_.axes.push_back(axis);
    }
    for (const StateKind kind : plan_.states)
      kernels_.push_back(cpu::FindStateKernel(kind, plan_.dtype()));
  }

  absl::Status Allocate() {
    ABSL_ASSIGN_OR_RETURN(results_, AllocateResults(plan_));
    if (grid_->series_share_outputs()) {
      ABSL_ASSIGN_OR_RETURN(totals_, Buffer::Allocate(StateBytes(plan_, plan_.outputs)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<SlabWork>> Begin(const Slab& slab,
                                                  std::span<const std::byte> values,
                                                  Buffer& pile) override;

  std::vector<Tensor> TakeResults() override { return std::move(results_); }

 private:
  class Work;

  // Those from `first` on, in a buffer of the states of `outputs`.
  States In(Buffer& buffer, int64_t outputs, int64_t first) const {
    States states;
    std::byte* section = buffer.data();
    for (const cpu::StateKernel& kernel : kernels_) {
      states.push_back(section + first * kernel.state_size);
      section += (outputs * kernel.state_size + 63) / 64 * 64;
    }
    return states;
  }

  States Advanced(States states, int64_t count) const {
    for (size_t i = 0; i < states.size(); ++i) states[i] += count * kernels_[i].state_size;
    return states;
  }

  void Add(const States& later, int64_t count, bool fresh, const States& states) const {
    for (size_t i = 0; i < states.size(); ++i) {
      if (fresh) {
        std::copy_n(later[i], count * kernels_[i].state_size, states[i]);
      } else {
        kernels_[i].merge(later[i], count, states[i]);
      }
    }
  }

  // Takes all that a series has for `count` outputs, from `first` on.
  absl::Status Deliver(int series, States states, int64_t first, int64_t count) {
    if (grid_->series_share_outputs()) {
      const States totals = In(totals_, plan_.outputs, first);
      Add(states, count, series == 0, totals);
      if (series + 1 < grid_->series()) return absl::OkStatus();
      states = totals;
    }
    return cpu::FinishStates(plan_, states, first, count, results_);
  }

  const std::shared_ptr<const SlabGrid> grid_;
  const Plan plan_;
  // For slabs.
  Reduction reduction_;
  const Shape kept_shape_;
  const Shape reduced_shape_;
  std::vector<cpu::StateKernel> kernels_;
  // The states of all outputs, if several series share them.
  Buffer totals_;
  std::vector<Tensor> results_;
};

class FoldSink::Work final : public SlabWork {
 public:
  Work(FoldSink& sink, const Slab& slab, Plan plan, std::span<const std::byte> values, Buffer& pile)
      : sink_(sink),
        slab_(slab),
        kept_(AxesOf(slab.box, ~sink.grid_->reduced())),
        reduced_(AxesOf(slab.box, sink.grid_->reduced())),
        folder_(std::move(plan)),
        values_(values),
        pile_(pile) {}

  absl::Status Advance(int64_t allowed) override {
    const cpu::Tiling& tiling = folder_.tiling();
    if (states_.size() == 0) {
      ABSL_ASSIGN_OR_RETURN(states_, Buffer::Allocate(2 * folder_.patch_state_bytes()));
    }
    for (int64_t bytes = 0; bytes < cpu::kTurnBytes && progress_ != kComplete;) {
      if (step_ < tiling.steps()) {
        tile_ = tiling.At(patch_, step_++);
        ABSL_RETURN_IF_ERROR(FoldTile());
        bytes += tile_.elements() * SizeOf(folder_.plan().dtype());
        if (step_ < tiling.steps()) continue;
      }
      needed_ = tile_.first_output + tile_.outputs;
      if (needed_ > allowed) break;
      ABSL_RETURN_IF_ERROR(MergePatch());
      progress_ = ++patch_ == tiling.patches() ? kComplete : needed_.load();
      needed_ = step_ = 0;
    }
    return absl::OkStatus();
  }

 private:
  // A patch's first part is folded right where the later ones are merged into it.
  absl::Status FoldTile() {
    const int64_t steps_per_part = folder_.tiling().steps_per_part();
    const bool first_part = tile_.step < steps_per_part;
    std::byte* const states = states_.data() + (first_part ? 0 : folder_.patch_state_bytes());
    ABSL_RETURN_IF_ERROR(folder_.Fold(values_, 0, tile_, states, {}));
    if (!first_part && (step_ == folder_.tiling().steps() || step_ % steps_per_part == 0)) {
      folder_.Merge(tile_, states, states_.data());
    }
    return absl::OkStatus();
  }

  // An arg counts within its slab at first. All args have their index in the same place.
  void CountInWhole(std::byte* states) const {
    if (reduced_.shape == sink_.reduced_shape_) return;
    for (auto& arg : std::span(reinterpret_cast<Arg<End::kMax, int64_t>*>(states), tile_.outputs)) {
      if (arg.index < 0) continue;
      ForEachRun(reduced_, sink_.reduced_shape_, arg.index, arg.index + 1,
                 [&arg](int64_t, int64_t in_whole, int64_t) { arg.index = in_whole; });
    }
  }

  absl::Status MergePatch() {
    const Plan& plan = folder_.plan();
    States states;
    for (const StateKind kind : plan.states) {
      states.push_back(states_.data() + folder_.states_offset(states.size()));
      if (kind == StateKind::kArgmin || kind == StateKind::kArgmax) CountInWhole(states.back());
    }
    const int64_t first = tile_.first_output;
    if (!slab_.first || !slab_.last) {
      if (slab_.first && patch_ == 0) {
        ABSL_ASSIGN_OR_RETURN(pile_, Buffer::Allocate(StateBytes(plan, plan.outputs)));
      }
      const States piled = sink_.In(pile_, plan.outputs, first);
      sink_.Add(states, tile_.outputs, slab_.first, piled);
      states = piled;
    }
    absl::Status status;
    if (!slab_.last) return status;
    ForEachRun(kept_, sink_.kept_shape_, first, first + tile_.outputs,
               [&](int64_t in_slab, int64_t in_whole, int64_t count) {
                 status.Update(sink_.Deliver(slab_.series, sink_.Advanced(states, in_slab - first),
                                             in_whole, count));
               });
    return status;
  }

  FoldSink& sink_;
  const Slab& slab_;
  const Box kept_;
  const Box reduced_;
  const cpu::TileFolder folder_;
  const MemorySource values_;
  Buffer& pile_;
  Buffer states_;
  // The next tile, and the last.
  int64_t patch_ = 0;
  int64_t step_ = 0;
  cpu::Tile tile_;
};

absl::StatusOr<std::unique_ptr<SlabWork>> FoldSink::Begin(const Slab& slab,
                                                          std::span<const std::byte> values,
                                                          Buffer& pile) {
  Reduction reduction = reduction_;
  if (const auto& decoder = grid_->FirstPartOf(slab.series).decoder)
    reduction.decoding = decoder->OfValues();
  TensorSpec spec = grid_->selection().spec;
  spec.shape = slab.box.shape;
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlanOfStates(spec, reduction));
  return std::make_unique<Work>(*this, slab, std::move(plan), values, pile);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SlabSink>> CreateSlabFold(const ResolvedQuery& query) {
  auto sink = std::make_unique<FoldSink>(query);
  ABSL_RETURN_IF_ERROR(sink->Allocate());
  return sink;
}

int64_t SlabFoldMemory(const ResolvedQuery& query, int64_t slabs) {
  const SlabGrid& grid = *query.slabs.grid;
  const Plan& plan = query.plan;
  int64_t outputs = 0;
  bool one_pile = grid.series() == 1 || grid.series_share_outputs();
  for (int series = 0; series < grid.series(); ++series) {
    const int64_t own = Box{.shape = AxesOf(grid.largest(series), ~grid.reduced())}.elements();
    outputs = std::max(outputs, own);
    one_pile &= own == plan.outputs;
  }
  // The last slabs along an axis are tiled in their own way, so this is a bound.
  const int64_t patch_outputs = std::min(outputs, kMostSlabPatchBytes / SizeOf(plan.dtype()));
  const int64_t piles = !grid.has_tall_piles() ? 0 : one_pile ? 1 : slabs;
  return CappedSum(
      {plan.result_bytes(), grid.series_share_outputs() ? StateBytes(plan, plan.outputs) : 0,
       piles * StateBytes(plan, outputs), slabs * 2 * StateBytes(plan, patch_outputs)});
}

}  // namespace sumac
