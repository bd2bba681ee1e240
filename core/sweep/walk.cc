#include "core/sweep/walk.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/sweep/pair_loops.h"

namespace sumac::sweep {
namespace {

// Shorter columns would not repay the calls for each row.
constexpr int64_t kLeastColumns = 16;
// Runs of memory that are long enough for prefetchers, if there are rows enough to fill a sheet.
constexpr int64_t kColumnsAlong = 2048;
constexpr int64_t kColumnsAcross = 1024;

// From the innermost outward.
using Loops = absl::InlinedVector<Loop, 8>;

Offsets Moved(Offsets offsets, const Loop& loop, int64_t steps) {
  for (size_t track = 0; track < kTracks; ++track) offsets[track] += steps * loop.strides[track];
  return offsets;
}

// Takes the first loop that `suits` out of `loops`. Without one, gives a loop of one step.
template <class Suits>
Loop Extract(Loops& loops, Suits suits) {
  const auto found = std::ranges::find_if(loops, suits);
  if (found == loops.end()) return {};
  const Loop loop = *found;
  loops.erase(found);
  return loop;
}

// Rows that have one label, and lie `step` apart.
struct Progression {
  int64_t first;
  int64_t step;
  int64_t count;
};

class Walker {
 public:
  Walker(const SweepPlan& plan, const Tile& tile, SheetVisitor& visitor)
      : plan_(plan), tile_(tile), visitor_(visitor) {}

  // Goes on from the axes after the first `axes`, which have made `loops`. `unit` has the strides
  // of the outputs and of the whole input along the next.
  absl::Status Split(size_t axes, const Loops& loops, const Offsets& start, Offsets unit) {
    if (axes == 0) return Choose(loops, start);
    const size_t i = axes - 1;
    const SweepAxis& axis = plan_.axes[i];
    Loop step = {1, unit};
    for (size_t track = 0; track < tile_.layers.size(); ++track) {
      if (tile_.layers[track].data != nullptr) step.strides[track] = tile_.layers[track].strides[i];
    }
    step.strides[kIndex] = axis.index_stride;
    step.strides[kPlace] = 0;
    const int64_t place_stride = unit[kPlace];
    unit[kPlace] *= tile_.region.shape[i + 1];
    unit[kPosition] *= axis.size;

    const int64_t end = tile_.tile.origin[i] + tile_.tile.shape[i];
    for (int64_t at = tile_.tile.origin[i]; at < end;) {
      const int64_t into = axis.window == 0 ? 0 : (axis.origin + at) % axis.window;
      step.count = axis.window == 0 ? end - at : std::min(axis.window - into, end - at);
      Loop windows = {step.count == axis.window ? (end - at) / axis.window : 1,
                      Moved({}, step, step.count)};
      windows.strides[kPlace] = place_stride;
      Offsets from = Moved(start, step, at - tile_.origin[i]);
      from[kIndex] += tile_.origin[i] * axis.index_stride;
      from[kPlace] += (axis.OutputOf(at) - tile_.region.origin[i + 1]) * place_stride;
      Loops more = loops;
      Append(step, more);
      Append(windows, more);
      ABSL_RETURN_IF_ERROR(Split(i, more, from, unit));
      at += windows.count * step.count;
    }
    return absl::OkStatus();
  }

 private:
  static void Append(const Loop& loop, Loops& loops) {
    if (loop.count == 1) return;
    if (!loops.empty() && Moved({}, loops.back(), loops.back().count) == loop.strides) {
      loops.back().count *= loop.count;
    } else {
      loops.push_back(loop);
    }
  }

  absl::Status Choose(Loops loops, const Offsets& start) {
    int64_t longest = 1;
    for (const Loop& loop : loops) longest = std::max(longest, loop.count);
    SheetShape whole;
    whole.columns = Extract(
        loops, [&](const Loop& loop) { return loop.count >= std::min(longest, kLeastColumns); });
    if (whole.columns.reduced()) {
      // What an operand has for a row is then read once for all.
      whole.rows = Extract(loops, [&](const Loop& loop) {
        return std::ranges::all_of(kRoles, [&](Role role) {
          return whole.columns.strides[role] == 0 || loop.strides[role] == 0;
        });
      });
      if (whole.rows.count == 1) whole.rows = Extract(loops, [](const Loop&) { return true; });
    } else {
      whole.rows = Extract(loops, [](const Loop& loop) { return loop.reduced(); });
      if (whole.rows.count < kLeastColumns && whole.rows.strides[kGroups] == 0 && !HasArgs()) {
        whole.bands = Extract(
            loops, [](const Loop& loop) { return loop.reduced() && loop.strides[kGroups] == 0; });
      }
    }
    return Step(loops, start, whole);
  }

  bool HasArgs() const {
    return std::ranges::any_of(plan_.tallies, [](const Tally& tally) {
      return tally.kind == StateKind::kArgmin || tally.kind == StateKind::kArgmax;
    });
  }

  absl::Status Step(std::span<const Loop> outer, const Offsets& start, SheetShape& whole) {
    if (outer.empty()) {
      whole.start = start;
      const bool by_label = !whole.columns.reduced() && whole.columns.strides[kGroups] == 0 &&
                            whole.rows.strides[kGroups] != 0;
      return by_label ? CutByLabel(whole) : Cut(whole);
    }
    for (int64_t i = 0; i < outer.back().count; ++i) {
      ABSL_RETURN_IF_ERROR(
          Step(outer.first(outer.size() - 1), Moved(start, outer.back(), i), whole));
    }
    return absl::OkStatus();
  }

  // Gathers the rows of each label, such as every twelfth month, so that they are added together.
  absl::Status CutByLabel(const SheetShape& whole) {
    for (int64_t done = 0; done < whole.rows.count; done += kMostSheetOutputs) {
      SheetShape labels = {.start = Moved(whole.start, whole.rows, done), .rows = whole.rows};
      labels.rows.count = std::min(kMostSheetOutputs, whole.rows.count - done);
      const std::array key = {labels.start[kGroups], labels.rows.strides[kGroups],
                              labels.rows.count};
      if (std::exchange(labels_key_, key) != key) {
        ABSL_RETURN_IF_ERROR(FindProgressions(labels));
      }
      for (const auto [first, step, count] : progressions_) {
        SheetShape some = whole;
        some.start = Moved(labels.start, whole.rows, first);
        some.rows = {count, Moved({}, whole.rows, step)};
        some.rows.strides[kGroups] = 0;
        ABSL_RETURN_IF_ERROR(Cut(some));
      }
    }
    return absl::OkStatus();
  }

  absl::Status FindProgressions(const SheetShape& sheet) {
    std::vector<int64_t> labels(sheet.rows.count);
    ABSL_RETURN_IF_ERROR(visitor_.ReadLabels(sheet, labels));
    std::vector<int64_t> order(labels.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t row) { return labels[row]; });
    progressions_.clear();
    for (const int64_t row : order) {
      if (labels[row] < 0) continue;
      if (!progressions_.empty() && labels[progressions_.back().first] == labels[row]) {
        auto& [first, step, count] = progressions_.back();
        if (count == 1) step = row - first;
        if (row == first + count * step) {
          ++count;
          continue;
        }
      }
      progressions_.push_back({row, 1, 1});
    }
    return absl::OkStatus();
  }

  absl::Status Cut(const SheetShape& whole) {
    const bool along = whole.columns.reduced();
    const int64_t most =
        std::clamp(kMostSheetElements / whole.row_count(), along ? kColumnsAlong : kColumnsAcross,
                   along ? kMostPairColumns : kMostSheetOutputs) /
        kLeastColumns * kLeastColumns;
    const int64_t columns =
        std::min(whole.columns.count,
                 DivideUp(EvenPart(whole.columns.count, most), kLeastColumns) * kLeastColumns);
    const int64_t room =
        std::min(kMostSheetElements / columns, along ? kMostSheetOutputs : kMostPairRows);
    // Rows are read four at a time.
    const int64_t rows = whole.rows.count <= room ? whole.rows.count
                         : room < 4               ? room
                                                  : room / 4 * 4;
    const int64_t bands = room / rows;
    SheetShape sheet = whole;
    for (int64_t band = 0; band < whole.bands.count; band += bands) {
      sheet.bands.count = std::min(bands, whole.bands.count - band);
      for (int64_t row = 0; row < whole.rows.count; row += rows) {
        sheet.rows.count = std::min(rows, whole.rows.count - row);
        const Offsets start = Moved(Moved(whole.start, whole.bands, band), whole.rows, row);
        for (int64_t column = 0; column < whole.columns.count; column += columns) {
          sheet.columns.count = std::min(columns, whole.columns.count - column);
          sheet.start = Moved(start, whole.columns, column);
          ABSL_RETURN_IF_ERROR(visitor_.Visit(sheet));
        }
      }
    }
    return absl::OkStatus();
  }

  const SweepPlan& plan_;
  const Tile& tile_;
  SheetVisitor& visitor_;
  // Where the labels lie that the progressions are of.
  std::array<int64_t, 3> labels_key_{};
  std::vector<Progression> progressions_;
};

}  // namespace

absl::Status Walk(const SweepPlan& plan, const Tile& tile, SheetVisitor& visitor) {
  Offsets start{};
  start[kIndex] = plan.first_index;
  Offsets unit{};
  unit[kPlace] = unit[kPosition] = 1;
  return Walker(plan, tile, visitor).Split(plan.axes.size(), {}, start, unit);
}

}  // namespace sumac::sweep
