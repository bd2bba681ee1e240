// Guesses where a job on a host input would finish first, from rates measured at start and from the
// work that each device has already been given.

#ifndef SUMAC_CORE_ENGINE_PLACEMENT_H_
#define SUMAC_CORE_ENGINE_PLACEMENT_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "core/engine/self_check.h"

namespace sumac {

// What a job takes of a device that has nothing else to do, in seconds.
struct Rates {
  double per_job = 0;
  // In its place, for a sweep or a decoded input.
  double per_sweep = 0;
  // Of input and results. For a GPU, whose kernels are far quicker than its link, this is all.
  double per_byte = 0;
  // For each state that is folded; by StateKind.
  std::array<double, static_cast<size_t>(StateKind::kZeroCount) + 1> per_state_byte = {};
  // For each of a sweep's tallies: one that has a state for each output, or one that has bins.
  double per_tallied_element = 0;
  double per_binned_element = 0;

  double SecondsFor(const Plan& plan) const;
};

// Each runs a few jobs, for some tens of milliseconds in all.
absl::StatusOr<Rates> MeasureCpu(const RunQuery& cpu);
absl::StatusOr<Rates> MeasureGpu(const RunQuery& gpu);

// The seconds of work that a device has been given and has not finished. Thread-safe.
class Backlog {
 public:
  // Counts `seconds` until it is destroyed.
  class Entry {
   public:
    Entry(Backlog& backlog, double seconds);

   private:
    struct Remove {
      int64_t nanoseconds;

      void operator()(Backlog* backlog) const { backlog->nanoseconds_ -= nanoseconds; }
    };

    std::unique_ptr<Backlog, Remove> backlog_;
  };

  double seconds() const { return static_cast<double>(nanoseconds_.load()) * 1e-9; }

 private:
  std::atomic<int64_t> nanoseconds_ = 0;
};

// These decide, for a job that names no device, what no rate would change.
// Whether it is too small to count in the CPU's backlog.
bool IsTiny(const Plan& plan);
// Whether a GPU answers it as the CPU would, and with most of its threads.
bool SuitsGpu(const Plan& plan);
// Whether it can repay sending its input there.
bool WorthSending(const Plan& plan);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_PLACEMENT_H_
