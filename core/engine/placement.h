// Guesses where a job on a host input would finish first, from rates measured at start and from the
// work that each device has already been given.

#ifndef SUMAC_CORE_ENGINE_PLACEMENT_H_
#define SUMAC_CORE_ENGINE_PLACEMENT_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "core/backend/backend.h"

namespace sumac {

// What a job takes of a device that has nothing else to do, in seconds.
struct Rates {
  double per_job = 0;
  // Of input and results. For a GPU, whose kernels are far quicker than its link, this is all.
  double per_byte = 0;
  // For each state that is folded; by StateKind.
  std::array<double, static_cast<size_t>(StateKind::kZeroCount) + 1> per_state_byte = {};

  double SecondsFor(const Plan& plan) const;
};

// Each runs a few jobs, for some tens of milliseconds in all.
absl::StatusOr<Rates> MeasureCpu(Backend& cpu);
absl::StatusOr<Rates> MeasureGpu(Backend& gpu);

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

// Whether `plan` is too small for a GPU ever to be chosen for it, whatever the CPU's backlog.
bool StaysOnCpu(const Plan& plan);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_PLACEMENT_H_
