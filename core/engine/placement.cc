#include "core/engine/placement.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/backend/job.h"
#include "core/ops/descriptor.h"
#include "core/plan/sweep_plan.h"

namespace sumac {
namespace {

// A core reduces this much in about the time that a GPU takes to answer at all.
constexpr int64_t kLeastGpuBytes = 1 << 20;
// Each of a GPU's threads needs states for all groups, so with more than this few have work.
constexpr int64_t kMostGpuGroups = 4096;
// Enough to keep many cores busy, and to be more than their private caches hold.
constexpr int64_t kSampleBytes = 16 << 20;
// No backlog needs to count further, and many such jobs add up in 64 bits.
constexpr double kLongestJobSeconds = 1e4;

// The quickest of `tries` runs: the others were disturbed, or were the first.
absl::StatusOr<double> Time(const RunQuery& run, const absl::StatusOr<ResolvedQuery>& query,
                            int tries) {
  ABSL_RETURN_IF_ERROR(query.status());
  double least = INFINITY;
  for (int i = 0; i < tries; ++i) {
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(run(*query).status());
    least = std::min(least, Seconds(Clock::now() - start));
  }
  return least;
}

absl::StatusOr<ResolvedQuery> SampleQuery(const Buffer& sample, Reduction reduction, int64_t bytes,
                                          DType dtype = DType::kFloat32) {
  return Resolve(BlockIn(sample, {dtype, {bytes / SizeOf(dtype)}}), {{}, std::move(reduction)});
}

Reduction LeastSweep() { return {.ops = {Op::kSum}, .absolute = true}; }

// Its bytes are unremarkable numbers in any dtype.
absl::StatusOr<Buffer> MakeSample() {
  ABSL_ASSIGN_OR_RETURN(Buffer sample, Buffer::Allocate(kSampleBytes));
  std::ranges::fill(sample.span(), std::byte{0x3f});
  return sample;
}

}  // namespace

double Rates::SecondsFor(const Plan& plan) const {
  const auto input = static_cast<double>(plan.input.bytes());
  double seconds = plan.sweep != nullptr || plan.decoder != nullptr ? per_sweep : per_job;
  seconds += per_byte * (input + static_cast<double>(plan.result_bytes()));
  for (size_t i = 0; plan.sweep != nullptr && i < plan.sweep->tallies.size(); ++i) {
    seconds += static_cast<double>(plan.input.elements()) *
               (plan.sweep->tallies[i].width > 1 ? per_binned_element : per_tallied_element);
  }
  for (const StateKind kind : plan.states) {
    seconds += per_state_byte[static_cast<size_t>(kind)] * input;
  }
  return seconds;
}

absl::StatusOr<Rates> MeasureCpu(const RunQuery& cpu) {
  ABSL_ASSIGN_OR_RETURN(Buffer sample, MakeSample());
  // A zero at the end, so that an integer product fits.
  std::ranges::fill(sample.span().last(sizeof(int32_t)), std::byte{0});
  Rates rates;
  // Each kind of state is timed on the first of these dtypes that has it.
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kComplex64}) {
    for (const Op op : kAllOps) {
      const auto query = SampleQuery(sample, {.ops = {op}}, kSampleBytes, dtype);
      if (!query.ok()) continue;
      double& rate = rates.per_state_byte[static_cast<size_t>(query->plan.states[0])];
      if (rate != 0) continue;
      ABSL_ASSIGN_OR_RETURN(const double seconds, Time(cpu, query, 2));
      rate = seconds / kSampleBytes;
    }
  }
  const auto per_element = [&](Reduction reduction) -> absl::StatusOr<double> {
    ABSL_ASSIGN_OR_RETURN(const double seconds,
                          Time(cpu, SampleQuery(sample, std::move(reduction), kSampleBytes), 2));
    return seconds * sizeof(float) / kSampleBytes;
  };
  ABSL_ASSIGN_OR_RETURN(rates.per_tallied_element, per_element(LeastSweep()));
  ABSL_ASSIGN_OR_RETURN(rates.per_binned_element,
                        per_element({.ops = {Op::kHistogram}, .bins = {0, 1, 2}}));
  return rates;
}

absl::StatusOr<Rates> MeasureGpu(const RunQuery& gpu) {
  ABSL_ASSIGN_OR_RETURN(const Buffer sample, MakeSample());
  const auto time = [&](Reduction reduction, int64_t bytes) {
    return Time(gpu, SampleQuery(sample, std::move(reduction), bytes), 3);
  };
  // Enough that a sweep launches all of its kernels.
  constexpr int64_t kTinyBytes = 4 << 10;
  Rates rates;
  ABSL_ASSIGN_OR_RETURN(rates.per_job, time({.ops = {Op::kSum}}, kTinyBytes));
  ABSL_ASSIGN_OR_RETURN(rates.per_sweep, time(LeastSweep(), kTinyBytes));
  ABSL_ASSIGN_OR_RETURN(const double seconds, time({.ops = {Op::kSum}}, kSampleBytes));
  rates.per_byte = std::max(seconds - rates.per_job, 0.0) / kSampleBytes;
  return rates;
}

Backlog::Entry::Entry(Backlog& backlog, double seconds)
    : backlog_(&backlog, {static_cast<int64_t>(std::min(seconds, kLongestJobSeconds) * 1e9)}) {
  backlog.nanoseconds_ += backlog_.get_deleter().nanoseconds;
}

bool IsTiny(const Plan& plan) { return plan.input.bytes() < kLeastGpuBytes; }

bool SuitsGpu(const Plan& plan) {
  const SweepPlan* const sweep = plan.sweep.get();
  if (sweep == nullptr) return true;
  const int weighted_bins = sweep->Find(Tally::kWeightedBins);
  const int64_t bins = weighted_bins < 0 ? 1 : sweep->tallies[weighted_bins].width;
  return sweep->Find(Tally::kKeys) < 0 && sweep->groups * bins <= kMostGpuGroups;
}

bool WorthSending(const Plan& plan) {
  if (IsTiny(plan)) return false;
  if (plan.sweep == nullptr && plan.decoder == nullptr) return true;
  // All of its states come back, and one thread finishes them.
  constexpr int64_t kElementsForState = 64;
  int64_t states = std::ssize(plan.states);
  for (size_t i = 0; plan.sweep != nullptr && i < plan.sweep->tallies.size(); ++i) {
    states += plan.sweep->tallies[i].width;
  }
  return plan.outputs * states <= plan.input.elements() / kElementsForState;
}

}  // namespace sumac
