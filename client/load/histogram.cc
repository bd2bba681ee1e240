#include "client/load/histogram.h"

#include <algorithm>
#include <cmath>
#include <new>

#include "hdr/hdr_histogram.h"

namespace sumac::load {
namespace {

// The histogram counts nanoseconds.
constexpr double kPerSecond = 1e9;
constexpr int64_t kHighest = int64_t{30} * 24 * 3600 * 1'000'000'000;
constexpr int kDigits = 3;
// As many as a terminal has room for.
constexpr int kBins = 12;
constexpr double kQuantilesPerNine = 16;

hdr_histogram* Allocate() {
  hdr_histogram* counts = nullptr;
  if (hdr_init(1, kHighest, kDigits, &counts) != 0) throw std::bad_alloc();
  return counts;
}

std::vector<Distribution::Bin> Bins(const hdr_histogram& counts, double min, double max) {
  const double low = std::max(min, 1 / kPerSecond);
  const double span = std::log(std::max(max / low, 1.01));
  std::vector<Distribution::Bin> bins;
  for (int i = 0; i < kBins; ++i) {
    bins.push_back({low * std::exp(span * i / kBins), low * std::exp(span * (i + 1) / kBins), 0});
  }
  hdr_iter at;
  hdr_iter_recorded_init(&at, &counts);
  while (hdr_iter_next(&at)) {
    const double seconds = std::max(at.highest_equivalent_value / kPerSecond, low);
    bins[std::min(static_cast<int>(std::log(seconds / low) / span * kBins), kBins - 1)].count +=
        at.count;
  }
  return bins;
}

}  // namespace

Histogram::Histogram() : counts_(Allocate(), hdr_close) {}

void Histogram::Record(Seconds time) {
  const double ticks = time.count() > 0 ? std::min<double>(time.count() * kPerSecond, kHighest) : 0;
  hdr_record_value(counts_.get(), std::llround(ticks));
}

void Histogram::Reset() { hdr_reset(counts_.get()); }

int64_t Histogram::count() const { return counts_->total_count; }

double Histogram::Percentile(double percentile) const {
  if (count() == 0) return 0;
  // The library rounds a rank to the nearest, and so would leave the slowest of 60 out of the p99.
  const double rank = std::max(std::ceil(percentile / 100 * count() - 1e-6), 1.0);
  return hdr_value_at_percentile(counts_.get(), 100 * rank / count()) / kPerSecond;
}

Distribution Histogram::Summarize() const {
  if (count() == 0) return {};
  Distribution all = {.count = count(),
                      .min = Percentile(0),
                      .mean = hdr_mean(counts_.get()) / kPerSecond,
                      .p50 = Percentile(50),
                      .p90 = Percentile(90),
                      .p99 = Percentile(99),
                      .p999 = Percentile(99.9),
                      .max = Percentile(100)};
  const int steps = static_cast<int>(std::log10(count()) * kQuantilesPerNine);
  for (int step = 0; step <= steps; ++step) {
    const double percentile = 100 - 100 * std::pow(10, -step / kQuantilesPerNine);
    all.curve.push_back({percentile, Percentile(percentile)});
  }
  all.bins = Bins(*counts_, all.min, all.max);
  return all;
}

}  // namespace sumac::load
