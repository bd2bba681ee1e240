#include "core/cuda/sweep.h"

#include <utility>

namespace sumac::cuda {

bool Sweep::Try(absl::FunctionRef<absl::StatusOr<bool>()> turn) {
  status_.Update(pipeline_.MayGoOn(stop_.get()));
  if (status_.ok() && !pass_)
    status_ = pass_.emplace(pipeline_, std::move(plan_), sweep_, queued_).Start();
  const absl::StatusOr<bool> more = status_.ok() ? turn() : status_;
  status_ = more.status();
  return more.value_or(false);
}

void Sweep::FoldFrom(int64_t box, SweepSlab slab, Stream::Folded folded) {
  pipeline_.Post([self = shared_from_this(), box, slab = std::move(slab),
                  folded = std::move(folded)]() mutable {
    if (self->Try([&] { return self->pass_->Fold(slab, box); })) {
      return self->FoldFrom(box + 1, std::move(slab), std::move(folded));
    }
    std::move(folded)(self->status_);
  });
}

void Sweep::Close(absl::Status so_far, Done done) {
  pipeline_.Post(
      [self = shared_from_this(), so_far = std::move(so_far), done = std::move(done)]() mutable {
        self->status_.Update(so_far);
        if (self->Try([&] { return self->pass_->Finish(); }))
          return self->Close({}, std::move(done));
        absl::StatusOr<Outcome> outcome = Outcome();
        if (self->status_.ok()) {
          outcome = self->pass_->TakeOutcome();
        } else {
          outcome = self->status_;
        }
        self->pass_.reset();
        std::move(done)(std::move(outcome));
      });
}

}  // namespace sumac::cuda
