#include "server/housekeeper.h"

#include <algorithm>
#include <functional>

#include "core/tensor/buffer.h"
#include "server/admission/system_memory.h"
#include "server/transport/call.h"

namespace sumac::server {
namespace {

using std::chrono::milliseconds;

// A fast link brings about 25 MiB in a busy tick.
constexpr milliseconds kBusyTick(10);
constexpr milliseconds kIdleTick(50);
// A server that has had no call for this long ticks slowly, and hands its freed memory back.
constexpr milliseconds kIdleTime(2000);
// Freed memory is handed back once there may be this much of it.
constexpr int64_t kWorthReturning = 32 << 20;
// How far the process may grow beyond the budget before calls are turned away.
constexpr int64_t kSlack = 48 << 20;

}  // namespace

Housekeeper::Housekeeper(Runtime& runtime)
    : runtime_(runtime),
      resident_at_start_(ResidentBytes()),
      thread_([this](const std::stop_token& stop) { Loop(stop); }) {}

void Housekeeper::Loop(const std::stop_token& stop) {
  Clock::time_point busy_at;
  Clock::time_point swept_at;
  while (!stop.stop_requested()) {
    const Clock::time_point now = Clock::now();
    if (runtime_.live_calls > 0) busy_at = now;
    const bool idle = now - busy_at >= kIdleTime;
    if (runtime_.gate.Tick(now, WatchMemory(now, idle))) ReturnFreedMemory();
    if (now - swept_at >= kIdleTick) {
      swept_at = now;
      for (const std::shared_ptr<Call>& call : runtime_.calls.All()) call->CheckTime(now);
      runtime_.store.Expire();
      runtime_.directories.Expire(now);
    }
    std::this_thread::sleep_for(idle ? kIdleTick : kBusyTick);
  }
}

// The cache of directories has a limit of its own.
int64_t Housekeeper::Growth() const {
  return ResidentBytes() - resident_at_start_ - runtime_.directories.bytes();
}

int64_t Housekeeper::WatchMemory(Clock::time_point now, bool idle) {
  int64_t growth = Growth();
  const int64_t limit = runtime_.budget.limit();
  growth_after_return_ = std::min(growth_after_return_, growth);
  const bool near_limit = growth > limit && growth > growth_after_return_ + kWorthReturning;
  const bool unused =
      idle && now - returned_at_ >= kIdleTime && growth > runtime_.budget.used() + kWorthReturning;
  if (!near_limit && !unused && growth <= limit + kSlack) return growth;
  ReturnFreedMemory();
  returned_at_ = now;
  growth = growth_after_return_ = Growth();
  if (growth > limit + kSlack) runtime_.gate.Shed(growth - limit - kSlack);
  return growth;
}

}  // namespace sumac::server
