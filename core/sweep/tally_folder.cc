#include "core/sweep/tally_folder.h"

#include <algorithm>
#include <bit>

#include "absl/status/status_macros.h"
#include "core/ops/visit_state.h"
#include "core/sweep/pair_loops.h"
#include "core/sweep/ranks.h"
#include "core/sweep/segments.h"
#include "core/sweep/weighted_moments.h"

namespace sumac::sweep {
namespace {

template <class State>
void MergeEachAt(const std::byte* later, const Segment& segment, std::byte* states) {
  segment.ForEachOutput([=](int64_t i, int64_t place) {
    State& state = reinterpret_cast<State*>(states)[place];
    state = State::Merge(state, reinterpret_cast<const State*>(later)[i]);
  });
}

bool IsArgState(StateKind kind) { return kind == StateKind::kArgmin || kind == StateKind::kArgmax; }

// An element that changes no state of that kind. An arg may still point at it.
std::array<uint64_t, 2> Neutral(StateKind kind, DType dtype) {
  const bool high = kind == StateKind::kMin || kind == StateKind::kArgmin;
  const bool low =
      kind == StateKind::kMax || kind == StateKind::kArgmax || kind == StateKind::kLogSumExp;
  const bool one = kind == StateKind::kAll || kind == StateKind::kProduct ||
                   kind == StateKind::kIntegerProduct || kind == StateKind::kComplexProduct;
  if (!IsFloat(dtype) && !IsComplex(dtype)) {
    return {high ? HighestOf(dtype) : low ? static_cast<uint64_t>(LowestOf(dtype)) : one ? 1 : 0};
  }
  const double value = high                          ? kInfinity
                       : low                         ? -kInfinity
                       : one                         ? 1
                       : kind == StateKind::kMoments ? kNan
                                                     : 0;
  const bool narrow = dtype == DType::kFloat32 || dtype == DType::kComplex64;
  return {narrow ? std::bit_cast<uint32_t>(static_cast<float>(value))
                 : std::bit_cast<uint64_t>(value)};
}

}  // namespace

class TallyFolder::Visitor final : public SheetVisitor {
 public:
  Visitor(const TallyFolder& folder, const Tile& tile, const Target& target,
          std::span<std::byte> scratch)
      : folder_(folder),
        plan_(folder.plan_),
        layers_(tile.layers),
        target_(target),
        group_stride_(tile.region.elements() / tile.region.shape[0]),
        arena_(scratch) {}

  absl::Status ReadLabels(const SheetShape& shape, std::span<int64_t> labels) override {
    const Arena::Scope scope(arena_);
    ABSL_ASSIGN_OR_RETURN(const Grid<int64_t> read,
                          Sheet(plan_, layers_, shape, arena_).ReadLabels());
    for (int64_t row = 0; row < std::ssize(labels); ++row) labels[row] = *read.At(row);
    return absl::OkStatus();
  }

  absl::Status Visit(const SheetShape& shape) override {
    const Arena::Scope scope(arena_);
    Sheet sheet(plan_, layers_, shape, arena_);
    ABSL_RETURN_IF_ERROR(FindSegments(plan_, sheet, group_stride_, arena_, segments_));
    ABSL_RETURN_IF_ERROR(sheet.Read());
    for (size_t i = 0; i < plan_.tallies.size() && !segments_.empty(); ++i) {
      if (target_.wanted[i]) Fold(sheet, plan_.tallies[i], folder_.kernels_[i], target_.tallies[i]);
    }
    return absl::OkStatus();
  }

 private:
  void Fold(Sheet& sheet, const Tally& tally, const Kernels& kernels, std::byte* states) {
    auto* const counts = reinterpret_cast<int64_t*>(states);
    switch (tally.feed) {
      case Tally::kValues:
      case Tally::kRootWeighted:
        return tally.kind == StateKind::kMoments ? FoldMoments(sheet, kernels, states)
                                                 : FoldValues(sheet, tally, kernels, states);
      case Tally::kValuePairs:
      case Tally::kImaginaryPairs:
      case Tally::kMagnitudePairs:
      case Tally::kSquarePairs:
        return FoldPairs(sheet, tally.feed, reinterpret_cast<Pair*>(states));
      case Tally::kKept:
        return Count(sheet.Kept(), counts);
      case Tally::kNumbers:
        return Count(sheet.Numbers(), counts);
      case Tally::kNonfinite:
        if (!IsFloat(plan_.dtype)) return;
        return Count(sheet.Narrow(sheet.Present(), Test::kNotFinite, sheet.values()), counts);
      case Tally::kBins:
      case Tally::kWeightedBins:
      case Tally::kSketch:
        return FoldBins(sheet, tally, states);
      case Tally::kKeys:
      case Tally::kDigits:
        return FoldKeys(sheet, tally.feed, counts);
    }
  }

  // Has `fold(segment, fresh)` make the states of each segment, and merges those into theirs.
  template <class Fold>
  void FoldSegments(const Kernels& kernels, std::byte* states, Fold fold) {
    const cpu::StateKernel& kernel = kernels.plain.state;
    for (const Segment& segment : segments_) {
      const Arena::Scope scope(arena_);
      std::byte* const fresh = arena_.Take(segment.outputs() * kernel.state_size);
      fold(segment, fresh);
      if (segment.places == nullptr && segment.step == 1) {
        kernel.merge(fresh, segment.outputs(), states + segment.first * kernel.state_size);
      } else {
        kernels.merge_at(fresh, segment, states);
      }
    }
  }

  static void Run(const cpu::FoldKernel& kernel, const Plane& plane, const Segment& segment,
                  std::byte* fresh) {
    const cpu::Matrix matrix = {
        plane.Row(segment.row) + segment.column * SizeOf(plane.dtype), segment.rows,
        segment.columns, segment.rows == 1 ? segment.columns : plane.stride, cpu::kPrefetchBytes};
    segment.by_rows ? kernel.Rows(matrix, 0, {fresh, true})
                    : kernel.Columns(matrix, 0, {fresh, true});
  }

  void FoldValues(Sheet& sheet, const Tally& tally, const Kernels& kernels, std::byte* states) {
    const Mask kept = sheet.Kept();
    const Arena::Scope scope(arena_);
    Plane plane = sheet.values();
    if (tally.feed == Tally::kRootWeighted) {
      const Plane roots = sheet.Converted(
          sheet.weights(), DType::kFloat64,
          [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
            loops_.root(reinterpret_cast<const double*>(in), count, reinterpret_cast<double*>(out));
          });
      plane = Product(sheet, sheet.Doubles(plane), roots);
    } else if (const cpu::Rewrite& rewrite = kernels.plain.rewrite; rewrite.widen != nullptr) {
      plane = sheet.Converted(plane, rewrite.element_size == 4 ? DType::kFloat32 : DType::kFloat64,
                              [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                                rewrite.widen(in, count, 0, 1, out);
                              });
    }
    plane = sheet.Filled(plane, kept, Neutral(tally.kind, plane.dtype).data());
    FoldSegments(kernels, states, [&](const Segment& segment, std::byte* fresh) {
      Run(kernels.plain.fold, plane, segment, fresh);
      if (IsArgState(tally.kind)) CountInWhole(sheet.shape(), kept, segment, fresh);
    });
  }

  // An arg counts within its line at first. All args have their index in the same place.
  static void CountInWhole(const SheetShape& shape, Mask kept, const Segment& segment,
                           std::byte* states) {
    for (int64_t i = 0; i < segment.outputs(); ++i) {
      int64_t& index = reinterpret_cast<Arg<End::kMax, int64_t>*>(states)[i].index;
      if (const auto keep = segment.LineOf(kept, i); kept && keep[index] == 0) {
        // Then none is better than what stood in for it, and so the first that is kept is the best.
        index = 0;
        while (index < segment.length() && keep[index] == 0) ++index;
      }
      const int64_t row = segment.row + (segment.by_rows ? i : index);
      const int64_t column = segment.column + (segment.by_rows ? index : i);
      index = index == segment.length() ? -1
                                        : shape.start[kIndex] + row * shape.rows.strides[kIndex] +
                                              column * shape.columns.strides[kIndex];
    }
  }

  void FoldMoments(Sheet& sheet, const Kernels& kernels, std::byte* states) {
    Plane plane = sheet.values();
    if (plan_.has[kWeights] || !IsFloat(plane.dtype)) {
      const Grid<double> weights = sheet.KeptWeights(false);
      const Arena::Scope scope(arena_);
      if (SizeOf(plane.dtype) < 8) plane = sheet.Doubles(plane);
      return FoldSegments(kernels, states, [&](const Segment& segment, std::byte* fresh) {
        WeightedMoments(plane, weights, segment, arena_, fresh);
      });
    }
    const Mask kept = sheet.skips_nans() ? sheet.Allowed() : sheet.Kept();
    const Arena::Scope scope(arena_);
    if (!sheet.skips_nans()) {
      // The kernel skips every NaN. An infinity makes a variance NaN just as well.
      plane = sheet.Converted(plane, plane.dtype,
                              [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                                cpu::FindReplaceNanKernel(plan_.dtype)(in, count, kInfinity, out);
                              });
    }
    plane = sheet.Filled(plane, kept, Neutral(StateKind::kMoments, plane.dtype).data());
    FoldSegments(kernels, states, [&](const Segment& segment, std::byte* fresh) {
      Run(kernels.skipping, plane, segment, fresh);
    });
  }

  Plane Product(Sheet& sheet, const Plane& a, const Plane& b) const {
    return sheet.Converted(
        a, DType::kFloat64,
        [&](int64_t row, const std::byte* in, int64_t count, std::byte* out) {
          loops_.multiply(reinterpret_cast<const double*>(in),
                          reinterpret_cast<const double*>(b.Row(row)), b.columns == 1 ? 0 : 1,
                          count, reinterpret_cast<double*>(out));
        },
        /*by_row=*/true);
  }

  // Of float32 or float64.
  Plane TermsOf(Sheet& sheet, Tally::Feed feed) const {
    const Plane& values = sheet.values();
    if (IsComplex(values.dtype)) {
      const int64_t size = SizeOf(values.dtype) / 2;
      return sheet.Converted(values, size == 4 ? DType::kFloat32 : DType::kFloat64,
                             [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                               loops_.gather(size, in + (feed == Tally::kImaginaryPairs ? size : 0),
                                             2, count, out);
                             });
    }
    if (feed == Tally::kValuePairs && IsFloat(values.dtype)) return values;
    const Plane doubles = sheet.Doubles(values);
    if (feed == Tally::kValuePairs) return doubles;
    if (feed == Tally::kSquarePairs) return Product(sheet, doubles, doubles);
    return sheet.Converted(doubles, DType::kFloat64,
                           [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                             loops_.absolute(DType::kFloat64, in, count, out);
                           });
  }

  void FoldPairs(Sheet& sheet, Tally::Feed feed, Pair* pairs) {
    // Either half of a complex number makes it a NaN.
    const bool skip = sheet.skips_nans() && !IsComplex(plan_.dtype);
    const Grid<double> weights = sheet.KeptWeights(skip);
    const Arena::Scope scope(arena_);
    const Plane terms = TermsOf(sheet, feed);
    const PairLoops& loops = FindPairLoops();
    for (const Segment& segment : segments_) {
      const Arena::Scope inner(arena_);
      auto* const sums = arena_.Take<double>(segment.outputs());
      auto* const totals = arena_.Take<double>(segment.outputs());
      if (terms.dtype == DType::kFloat32) {
        loops.weigh_floats(terms.As<float>(), weights, skip, segment, sums, totals);
      } else {
        loops.weigh_doubles(terms.As<double>(), weights, skip, segment, sums, totals);
      }
      loops.add(sums, totals, segment, pairs);
    }
  }

  void Count(Mask mask, int64_t* counts) {
    for (const Segment& segment : segments_) {
      const int64_t length = segment.length();
      if (!mask || segment.by_rows) {
        segment.ForEachOutput([&](int64_t i, int64_t place) {
          counts[place] +=
              mask ? loops_.count(mask.At(segment.row + i, segment.column), length) : length;
        });
        continue;
      }
      const Arena::Scope scope(arena_);
      auto* const each = arena_.Take<uint16_t>(segment.columns);
      std::fill_n(each, segment.columns, 0);
      for (int64_t r = 0; r < length; ++r) {
        loops_.count_each(mask.At(segment.row + r, segment.column), segment.columns, each);
      }
      segment.ForEachOutput([&](int64_t i, int64_t place) { counts[place] += each[i]; });
    }
  }

  void FoldBins(Sheet& sheet, const Tally& tally, std::byte* states) {
    sheet.Allowed();
    const Arena::Scope scope(arena_);
    const Grid<int32_t> bins = tally.feed == Tally::kSketch ? SketchBuckets(plan_.sketch, sheet)
                                                            : folder_.histogram_.Of(sheet);
    for (const Segment& segment : segments_) {
      if (tally.feed == Tally::kWeightedBins) {
        WeighBins(bins, sheet.weights().As<double>(), segment, tally.width,
                  reinterpret_cast<Total*>(states));
      } else {
        CountBins(bins, segment, tally.width, reinterpret_cast<int64_t*>(states));
      }
    }
  }

  void FoldKeys(Sheet& sheet, Tally::Feed feed, int64_t* states) {
    const Mask numbers = sheet.Numbers();
    const Arena::Scope scope(arena_);
    const Plane keys = KeysOf(sheet);
    for (const Segment& segment : segments_) {
      feed == Tally::kKeys
          ? GatherKeys(keys, numbers, segment, states, target_.keys)
          : CountDigits(plan_, target_.pass, keys, numbers, segment, arena_, states);
    }
  }

  const TallyFolder& folder_;
  const SweepPlan& plan_;
  const Layers& layers_;
  const Target& target_;
  const int64_t group_stride_;
  const Loops& loops_ = FindLoops();
  Arena arena_;
  std::vector<Segment> segments_;
};

TallyFolder::TallyFolder(const SweepPlan& plan) : plan_(plan), histogram_(plan.reduction.bins) {
  for (const Tally& tally : plan.tallies) {
    Kernels& kernels = kernels_.emplace_back();
    kernels.plain.state = cpu::FindStateKernel(tally.kind, tally.dtype);
    if (tally.feed != Tally::kValues && tally.feed != Tally::kRootWeighted) continue;
    kernels.plain = cpu::ChooseKernels({.input = {tally.dtype}}, tally.kind);
    if (IsFloat(tally.dtype))
      kernels.skipping = cpu::FindStatisticKernel(tally.kind, tally.dtype, true);
    kernels.merge_at = VisitState(
        tally.kind, tally.dtype,
        []<class State>(std::type_identity<State>) -> MergeAt { return &MergeEachAt<State>; });
  }
}

absl::Status TallyFolder::Fold(const Tile& tile, const Target& target,
                               std::span<std::byte> scratch) const {
  Visitor visitor(*this, tile, target, scratch);
  return Walk(plan_, tile, visitor);
}

void TallyFolder::Start(size_t tally, int64_t count, std::byte* states) const {
  kernels_[tally].plain.state.start(count * plan_.tallies[tally].width, states);
}

void TallyFolder::Merge(size_t tally, const std::byte* later, int64_t count,
                        std::byte* states) const {
  const Tally& kind = plan_.tallies[tally];
  const auto merge = kernels_[tally].plain.state.merge;
  if (kind.feed != Tally::kDigits) return merge(later, count * kind.width, states);
  // The digits that have been found are no counts.
  for (int64_t at = 8 * plan_.ranks; count > 0; --count, at += 8 * kind.width) {
    merge(later + at, kind.width - plan_.ranks, states + at);
  }
}

}  // namespace sumac::sweep
