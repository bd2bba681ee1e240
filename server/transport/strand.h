// Runs the steps of one call one at a time, on whichever threads bring them.

#ifndef SUMAC_SERVER_TRANSPORT_STRAND_H_
#define SUMAC_SERVER_TRANSPORT_STRAND_H_

#include <memory>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"

namespace sumac::server {

// Must be owned by a shared_ptr; a strand stays alive while it has steps.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  using Step = absl::AnyInvocable<void() &&>;

  virtual ~Strand() = default;

  // Runs `step` after those given before: at once, unless this strand or this thread is in the
  // middle of a step. So steps need no locks and never nest, however long a chain of them gets.
  void Run(Step step);

 private:
  // Runs the steps given so far. Returns whether more have come since.
  bool RunSteps();

  std::mutex mutex_;
  absl::InlinedVector<Step, 2> steps_ ABSL_GUARDED_BY(mutex_);
  // Whether some thread has taken on this strand's steps.
  bool taken_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_STRAND_H_
