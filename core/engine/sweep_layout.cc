#include "core/engine/sweep_layout.h"

#include <algorithm>
#include <utility>

#include "core/query/select.h"

namespace sumac {
namespace {

using Axes = std::bitset<kMaxRank>;

// Larger operands are read slab by slab. One that is broadcast would then be read many times.
constexpr int64_t kMostPreloadedBytes = 1 << 20;
constexpr int64_t kMostPreloadedBroadcastBytes = 64 << 20;
// The outputs of a patch: enough for long runs of memory, or for rows that share an operand.
constexpr int64_t kMostPatchOutputs = sweep::kMostSheetOutputs;
constexpr int64_t kLeastPatchOutputs = 16;
constexpr int64_t kMostPatchBytes = 8 << 20;
constexpr int64_t kMostKeyBytes = 1 << 20;
// Slabs in memory: enough of them for many workers, and each large enough to repay its tallies.
constexpr int64_t kWantedSlabs = 64;
constexpr int64_t kLeastSlabElements = 256 << 10;
constexpr int64_t kMostSlabElements = 4 << 20;
// Tallies are merged if they take at most this many bytes for each element that is folded.
constexpr int64_t kMostMergedBytes = 1;
constexpr int64_t kLeastRunBytes = 4 << 10;

int64_t ElementsOf(const Shape& shape) { return Box{.shape = shape}.elements(); }

class Planner {
 public:
  Planner(const SweepPlan& plan, const SweepQuery& query)
      : plan_(plan), query_(query), gathers_(plan.Find(Tally::kKeys) >= 0) {
    for (size_t i = 0; i < plan.axes.size(); ++i) {
      const SweepAxis& axis = plan.axes[i];
      shape_.push_back(std::max<int64_t>(axis.size, 1));
      layout_.spanned[i] = axis.window == 0 || axis.open;
      windowed_[i] = axis.window > 1;
    }
    // Most tallies count as one size, so that the cuts do not depend on the ops.
    for (const Tally& tally : plan.tallies) output_bytes_ += tally.width > 1 ? tally.bytes() : 0;
    output_bytes_ *= plan.groups;
  }

  SweepLayout Make(int64_t room) {
    layout_.empty = !query_.sources.back();
    const SweepSource* const leader = layout_.empty ? nullptr : ChooseReading();
    if (leader == nullptr) {
      CutInMemory();
    } else if (gathers_) {
      CutForKeys(*leader, room);
    } else {
      CutBetweenChunks(*leader);
    }
    for (size_t i = 0; i < query_.sources.size(); ++i) {
      if (IsFed(i)) AddFeed(i);
    }
    layout_.course.passes = plan_.passes;
    return std::move(layout_);
  }

 private:
  bool IsFed(size_t i) const {
    return query_.sources[i] && query_.sources[i]->data == nullptr && !layout_.preloaded[i];
  }

  // Gives the source whose chunks the slabs follow; null if all are in memory.
  const SweepSource* ChooseReading() {
    const SweepSource& input = *query_.sources.back();
    const bool copied = input.kind == SweepSource::kSent && (gathers_ || plan_.passes > 1);
    layout_.preloaded[kRoles.size()] = copied && input.data == nullptr;
    const bool in_memory = copied || input.kind == SweepSource::kInMemory;
    const SweepSource* leader = in_memory ? nullptr : &input;
    for (const Role role : kRoles) {
      const std::optional<SweepSource>& operand = query_.sources[role];
      if (!operand || operand->kind == SweepSource::kInMemory) continue;
      const TensorSpec& spec = operand->selection->spec;
      const bool broadcast = spec.elements() < ElementsOf(shape_);
      if (operand->kind != SweepSource::kOther ||
          spec.bytes() <= (broadcast ? kMostPreloadedBroadcastBytes : kMostPreloadedBytes)) {
        layout_.preloaded[role] = operand->data == nullptr;
      } else if (leader == nullptr) {
        leader = spec.shape == shape_ ? &*operand : &input;
      }
    }
    return leader;
  }

  // Of the tallies of a box of that shape.
  int64_t BytesFor(const Shape& box) const {
    return layout_.OutputsOf(plan_, {Shape(box.size()), box}).elements() / plan_.groups *
           output_bytes_;
  }

  // The least box that has whole outputs along the axes that are not spanned.
  Shape Unit(Shape slab) const {
    for (size_t i = 0; i < slab.size(); ++i) {
      if (!layout_.spanned[i]) slab[i] = std::min(slab[i], plan_.axes[i].window);
    }
    return slab;
  }

  Shape PatchIn(const Shape& slab, bool own_tallies) const {
    Shape patch = Unit(slab);
    size_t inner = slab.size();
    while (inner > 0 && slab[inner - 1] == 1) --inner;
    const bool across = inner > 0 && !layout_.spanned[inner - 1];
    const int64_t behind = ElementsOf(patch);
    int64_t outputs =
        across ? kMostPatchOutputs
               : std::clamp(kMostSlabElements / behind, kLeastPatchOutputs, kMostPatchOutputs);
    if (own_tallies) outputs = std::min(outputs, kMostPatchBytes / BytesFor(patch));
    if (gathers_) {
      const int64_t key_bytes = behind * plan_.key_bytes();
      outputs =
          std::min({outputs, std::max(kMostKeyBytes / key_bytes, across ? kLeastPatchOutputs : 1),
                    kMostPatchBytes / key_bytes});
    }
    GrowBy(outputs, slab, ~layout_.spanned, patch);
    return patch;
  }

  void CutInMemory() {
    const int64_t wanted =
        std::clamp(ElementsOf(shape_) / kWantedSlabs, kLeastSlabElements, kMostSlabElements);
    layout_.patch = PatchIn(shape_, true);
    const int64_t elements = ElementsOf(layout_.patch);
    Shape slab = layout_.patch;
    if (gathers_ || elements <= 2 * wanted || ElementsOf(shape_) / elements >= kWantedSlabs) {
      GrowBy(wanted / elements, shape_, ~layout_.spanned, slab);
    } else {
      // There are too few patches to go round, so what lies behind their outputs is cut too.
      for (size_t i = 0; i < shape_.size(); ++i) {
        if (windowed_[i] && plan_.axes[i].outputs < kWantedSlabs) layout_.spanned.set(i);
      }
      slab = layout_.patch = PatchIn(shape_, true);
      const int64_t least = std::max(wanted, 8 * BytesFor(slab) / kMostMergedBytes);
      for (size_t i = 0; i < slab.size(); ++i) slab[i] = layout_.spanned[i] ? 1 : slab[i];
      GrowBy(least / ElementsOf(slab), shape_, layout_.spanned, slab);
    }
    layout_.course.grid = std::make_shared<SlabGrid>(shape_, layout_.spanned, std::move(slab));
    layout_.mode =
        layout_.course.grid->has_tall_piles() ? SweepLayout::kApart : SweepLayout::kAlone;
  }

  void CutBetweenChunks(const SweepSource& leader) {
    const bool in_order =
        leader.kind == SweepSource::kSent || leader.kind == SweepSource::kSequential;
    const auto grid = std::make_shared<SlabGrid>(*leader.selection,
                                                 in_order ? ~Axes() : layout_.spanned | windowed_);
    layout_.course.grid = grid;
    layout_.course.piped = query_.pipe != nullptr && IsFed(kRoles.size());
    Shape slab(shape_.size(), 1);
    for (size_t i = 0; i < shape_.size(); ++i) {
      for (int series = 0; series < grid->series(); ++series) {
        const int64_t size = grid->largest(series)[i];
        slab[i] = std::max(slab[i], size);
        if (grid->reduced()[i] && size < shape_[i]) layout_.spanned.set(i);
      }
    }
    const bool alone = !grid->has_tall_piles() && !grid->series_share_outputs();
    layout_.patch = PatchIn(slab, alone);
    if (alone) return;
    const bool apart = BytesFor(layout_.patch) <= kMostMergedBytes * ElementsOf(layout_.patch);
    layout_.mode = apart ? SweepLayout::kApart : SweepLayout::kDirect;
  }

  void CutForKeys(const SweepSource& leader, int64_t room) {
    int64_t element_bytes = 0;
    for (size_t i = 0; i < query_.sources.size(); ++i) {
      const std::optional<SweepSource>& source = query_.sources[i];
      if (source && source->kind != SweepSource::kInMemory && !layout_.preloaded[i])
        element_bytes += SizeOf(source->selection->spec.dtype);
    }
    const int64_t most = room / 4 * 3 / std::max<int64_t>(element_bytes, 1);
    // Whole chunks if they fit, so that each is read once.
    Shape slab = Unit(shape_);
    Shape chunks = LargestPiece(leader.selection->parts);
    for (size_t i = 0; i < slab.size(); ++i)
      chunks[i] = std::min(shape_[i], DivideUp(chunks[i], slab[i]) * slab[i]);
    if (ElementsOf(chunks) <= most) {
      slab = chunks;
      GrowBy(std::min(most, kMostSlabElements) / ElementsOf(slab), shape_, ~layout_.spanned, slab);
    } else {
      GrowBy(most / ElementsOf(slab), chunks, ~layout_.spanned, slab);
    }
    layout_.patch = PatchIn(slab, true);
    layout_.course.grid = std::make_shared<SlabGrid>(shape_, layout_.spanned, std::move(slab));
    layout_.course.shared = true;
  }

  void AddFeed(size_t i) {
    const SweepSource& source = *query_.sources[i];
    std::shared_ptr<const ChunkSelection> selection = source.selection;
    if (source.flat) {
      // A flat tensor need not be read beyond the slab, unless its runs would be very short.
      const Shape& slab = layout_.course.grid->largest(0);
      ChunkSelection runs =
          SelectAll(*source.flat, false, SlabFeed{selection, source.axes}.Of({slab, slab}).shape);
      if (runs.parts[0].array->layout().chunk_bytes() >= kLeastRunBytes)
        selection = std::make_shared<ChunkSelection>(std::move(runs));
    }
    layout_.feeds[i] = static_cast<int>(layout_.course.feeds.size());
    layout_.course.AddFeed(std::move(selection), source.axes);
  }

  const SweepPlan& plan_;
  const SweepQuery& query_;
  const bool gathers_;
  Shape shape_;
  Axes windowed_;
  // Of one output's tallies, in all groups.
  int64_t output_bytes_ = 32;
  SweepLayout layout_;
};

}  // namespace

void GrowBy(int64_t factor, const Shape& whole, std::bitset<kMaxRank> axes, Shape& part) {
  for (size_t i = part.size(); i-- > 0 && factor > 1;) {
    if (!axes[i]) continue;
    const int64_t times = EvenPart(DivideUp(whole[i], part[i]), factor);
    part[i] = std::min(part[i] * times, whole[i]);
    factor = part[i] < whole[i] ? 1 : factor / times;
  }
}

SweepLayout SweepLayout::For(const SweepPlan& plan, const SweepQuery& query, int64_t room) {
  return Planner(plan, query).Make(room);
}

Box SweepLayout::OutputsOf(const SweepPlan& plan, const Box& box) const {
  Box outputs = {{0}, {plan.groups}};
  for (size_t i = 0; i < plan.axes.size(); ++i) {
    const SweepAxis& axis = plan.axes[i];
    const int64_t first = spanned[i] ? 0 : axis.OutputOf(box.origin[i]);
    outputs.origin.push_back(first);
    outputs.shape.push_back(
        spanned[i] ? axis.outputs : axis.OutputOf(box.origin[i] + box.shape[i] - 1) + 1 - first);
  }
  return outputs;
}

sweep::Layers SweepLayout::LayersOf(const SweepQuery& query, const Box& slab,
                                    const std::byte* values) const {
  sweep::Layers layers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const std::optional<SweepSource>& source = query.sources[i];
    if (!source) continue;
    const TensorSpec& spec = source->selection->spec;
    sweep::Layer& layer = layers[i] = {source->data, Shape(slab.shape.size()), spec.dtype,
                                       spec.quantization, source->decoder.get()};
    const SlabFeed* const feed = feeds[i] < 0 ? nullptr : &course.feeds[feeds[i]];
    const Shape strides = feed == nullptr ? source->strides : RowMajorStrides(feed->Of(slab).shape);
    if (feed != nullptr) layer.data = values + feed->offset;
    for (size_t own = 0; own < strides.size(); ++own) {
      const int64_t axis = source->axes[own];
      if (axis < 0) continue;
      layer.strides[axis] = strides[own];
      if (feed == nullptr) layer.data += slab.origin[axis] * strides[own] * SizeOf(spec.dtype);
    }
  }
  return layers;
}

}  // namespace sumac
