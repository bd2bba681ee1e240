// Lengths of time, counted in an HdrHistogram and then summarized.

#ifndef SUMAC_CLIENT_LOAD_HISTOGRAM_H_
#define SUMAC_CLIENT_LOAD_HISTOGRAM_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "client/load/options.h"

struct hdr_histogram;

namespace sumac::load {

// In seconds, never below the true value and at most 0.1% above it. All are 0 if `count` is.
struct Distribution {
  struct Quantile {
    double percentile;
    double seconds;
  };
  struct Bin {
    double low;
    double high;
    int64_t count;
  };

  int64_t count = 0;
  double min = 0;
  double mean = 0;
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
  double p999 = 0;
  double max = 0;
  // From 0 up, closer together toward the tail, for as far as `count` can tell them apart.
  std::vector<Quantile> curve;
  // From `min` to `max`, of equal width on a logarithmic scale.
  std::vector<Bin> bins;
};

// Whether at least one of `count` samples lies beyond that percentile. If not, it is only the
// slowest.
inline bool Supports(int64_t count, double percentile) {
  return static_cast<double>(count) * (100 - percentile) > 100 - 1e-6;
}

// Of a fixed size, about 330 KiB. Not thread-safe.
class Histogram {
 public:
  Histogram();

  // Takes any value: those outside 0 to 30 days count as the nearer end, and NaN as 0.
  void Record(Seconds time);
  void Reset();

  int64_t count() const;
  double Percentile(double percentile) const;
  Distribution Summarize() const;

 private:
  std::unique_ptr<hdr_histogram, void (*)(hdr_histogram*)> counts_;
};

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_HISTOGRAM_H_
