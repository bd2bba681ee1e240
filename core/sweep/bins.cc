#include "core/sweep/bins.h"

#include <algorithm>
#include <cmath>

#include "core/sweep/count_line.h"

namespace sumac::sweep {
namespace {

constexpr int32_t kNoBin = -1;

// `find(values, count, bins)` takes the elements of `plane`, which are Ts.
template <class T, class Find>
Grid<int32_t> BinsOf(Sheet& sheet, const Plane& plane, Find find) {
  const Plane bins = sheet.Converted(
      plane, DType::kInt32, [&](int64_t, const std::byte* in, int64_t count, std::byte* out) {
        find(reinterpret_cast<const T*>(in), count, reinterpret_cast<int32_t*>(out));
      });
  return sheet.Filled(bins, sheet.Allowed(), &kNoBin).template As<int32_t>();
}

}  // namespace

HistogramBins::HistogramBins(std::span<const double> edges) : edges_(edges) {
  if (edges.empty()) return;
  const double scale = static_cast<double>(edges.size() - 1) / (edges.back() - edges.front());
  for (size_t i = 0; i < edges.size(); ++i) {
    const double off = std::abs((edges[i] - edges.front()) * scale - static_cast<double>(i));
    if (std::isnan(off) || off > kNearEdge / 4) return;
  }
  scale_ = scale;
}

template <class T>
int32_t HistogramBins::Search(T x) const {
  if (std::isnan(x) || x < edges_.front() || x > edges_.back()) return kNoBin;
  // The last bin that begins at or below it, found without branches.
  const double* first = edges_.data();
  for (size_t left = edges_.size() - 1; left > 1; left -= left / 2) {
    first += first[left / 2] <= x ? left / 2 : 0;
  }
  return static_cast<int32_t>(first - edges_.data());
}

void HistogramBins::OfDoubles(const double* values, int64_t count, int32_t* bins) const {
  if (scale_ == 0) {
    std::transform(values, values + count, bins, [this](double x) { return Search(x); });
    return;
  }
  const auto last = static_cast<int32_t>(edges_.size() - 1);
  constexpr int64_t kBlock = 256;
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t end = std::min(start + kBlock, count);
    if (FindLoops().guess_bins(values + start, end - start, edges_.front(), scale_, last,
                               bins + start))
      continue;
    for (int64_t i = start; i < end; ++i) {
      if (bins[i] >= kNoBin) continue;
      const int32_t edge = -2 - bins[i];
      const bool below = values[i] < edges_[edge] || (edge == last && values[i] == edges_[edge]);
      bins[i] = below ? edge - 1 : edge == last ? kNoBin : edge;
    }
  }
}

Grid<int32_t> HistogramBins::Of(Sheet& sheet) const {
  // No double holds these exactly.
  const auto exactly = [this]<class T>(const T* values, int64_t count, int32_t* bins) {
    std::transform(values, values + count, bins, [this](T x) { return Search<long double>(x); });
  };
  const Plane& values = sheet.values();
  if (values.dtype == DType::kInt64) return BinsOf<int64_t>(sheet, values, exactly);
  if (values.dtype == DType::kUint64) return BinsOf<uint64_t>(sheet, values, exactly);
  return BinsOf<double>(
      sheet, sheet.Doubles(values),
      [this](const double* x, int64_t count, int32_t* bins) { OfDoubles(x, count, bins); });
}

Grid<int32_t> SketchBuckets(const SketchScale& scale, Sheet& sheet) {
  return BinsOf<double>(sheet, sheet.Doubles(sheet.values()),
                        [scale](const double* values, int64_t count, int32_t* bins) {
                          std::transform(values, values + count, bins, [scale](double x) {
                            return std::isnan(x) ? kNoBin : static_cast<int32_t>(scale.BucketOf(x));
                          });
                        });
}

void CountBins(const Grid<int32_t>& bins, const Segment& segment, int64_t width, int64_t* counts) {
  const int64_t length = segment.length();
  segment.ForEachOutput([&](int64_t i, int64_t place) {
    CountLine(segment.LineOf(bins, i), length, width, counts + place * width);
  });
}

void WeighBins(const Grid<int32_t>& bins, const Grid<double>& weights, const Segment& segment,
               int64_t width, Total* totals) {
  const int64_t length = segment.length();
  segment.ForEachOutput([&](int64_t i, int64_t place) {
    Total* const own = totals + place * width;
    const auto line = segment.LineOf(bins, i);
    const auto weight = segment.LineOf(weights, i);
    for (int64_t j = 0; j < length; ++j) {
      if (line[j] >= 0) own[line[j]] = own[line[j]] + Total{weight[j]};
    }
  });
}

}  // namespace sumac::sweep
