#include "core/sweep/segments.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace sumac::sweep {
namespace {

// In shorter runs of one label, each element goes to its output by itself.
constexpr int64_t kLeastRun = 6;

int64_t PlaceOf(int64_t label, int64_t group_stride, int64_t within) {
  return label < 0 ? -1 : label * group_stride + within;
}

// For rows that are reduced, and that all have `labels`.
void CutAlong(Segment rows, const int64_t* labels, int64_t group_stride, int64_t* places,
              std::vector<Segment>& segments) {
  const int64_t columns = rows.columns;
  int64_t runs = 1;
  for (int64_t c = 1; c < columns; ++c) runs += labels[c] != labels[c - 1] ? 1 : 0;
  if (runs * kLeastRun <= columns) {
    for (int64_t c = 0, end = 0; c < columns; c = end) {
      while (end < columns && labels[end] == labels[c]) ++end;
      if (labels[c] < 0) continue;
      segments.push_back({rows.row, rows.rows, c, end - c, true,
                          rows.first + labels[c] * group_stride, rows.step});
    }
    return;
  }
  for (int64_t c = 0; c < columns; ++c) places[c] = PlaceOf(labels[c], group_stride, 0);
  for (int64_t r = 0; r < rows.rows; ++r) {
    for (int64_t c = 0; c < columns; c += kMostSheetOutputs) {
      segments.push_back({rows.row + r, 1, c, std::min(kMostSheetOutputs, columns - c), false,
                          rows.first + r * rows.step, 0, places + c});
    }
  }
}

}  // namespace

absl::Status FindSegments(const SweepPlan& plan, Sheet& sheet, int64_t group_stride, Arena& arena,
                          std::vector<Segment>& segments) {
  const SheetShape& shape = sheet.shape();
  const bool by_rows = shape.columns.reduced();
  Segment all = {.rows = shape.row_count(),
                 .columns = shape.columns.count,
                 .by_rows = by_rows,
                 .first = shape.start[kPlace],
                 .step = (by_rows ? shape.rows : shape.columns).strides[kPlace]};
  segments.clear();
  if (!plan.has[kGroups]) {
    segments.push_back(all);
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Grid<int64_t> labels, sheet.ReadLabels());
  if (labels.row_stride == 0 && labels.column_stride == 0) {
    all.first += *labels.data * group_stride;
    if (*labels.data >= 0) segments.push_back(all);
  } else if (by_rows && labels.column_stride == 0) {
    auto* const places = arena.Take<int64_t>(all.rows);
    for (int64_t r = 0; r < all.rows; ++r)
      places[r] = PlaceOf(*labels.At(r), group_stride, r * all.step);
    all.places = places;
    segments.push_back(all);
  } else {
    const int64_t alike = labels.row_stride == 0 ? all.rows : 1;
    auto* const places = arena.Take<int64_t>(all.rows / alike * all.columns);
    for (int64_t r = 0; r < all.rows; r += alike) {
      Segment rows = all;
      rows.row = r;
      rows.rows = alike;
      int64_t* const own = places + r * all.columns;
      if (by_rows) {
        rows.first += r * all.step;
        CutAlong(rows, labels.At(r), group_stride, own, segments);
        continue;
      }
      for (int64_t c = 0; c < all.columns; ++c)
        own[c] = PlaceOf(*labels.At(r, c), group_stride, c * all.step);
      rows.places = own;
      segments.push_back(rows);
    }
  }
  return absl::OkStatus();
}

}  // namespace sumac::sweep
