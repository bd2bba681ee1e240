#include "core/engine/placement.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/engine/self_check.h"
#include "core/ops/descriptor.h"

namespace sumac {
namespace {

// A core reduces this much in about the time that a GPU takes to answer at all.
constexpr int64_t kLeastGpuBytes = 1 << 20;
// Enough to keep many cores busy, and to be more than their private caches hold.
constexpr int64_t kSampleBytes = 16 << 20;
// No backlog needs to count further, and many such jobs add up in 64 bits.
constexpr double kLongestJobSeconds = 1e4;

// The quickest of `tries` runs: the others were disturbed, or were the first.
absl::StatusOr<double> Time(Backend& backend, const Plan& plan, const Buffer& sample, int tries) {
  double least = INFINITY;
  for (int i = 0; i < tries; ++i) {
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(RunAndWait(backend, plan, sample.span()).status());
    least = std::min(least, Seconds(Clock::now() - start));
  }
  return least;
}

absl::StatusOr<Plan> SamplePlan(Op op, DType dtype, int64_t bytes) {
  return MakePlan({dtype, {bytes / SizeOf(dtype)}}, {.ops = {op}});
}

// Its bytes are unremarkable numbers in any dtype.
absl::StatusOr<Buffer> MakeSample() {
  ABSL_ASSIGN_OR_RETURN(Buffer sample, Buffer::Allocate(kSampleBytes));
  std::ranges::fill(sample.span(), std::byte{0x3f});
  return sample;
}

}  // namespace

double Rates::SecondsFor(const Plan& plan) const {
  const auto input = static_cast<double>(plan.input.bytes());
  double seconds = per_job + per_byte * (input + static_cast<double>(plan.result_bytes()));
  for (const StateKind kind : plan.states) {
    seconds += per_state_byte[static_cast<size_t>(kind)] * input;
  }
  return seconds;
}

absl::StatusOr<Rates> MeasureCpu(Backend& cpu) {
  ABSL_ASSIGN_OR_RETURN(Buffer sample, MakeSample());
  // A zero at the end, so that an integer product fits.
  std::ranges::fill(sample.span().last(sizeof(int32_t)), std::byte{0});
  Rates rates;
  // Each kind of state is timed on the first of these dtypes that has it.
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kComplex64}) {
    for (const Op op : kAllOps) {
      const absl::StatusOr<Plan> plan = SamplePlan(op, dtype, kSampleBytes);
      if (!plan.ok()) continue;
      double& rate = rates.per_state_byte[static_cast<size_t>(plan->states[0])];
      if (rate != 0) continue;
      ABSL_ASSIGN_OR_RETURN(const double seconds, Time(cpu, *plan, sample, 2));
      rate = seconds / kSampleBytes;
    }
  }
  return rates;
}

absl::StatusOr<Rates> MeasureGpu(Backend& gpu) {
  ABSL_ASSIGN_OR_RETURN(const Buffer sample, MakeSample());
  ABSL_ASSIGN_OR_RETURN(const Plan tiny, SamplePlan(Op::kSum, DType::kFloat32, sizeof(float)));
  ABSL_ASSIGN_OR_RETURN(const Plan large, SamplePlan(Op::kSum, DType::kFloat32, kSampleBytes));
  Rates rates;
  ABSL_ASSIGN_OR_RETURN(rates.per_job, Time(gpu, tiny, sample, 3));
  ABSL_ASSIGN_OR_RETURN(const double seconds, Time(gpu, large, sample, 3));
  rates.per_byte = std::max(seconds - rates.per_job, 0.0) / kSampleBytes;
  return rates;
}

Backlog::Entry::Entry(Backlog& backlog, double seconds)
    : backlog_(&backlog, {static_cast<int64_t>(std::min(seconds, kLongestJobSeconds) * 1e9)}) {
  backlog.nanoseconds_ += backlog_.get_deleter().nanoseconds;
}

bool StaysOnCpu(const Plan& plan) { return plan.input.bytes() < kLeastGpuBytes; }

}  // namespace sumac
