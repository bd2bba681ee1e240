#include "core/backend/phase_clock.h"

#include <algorithm>
#include <utility>

namespace sumac {
namespace {

thread_local const std::shared_ptr<PhaseClock>* current_clock = nullptr;
thread_local Activity current_activity = Activity::kNone;

PhaseClock* CurrentClock() { return current_clock == nullptr ? nullptr : current_clock->get(); }

void SwitchTo(Activity activity) {
  const Activity before = std::exchange(current_activity, activity);
  if (PhaseClock* const clock = CurrentClock(); clock != nullptr && before != activity) {
    clock->Change(before, activity);
  }
}

}  // namespace

std::shared_ptr<PhaseClock> PhaseClock::Current() {
  return current_clock == nullptr ? nullptr : *current_clock;
}

void PhaseClock::Advance() {
  const Clock::time_point now = Clock::now();
  const double seconds = Seconds(now - std::exchange(counted_until_, now));
  const auto [none, queued, computing, decoding, reading, awaiting_read] = counts_;
  const int threads = queued + computing + decoding + reading;
  if (threads == 0) {
    phases_.*(awaiting_read > 0 ? &Phases::read : idle_) += seconds;
    return;
  }
  const double share = seconds / threads;
  phases_.queue += queued * share;
  phases_.compute += computing * share;
  phases_.decode += decoding * share;
  phases_.read += reading * share;
}

void PhaseClock::SetIdlePhase(Phase phase) {
  const std::lock_guard lock(mutex_);
  if (phase == idle_) return;
  Advance();
  idle_ = phase;
}

void PhaseClock::Change(Activity from, Activity to) {
  const std::lock_guard lock(mutex_);
  Advance();
  --counts_[static_cast<size_t>(from)];
  ++counts_[static_cast<size_t>(to)];
}

void PhaseClock::Move(Phase from, Phase to, double seconds) {
  const std::lock_guard lock(mutex_);
  Advance();
  seconds = std::min(seconds, phases_.*from);
  phases_.*from -= seconds;
  phases_.*to += seconds;
}

Phases PhaseClock::Read() {
  const std::lock_guard lock(mutex_);
  Advance();
  return phases_;
}

ClockScope::ClockScope(const std::shared_ptr<PhaseClock>& clock)
    : ClockScope(clock, clock.get() == CurrentClock() ? current_activity : Activity::kNone) {}

ClockScope::ClockScope(const std::shared_ptr<PhaseClock>& clock, Activity doing)
    : outer_clock_(std::exchange(current_clock, &clock)),
      outer_activity_(std::exchange(current_activity, doing)) {}

ClockScope::~ClockScope() {
  current_clock = outer_clock_;
  current_activity = outer_activity_;
}

ActivityScope::ActivityScope(Activity activity) : outer_(current_activity) {
  const bool off_cpu = outer_ == Activity::kNone || outer_ == Activity::kAwaitingRead;
  SwitchTo(activity == Activity::kReading && off_cpu ? Activity::kAwaitingRead : activity);
}

ActivityScope::~ActivityScope() { SwitchTo(outer_); }

}  // namespace sumac
