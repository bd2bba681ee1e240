// A slab's progress is the number of its patches that are done, since the slabs of a pile have the
// same patches.

#include "core/engine/sweep_sink.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "core/engine/memory_budget.h"
#include "core/sweep/finisher.h"

namespace sumac {
namespace {

using sweep::Tallies;

// Of a tile, and about of a turn. A state's bytes count as elements.
constexpr int64_t kTurnElements = 1 << 20;

// Each tally begins on a cache line.
int64_t TallyBytes(const SweepPlan& plan, int64_t outputs) {
  int64_t bytes = 0;
  for (const Tally& tally : plan.tallies) bytes += SlabWindow::Aligned(outputs * tally.bytes());
  return bytes;
}

int64_t KeyBytes(const SweepPlan& plan, int64_t outputs) {
  return plan.Find(Tally::kKeys) < 0
             ? 0
             : CappedProduct(outputs / plan.groups * plan.key_bytes(), plan.behind);
}

int64_t MostOutputs(const SweepPlan& plan, const SweepLayout& layout, const Shape& box) {
  return layout.OutputsOf(plan, {Shape(box.size()), box}).elements();
}

int64_t ScratchBytes(const SweepPlan& plan, const SweepLayout& layout) {
  return sweep::Sheet::ScratchBytes(plan, layout.course.grid->selection().spec.elements());
}

// The tallies of a box of outputs.
struct Region {
  Tallies At(const SweepPlan& plan, int64_t place) const {
    Tallies tallies;
    std::byte* section = bytes;
    for (const Tally& tally : plan.tallies) {
      tallies.push_back(section + place * tally.bytes());
      section += SlabWindow::Aligned(box.elements() * tally.bytes());
    }
    return tallies;
  }

  // The place of the i-th output of `part`.
  int64_t PlaceOf(const Box& part, int64_t i) const {
    int64_t place = 0;
    int64_t stride = 1;
    for (size_t axis = box.shape.size(); axis-- > 0; stride *= box.shape[axis]) {
      place += (part.origin[axis] - box.origin[axis] + i % part.shape[axis]) * stride;
      i /= part.shape[axis];
    }
    return place;
  }

  Box box;
  std::byte* bytes = nullptr;
};

class SweepSink final : public SlabSink {
 public:
  explicit SweepSink(SweepWork& work)
      : work_(work),
        plan_(*work.plan.sweep),
        layout_(work.layout),
        pass_(layout_.course.pass),
        folder_(plan_) {
    all_.box = {Shape(plan_.axes.size() + 1), {plan_.groups}};
    for (const SweepAxis& axis : plan_.axes) all_.box.shape.push_back(axis.outputs);
    for (size_t i = 0; i < plan_.tallies.size(); ++i)
      wanted_[i] = pass_ == 0 || plan_.tallies[i].feed == Tally::kDigits;
  }

  absl::Status Allocate() {
    if (!layout_.course.grid->series_share_outputs()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(totals_, Buffer::Allocate(TallyBytes(plan_, all_.box.elements())));
    all_.bytes = totals_.data();
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<SlabWork>> Begin(const Slab& slab,
                                                  std::span<const std::byte> values,
                                                  Buffer& pile) override;
  std::vector<Tensor> TakeResults() override { return {}; }

 private:
  class Work;
  class PatchFold;

  absl::Status Fold(const sweep::Tile& tile, const sweep::TallyFolder::Target& target) {
    Buffer scratch;
    if (const std::lock_guard lock(mutex_); !scratch_.empty()) {
      scratch = std::move(scratch_.back());
      scratch_.pop_back();
    }
    if (scratch.size() == 0) {
      ABSL_ASSIGN_OR_RETURN(scratch, Buffer::Allocate(ScratchBytes(plan_, layout_)));
    }
    absl::Status folded = folder_.Fold(tile, target, scratch.span());
    const std::lock_guard lock(mutex_);
    scratch_.push_back(std::move(scratch));
    return folded;
  }

  // For `count` outputs, from `first` on among all.
  void Start(const Tallies& tallies, int64_t first, int64_t count) const {
    for (size_t t = 0; t < tallies.size(); ++t) {
      if (wanted_[t]) folder_.Start(t, count, tallies[t]);
      for (int64_t i = 0; pass_ > 0 && wanted_[t] && i < count; ++i) {
        work_.search->Seed(first + i,
                           reinterpret_cast<int64_t*>(tallies[t]) + i * plan_.tallies[t].width);
      }
    }
  }

  SweepWork& work_;
  const SweepPlan& plan_;
  const SweepLayout& layout_;
  const int pass_;
  const sweep::TallyFolder folder_;
  sweep::TallySet wanted_;
  // It has bytes only if several series share the outputs.
  Region all_;
  Buffer totals_;
  std::mutex mutex_;
  std::vector<Buffer> scratch_ ABSL_GUARDED_BY(mutex_);
};

// What the patches of a slab share.
struct SlabContext {
  Box box;
  sweep::Layers layers;
  Shape patch;
  // Of its pile, or of all series that share their outputs.
  bool first;
  bool last;
  Box piled_outputs;
  Buffer& pile;
};

// Takes one patch after another through its steps.
class SweepSink::PatchFold {
 public:
  PatchFold(SweepSink& sink, const SlabContext& slab)
      : sink_(sink), plan_(sink.plan_), slab_(slab) {}

  int64_t patch() const { return patch_; }
  bool done() const { return phase_ == kDone; }
  // Whether its next step touches the pile's tallies.
  bool needs_pile() const { return sink_.layout_.mode == SweepLayout::kDirect || phase_ == kMerge; }

  absl::Status Begin(int64_t patch) {
    const SweepLayout& layout = sink_.layout_;
    patch_ = patch;
    box_ = PartAt(slab_.box, slab_.patch, patch);
    own_.box = layout.OutputsOf(plan_, box_);
    tile_.assign(box_.shape.size(), 1);
    std::bitset<kMaxRank> kept;
    for (size_t i = 0; i < tile_.size(); ++i)
      kept[i] = !layout.spanned[i] && plan_.axes[i].window == 1;
    for (const auto axes : {kept, ~kept})
      GrowBy(kTurnElements / Box{.shape = tile_}.elements(), box_.shape, axes, tile_);
    Enter(kStart);
    if (layout.mode == SweepLayout::kDirect || memory_.size() != 0) return absl::OkStatus();
    const int64_t most = MostOutputs(plan_, layout, layout.patch);
    ABSL_ASSIGN_OR_RETURN(memory_,
                          Buffer::Allocate(TallyBytes(plan_, most) + KeyBytes(plan_, most)));
    own_.bytes = memory_.data();
    keys_ = memory_.data() + TallyBytes(plan_, most);
    return absl::OkStatus();
  }

  // Gives about how many elements' worth of work it was.
  absl::StatusOr<int64_t> Step() {
    const SweepLayout::Mode mode = sink_.layout_.mode;
    if (phase_ == kCount || phase_ == kFold) return FoldTile();
    if ((phase_ == kStart && mode == SweepLayout::kDirect && !slab_.first) ||
        (phase_ == kMerge && mode != SweepLayout::kApart) || (phase_ == kFinish && !slab_.last)) {
      Enter(static_cast<Phase>(phase_ + 1));
      return 0;
    }
    const int64_t bytes = TallyBytes(plan_, 64) / 64 +
                          (phase_ == kFinish ? KeyBytes(plan_, plan_.groups) / plan_.groups : 0);
    const int64_t end = std::min(own_.box.elements(), cursor_ + DivideUp(kTurnElements, bytes));
    const bool piled =
        mode == SweepLayout::kDirect || (mode == SweepLayout::kApart && phase_ != kStart);
    const Region region = piled ? Piled() : own_;
    absl::Status status;
    ForEachRun(own_.box, sink_.all_.box.shape, cursor_, end,
               [&](int64_t in_patch, int64_t first, int64_t count) {
                 status.Update(TakeRun(region.At(plan_, region.PlaceOf(own_.box, in_patch)),
                                       in_patch, first, count));
               });
    ABSL_RETURN_IF_ERROR(status);
    const int64_t work = (end - std::exchange(cursor_, end)) * bytes;
    if (end == own_.box.elements()) Enter(static_cast<Phase>(phase_ + 1));
    return work;
  }

 private:
  // Only keys in groups need kCount, which finds how much room those of each output take.
  enum Phase : uint8_t { kStart, kCount, kFold, kMerge, kFinish, kDone };

  void Enter(Phase phase) {
    const int keys = plan_.Find(Tally::kKeys);
    counted_ = keys >= 0 && plan_.has[kGroups];
    phase_ = phase == kCount && !counted_ ? kFold : phase;
    cursor_ = 0;
    if (phase_ != kFold || keys < 0) return;
    const Tallies tallies = own_.At(plan_, 0);
    auto* const cursors = reinterpret_cast<int64_t*>(tallies[keys]);
    const auto* const counts = reinterpret_cast<int64_t*>(tallies[plan_.numbers]);
    for (int64_t i = 1, end = own_.box.elements(); i < end; ++i) {
      cursors[i] = cursors[i - 1] + (counted_ ? counts[i - 1] : plan_.behind);
    }
  }

  Region Piled() const {
    return sink_.all_.bytes != nullptr ? sink_.all_
                                       : Region{slab_.piled_outputs, slab_.pile.data()};
  }

  absl::StatusOr<int64_t> FoldTile() {
    const Box tile = PartAt(box_, tile_, cursor_++);
    const Region region = sink_.layout_.mode == SweepLayout::kDirect ? Piled() : own_;
    sweep::TallySet wanted = phase_ == kCount ? sweep::TallySet() : sink_.wanted_;
    if (counted_) wanted.flip(plan_.numbers);
    if (!sink_.layout_.empty) {
      ABSL_RETURN_IF_ERROR(sink_.Fold({slab_.layers, slab_.box.origin, tile, region.box},
                                      {region.At(plan_, 0), wanted, keys_, sink_.pass_}));
    }
    if (cursor_ == CountParts(box_, tile_)) Enter(static_cast<Phase>(phase_ + 1));
    return tile.elements();
  }

  absl::Status TakeRun(const Tallies& tallies, int64_t in_patch, int64_t first, int64_t count) {
    SweepWork& work = sink_.work_;
    if (phase_ == kFinish) {
      return sweep::Finish(work.plan, tallies, first, count, work.results,
                           {keys_, &*work.search, sink_.pass_});
    }
    if (phase_ == kStart || slab_.first) sink_.Start(tallies, first, count);
    if (phase_ == kStart) return absl::OkStatus();
    const Tallies later = own_.At(plan_, in_patch);
    for (size_t t = 0; t < tallies.size(); ++t) {
      if (sink_.wanted_[t]) sink_.folder_.Merge(t, later[t], count, tallies[t]);
    }
    return absl::OkStatus();
  }

  SweepSink& sink_;
  const SweepPlan& plan_;
  const SlabContext& slab_;
  Buffer memory_;
  std::byte* keys_ = nullptr;

  int64_t patch_ = 0;
  Box box_;
  Shape tile_;
  Region own_;
  Phase phase_ = kDone;
  bool counted_ = false;
  // The next tile, or the next output.
  int64_t cursor_ = 0;
};

class SweepSink::Work final : public SlabWork {
 public:
  Work(SweepSink& sink, SlabContext slab)
      : sink_(sink), slab_(std::move(slab)), patches_(CountParts(slab_.box, slab_.patch)) {}

  absl::Status Advance(int64_t allowed) override {
    std::unique_ptr<PatchFold> fold = TakeFold();
    for (int64_t work = 0; work < kTurnElements;) {
      if (fold->done()) {
        const int64_t patch = next_patch_++;
        if (patch >= patches_) break;
        ABSL_RETURN_IF_ERROR(fold->Begin(patch));
      }
      const bool waits = sink_.layout_.mode != SweepLayout::kAlone && fold->needs_pile() &&
                         fold->patch() >= allowed;
      needed_ = waits ? fold->patch() + 1 : 0;
      if (waits) break;
      ABSL_ASSIGN_OR_RETURN(const int64_t more, fold->Step());
      work += more;
      if (!fold->done()) continue;
      const std::lock_guard lock(mutex_);
      progress_ = progress_ + 1 == patches_ ? kComplete : progress_ + 1;
    }
    const std::lock_guard lock(mutex_);
    const auto place = fold->done() ? resting_.begin() : resting_.end();
    resting_.insert(place, std::move(fold));
    return absl::OkStatus();
  }

  int64_t spare() const override {
    const std::lock_guard lock(mutex_);
    return std::max<int64_t>(patches_ - next_patch_, 0) +
           std::ranges::count(resting_, false, &PatchFold::done);
  }

 private:
  std::unique_ptr<PatchFold> TakeFold() {
    const std::lock_guard lock(mutex_);
    if (resting_.empty()) return std::make_unique<PatchFold>(sink_, slab_);
    std::unique_ptr<PatchFold> fold = std::move(resting_.back());
    resting_.pop_back();
    return fold;
  }

  SweepSink& sink_;
  const SlabContext slab_;
  const int64_t patches_;
  std::atomic<int64_t> next_patch_ = 0;
  mutable std::mutex mutex_;
  // Those that no worker has; the ones in the middle of a patch last.
  std::vector<std::unique_ptr<PatchFold>> resting_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::unique_ptr<SlabWork>> SweepSink::Begin(const Slab& slab,
                                                           std::span<const std::byte> values,
                                                           Buffer& pile) {
  const bool shared = all_.bytes != nullptr;
  SlabContext context = {
      .box = slab.box,
      .layers = layout_.LayersOf(work_.query, slab.box, values.data()),
      .patch = layout_.patch,
      .first = slab.first && (!shared || slab.series == 0),
      .last = slab.last && (!shared || slab.series + 1 == layout_.course.grid->series()),
      .piled_outputs = layout_.OutputsOf(plan_, slab.box),
      .pile = pile};
  for (size_t i = 0; i < context.patch.size(); ++i) {
    if (layout_.spanned[i]) context.patch[i] = slab.box.shape[i];
  }
  if (slab.first && !shared && layout_.mode != SweepLayout::kAlone) {
    ABSL_ASSIGN_OR_RETURN(pile,
                          Buffer::Allocate(TallyBytes(plan_, context.piled_outputs.elements())));
  }
  return std::make_unique<Work>(*this, std::move(context));
}

}  // namespace

absl::StatusOr<std::unique_ptr<SlabSink>> CreateSweepSink(SweepWork& work) {
  auto sink = std::make_unique<SweepSink>(work);
  ABSL_RETURN_IF_ERROR(sink->Allocate());
  return sink;
}

int64_t SweepSinkMemory(const SweepPlan& plan, const SweepLayout& layout,
                        const SlabWindow& window) {
  const SlabGrid& grid = *layout.course.grid;
  const int64_t all = plan.groups * plan.outputs;
  int64_t piled = 0;
  for (int series = 0; series < grid.series(); ++series)
    piled = std::max(piled, MostOutputs(plan, layout, grid.largest(series)));
  const bool one_pile = grid.series_share_outputs() || (piled == all && grid.series() == 1);
  const int64_t piles = layout.mode == SweepLayout::kAlone ? 0
                        : one_pile ? TallyBytes(plan, all)
                                   : CappedProduct(window.slabs, TallyBytes(plan, piled));
  const int64_t own = MostOutputs(plan, layout, layout.patch);
  const int64_t folds = layout.mode == SweepLayout::kDirect
                            ? 0
                            : window.slabs * (layout.course.shared ? window.runners : 1);
  return CappedSum({piles,
                    CappedProduct(folds, CappedSum({TallyBytes(plan, own), KeyBytes(plan, own)})),
                    window.runners * ScratchBytes(plan, layout)});
}

}  // namespace sumac
