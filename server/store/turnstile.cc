#include "server/store/turnstile.h"

#include <utility>

namespace sumac::server {

void Turnstile::Enter(Admitted admitted) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(admitted));
  }
  AdmitNext();
}

void Turnstile::AdmitNext() {
  const std::shared_ptr<Turnstile> self = shared_from_this();
  const auto leave = [self](const void* /*pass*/) {
    {
      const std::lock_guard lock(self->mutex_);
      self->taken_ = false;
    }
    self->AdmitNext();
  };
  std::unique_lock lock(mutex_);
  if (std::exchange(admitting_, true)) return;
  while (!taken_ && !waiting_.empty()) {
    taken_ = true;
    Admitted next = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    std::exchange(next, nullptr)(Pass(this, leave));
    lock.lock();
  }
  admitting_ = false;
}

}  // namespace sumac::server
