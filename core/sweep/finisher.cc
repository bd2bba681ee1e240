#include "core/sweep/finisher.h"

#include <algorithm>
#include <cmath>

#include "absl/status/status_macros.h"
#include "core/ops/finish.h"
#include "core/sweep/pair_loops.h"

namespace sumac::sweep {
namespace {

constexpr int64_t kBatch = 256;

void Store(double value, const Finishing& f, std::byte* result, int64_t i) {
  if (f.result_scale == 0) return StoreFloat(value, f.dtype, result, i);
  StoreBits(static_cast<uint64_t>(Quantize({value}, f)), SizeOf(f.dtype), result, i);
}

// A quantile lies `share` of the way from the element of one rank to that of another.
struct Between {
  Between(double q, int64_t count, QuantileMethod method) {
    const double at = q * static_cast<double>(count - 1);
    low = static_cast<int64_t>(at);
    share = at - static_cast<double>(low);
    high = share == 0 ? low : low + 1;
    if (method == QuantileMethod::kLower) high = low;
    if (method == QuantileMethod::kHigher) low = high;
    if (method == QuantileMethod::kNearest) low = high = static_cast<int64_t>(std::nearbyint(at));
    if (method == QuantileMethod::kMidpoint) share = 0.5;
  }

  long double Of(long double a, long double b) const {
    if (a == b) return a;
    return std::isinf(a) || std::isinf(b) ? a + b : a + (b - a) * share;
  }

  int64_t low;
  int64_t high;
  double share;
};

class QuantileFinisher {
 public:
  QuantileFinisher(const Plan& plan, const ResultPlan& result, const Tallies& tallies,
                   const RankSources& sources)
      : plan_(plan),
        sweep_(*plan.sweep),
        result_(result),
        tally_(sweep_.tallies[result.state]),
        states_(reinterpret_cast<const int64_t*>(tallies[result.state])),
        kept_(reinterpret_cast<const int64_t*>(tallies[result.nan_count])),
        numbers_(reinterpret_cast<const int64_t*>(tallies[sweep_.numbers])),
        sources_(sources) {}

  void Finish(int64_t i, int64_t output, std::span<Tensor> results) {
    DigitSearch* const search = sources_.search;
    // With none, the answer is NaN.
    const int64_t count = sources_.pass > 0 ? search->count(output)
                          : kept_[i] == numbers_[i] && kept_[i] >= result_.min_count ? kept_[i]
                                                                                     : 0;
    FindRanks(count);
    const int64_t* const state = states_ + i * tally_.width;
    if (tally_.feed == Tally::kDigits) {
      if (sources_.pass == 0) search->Begin(output, count, ranks_);
      search->Narrow(output, sources_.pass, state);
      if (sources_.pass + 1 < sweep_.passes) return;
      search->Found(output, keys_);
    } else if (tally_.feed == Tally::kKeys && count > 0) {
      const int64_t size = sweep_.key_bytes();
      SelectKeys(size, sources_.keys + (*state - count) * size, count, ranks_, keys_);
    }
    if (tally_.feed == Tally::kSketch) {
      ReadSketch(state);
    } else {
      std::ranges::transform(keys_, elements_.begin(),
                             [this](uint64_t key) { return ElementOfKey(sweep_.dtype, key); });
    }
    Write(output, results);
  }

 private:
  void FindRanks(int64_t count) {
    if (std::exchange(count_, count) == count) return;
    between_.clear();
    ranks_.clear();
    for (size_t i = 0; count > 0 && i < sweep_.reduction.q.size(); ++i) {
      const Between& between =
          between_.emplace_back(sweep_.reduction.q[i], count, sweep_.reduction.method);
      ranks_.insert(ranks_.end(), {between.low, between.high});
    }
    std::ranges::sort(ranks_);
    ranks_.erase(std::ranges::unique(ranks_).begin(), ranks_.end());
    keys_.resize(ranks_.size());
    elements_.resize(ranks_.size());
  }

  void ReadSketch(const int64_t* counts) {
    int64_t bucket = 0;
    int64_t below = 0;
    for (size_t i = 0; i < ranks_.size(); ++i) {
      while (bucket + 1 < tally_.width && below + counts[bucket] <= ranks_[i])
        below += counts[bucket++];
      elements_[i] = sweep_.sketch.MiddleOf(bucket);
    }
  }

  void Write(int64_t output, std::span<Tensor> results) const {
    const auto element = [this](int64_t rank) {
      return elements_[std::ranges::lower_bound(ranks_, rank) - ranks_.begin()];
    };
    const int64_t quantiles = std::ssize(sweep_.reduction.q);
    const int64_t first = output + output / sweep_.outputs * (quantiles - 1) * sweep_.outputs;
    for (int64_t q = 0; q < quantiles; ++q) {
      const double value = between_.empty()
                               ? kNan
                               : static_cast<double>(between_[q].Of(element(between_[q].low),
                                                                    element(between_[q].high)));
      for (size_t i = 0; i < results.size(); ++i) {
        if (plan_.results[i].op != Op::kQuantile) continue;
        Store(value, result_.finishing, results[i].data.data(), first + q * sweep_.outputs);
      }
    }
  }

  const Plan& plan_;
  const SweepPlan& sweep_;
  const ResultPlan& result_;
  const Tally& tally_;
  const int64_t* states_;
  const int64_t* kept_;
  const int64_t* numbers_;
  const RankSources sources_;
  // The rest is for that many elements.
  int64_t count_ = 0;
  std::vector<Between> between_;
  std::vector<int64_t> ranks_;
  std::vector<uint64_t> keys_;
  std::vector<long double> elements_;
};

// The rest finish a batch of one result, whose first element is at `out`.

void FinishPairs(const ResultPlan& result, const Pair* pairs, const Pair* imaginary, int64_t count,
                 std::byte* out) {
  const Finishing f = result.finishing;
  double values[kBatch];
  FindPairLoops().finish(pairs, count, f.ending.divide, values);
  if (result.op == Op::kSumWeights) {
    for (int64_t i = 0; i < count; ++i)
      StoreFloat(pairs[i].weight.Value(), DType::kFloat64, out, i);
  } else if (imaginary != nullptr) {
    double others[kBatch];
    FindPairLoops().finish(imaginary, count, f.ending.divide, others);
    for (int64_t i = 0; i < count; ++i) StoreComplex({values[i], others[i]}, f.dtype, out, i);
  } else if (f.dtype == DType::kFloat32) {
    for (int64_t i = 0; i < count; ++i) StoreFloat(values[i], DType::kFloat32, out, i);
  } else {
    for (int64_t i = 0; i < count; ++i) Store(values[i], f, out, i);
  }
}

absl::Status FinishStates(const ResultPlan& result, const Tally& tally, const std::byte* states,
                          const int64_t* kept, int64_t count, std::byte* out) {
  // States are told how many elements there were, and how many of those they skipped.
  Finishing f = result.finishing;
  f.reduced = kept == nullptr ? 1 : kept[0];
  int64_t skipped[kBatch];
  const bool alike =
      kept == nullptr || (kept[0] > 0 && std::count(kept, kept + count, kept[0]) == count);
  if (!alike) {
    f.reduced = INT64_MAX;
    std::transform(kept, kept + count, skipped, [](int64_t some) { return INT64_MAX - some; });
  }
  const bool fits =
      cpu::FindStateKernel(tally.kind, tally.dtype)
          .finish(states, alike ? nullptr : reinterpret_cast<std::byte*>(skipped), count, f, out);
  return fits ? absl::OkStatus() : DoesNotFitError(result);
}

absl::Status FinishBatch(const SweepPlan& sweep, const ResultPlan& result, const Tallies& tallies,
                         int64_t done, int64_t count, std::byte* out) {
  const auto of = [&](int tally) {
    return tally < 0 ? nullptr : tallies[tally] + done * sweep.tallies[tally].bytes();
  };
  const Tally& tally = sweep.tallies[result.state];
  const std::byte* const states = of(result.state);
  const auto* const kept = reinterpret_cast<const int64_t*>(of(result.nan_count));
  if (tally.feed == Tally::kValues || tally.feed == Tally::kRootWeighted) {
    ABSL_RETURN_IF_ERROR(FinishStates(result, tally, states, kept, count, out));
  } else if (tally.kind == StateKind::kComplexSum) {
    FinishPairs(result, reinterpret_cast<const Pair*>(states),
                reinterpret_cast<const Pair*>(of(sweep.Find(Tally::kImaginaryPairs))), count, out);
  } else if (tally.feed == Tally::kWeightedBins) {
    std::transform(reinterpret_cast<const Total*>(states),
                   reinterpret_cast<const Total*>(states) + count * tally.width,
                   reinterpret_cast<double*>(out),
                   [](const Total& total) { return total.Value(); });
  } else if (result.op == Op::kSumWeights) {
    std::copy_n(reinterpret_cast<const int64_t*>(states), count, reinterpret_cast<double*>(out));
  } else {
    std::copy_n(states, count * tally.bytes(), out);
  }
  for (int64_t i = 0; result.min_count > 0 && i < count; ++i) {
    if (kept[i] < result.min_count) StoreFloat(kNan, result.spec.dtype, out, i);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Finish(const Plan& plan, const Tallies& tallies, int64_t first, int64_t count,
                    std::span<Tensor> results, const RankSources& ranks) {
  const SweepPlan& sweep = *plan.sweep;
  for (size_t r = 0; r < results.size() && ranks.pass == 0; ++r) {
    const ResultPlan& result = plan.results[r];
    const Tally& tally = sweep.tallies[result.state];
    std::byte* const out = results[r].data.data();
    if (plan.gives_states) {
      std::copy_n(tallies[r], count * tally.bytes(), out + first * tally.bytes());
      continue;
    }
    for (int64_t done = 0; done < count && result.op != Op::kQuantile; done += kBatch) {
      ABSL_RETURN_IF_ERROR(
          FinishBatch(sweep, result, tallies, done, std::min(kBatch, count - done),
                      out + (first + done) * tally.width * SizeOf(result.spec.dtype)));
    }
  }
  const auto quantile = std::ranges::find(plan.results, Op::kQuantile, &ResultPlan::op);
  if (quantile == plan.results.end()) return absl::OkStatus();
  QuantileFinisher finisher(plan, *quantile, tallies, ranks);
  for (int64_t i = 0; i < count; ++i) finisher.Finish(i, first + i, results);
  return absl::OkStatus();
}

}  // namespace sumac::sweep
