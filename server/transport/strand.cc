#include "server/transport/strand.h"

#include <deque>
#include <utility>

namespace sumac::server {

void Strand::Run(Step step) {
  {
    const std::lock_guard lock(mutex_);
    steps_.push_back(std::move(step));
    if (std::exchange(taken_, true)) return;
  }
  // The strands that this thread has taken on, the one that it is running first.
  thread_local std::deque<std::shared_ptr<Strand>> taken;
  taken.push_back(shared_from_this());
  if (taken.size() > 1) return;
  while (!taken.empty()) {
    if (taken.front()->RunSteps()) taken.push_back(std::move(taken.front()));
    // A strand's destructor may give steps to others, so it runs while its slot is still there.
    taken.front().reset();
    taken.pop_front();
  }
}

bool Strand::RunSteps() {
  absl::InlinedVector<Step, 2> steps;
  {
    const std::lock_guard lock(mutex_);
    steps.swap(steps_);
  }
  for (Step& step : steps) std::exchange(step, nullptr)();
  const std::lock_guard lock(mutex_);
  taken_ = !steps_.empty();
  return taken_;
}

}  // namespace sumac::server
