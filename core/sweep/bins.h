// Finds the bin of each value of a sheet, and counts them.

#ifndef SUMAC_CORE_SWEEP_BINS_H_
#define SUMAC_CORE_SWEEP_BINS_H_

#include <cstdint>
#include <span>

#include "core/ops/wide.h"
#include "core/sweep/sheet.h"

namespace sumac::sweep {

// These give -1 for a value that is in none, or that is left out.

class HistogramBins {
 public:
  // `edges` must outlive it.
  explicit HistogramBins(std::span<const double> edges);

  Grid<int32_t> Of(Sheet& sheet) const;

 private:
  template <class T>
  int32_t Search(T x) const;
  void OfDoubles(const double* values, int64_t count, int32_t* bins) const;

  std::span<const double> edges_;
  // Bins for each unit, if the edges are evenly spaced; else 0.
  double scale_ = 0;
};

Grid<int32_t> SketchBuckets(const SketchScale& scale, Sheet& sheet);

// Each output has `width` counts, or totals of weights.
void CountBins(const Grid<int32_t>& bins, const Segment& segment, int64_t width, int64_t* counts);
void WeighBins(const Grid<int32_t>& bins, const Grid<double>& weights, const Segment& segment,
               int64_t width, Total* totals);

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_BINS_H_
