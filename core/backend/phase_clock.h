// Shares the wall time of one call out among its phases, whichever threads work for it.
//
// At each moment the call's threads that are on a CPU, or queued for one, share the time equally.
// If there are none, it is `read` while a read is under way, and else whatever the call is waiting
// for. So a slow store shows only while the workers have nothing to do, and the phases add up to
// the call's time.
//
// Each thread knows the clock that it works for, and the pools pass that on with the work.

#ifndef SUMAC_CORE_BACKEND_PHASE_CLOCK_H_
#define SUMAC_CORE_BACKEND_PHASE_CLOCK_H_

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "core/backend/job.h"

namespace sumac {

// What one thread, or one piece of work that waits for a thread, is doing for a call.
enum class Activity : uint8_t { kNone, kQueued, kComputing, kDecoding, kReading, kAwaitingRead };

// Thread-safe. It runs from construction.
class PhaseClock {
 public:
  // One of the members of Phases.
  using Phase = double Phases::*;

  // This thread's; null if it has none.
  static std::shared_ptr<PhaseClock> Current();

  // For the time in which none of the call's work is under way.
  void SetIdlePhase(Phase phase);
  void Change(Activity from, Activity to);
  // For time that only later turns out to have been of another kind.
  void Move(Phase from, Phase to, double seconds);
  Phases Read();

 private:
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::mutex mutex_;
  Clock::time_point counted_until_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  Phase idle_ ABSL_GUARDED_BY(mutex_) = &Phases::queue;
  // By activity.
  std::array<int, 6> counts_ ABSL_GUARDED_BY(mutex_) = {};
  Phases phases_ ABSL_GUARDED_BY(mutex_);
};

// While it lives, this thread works for `clock`, which may be null and must outlive it.
class ClockScope {
 public:
  explicit ClockScope(const std::shared_ptr<PhaseClock>& clock);
  // For a pool's work, which the clock has been told is `doing` that.
  ClockScope(const std::shared_ptr<PhaseClock>& clock, Activity doing);
  ClockScope(const ClockScope&) = delete;
  ClockScope& operator=(const ClockScope&) = delete;
  ~ClockScope();

 private:
  const std::shared_ptr<PhaseClock>* outer_clock_;
  Activity outer_activity_;
};

// While it lives, this thread is doing `activity` for its clock, if it has one. A thread that held
// no CPU for the call, and now reads, counts as awaiting that read.
class ActivityScope {
 public:
  explicit ActivityScope(Activity activity);
  ActivityScope(const ActivityScope&) = delete;
  ActivityScope& operator=(const ActivityScope&) = delete;
  ~ActivityScope();

 private:
  Activity outer_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_BACKEND_PHASE_CLOCK_H_
