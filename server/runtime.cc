#include "server/runtime.h"

#include <utility>

#include "server/telemetry/log.h"

namespace sumac::server {
namespace {

Readings Read(const Runtime& runtime) {
  return {.requests_in_flight = runtime.calls.size(),
          .waiting_calls = runtime.gate.waiters() + runtime.budget.waiters(),
          .queued_jobs = runtime.engine->queued_jobs() + runtime.budget.waiters(),
          .memory_used_bytes = runtime.budget.used(),
          .memory_limit_bytes = runtime.budget.limit(),
          .stored_bytes = runtime.store.bytes(),
          .store_limit_bytes = runtime.flags.store_limit,
          .certificate_expiry = runtime.certificate_expiry,
          .failed_reloads = runtime.failed_reloads,
          .dropped_log_lines = DroppedLogLines(),
          .gpus = runtime.engine->gpus(),
          .mounts = runtime.mounts.traffic()};
}

}  // namespace

CallList::Position CallList::Add(std::shared_ptr<Call> call) {
  const std::lock_guard lock(mutex_);
  return calls_.insert(calls_.end(), std::move(call));
}

std::shared_ptr<Call> CallList::Remove(Position position) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Call> call = std::move(*position);
  calls_.erase(position);
  return call;
}

std::vector<std::shared_ptr<Call>> CallList::All() const {
  const std::lock_guard lock(mutex_);
  return {calls_.begin(), calls_.end()};
}

int64_t CallList::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(calls_);
}

Runtime::Runtime(Flags flags, std::unique_ptr<Engine> engine, Mounts mounts)
    : flags(std::move(flags)),
      engine(std::move(engine)),
      mounts(std::move(mounts)),
      budget(this->flags.memory_limit, this->flags.max_waiting_calls),
      store(budget, this->flags.store_limit),
      gate(budget, {.max_message_size = this->flags.max_message_size,
                    .stream_window = this->flags.stream_window,
                    .max_waiters = this->flags.max_waiting_calls}),
      metrics(this->engine->simd_target(), [this] { return Read(*this); }) {}

}  // namespace sumac::server
