// Lets one user at a time through, in the order in which they came. Nobody blocks.

#ifndef SUMAC_SERVER_STORE_TURNSTILE_H_
#define SUMAC_SERVER_STORE_TURNSTILE_H_

#include <deque>
#include <memory>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"

namespace sumac::server {

// Thread-safe. Must be owned by a shared_ptr.
class Turnstile : public std::enable_shared_from_this<Turnstile> {
 public:
  // The next is let through when the last copy of this is destroyed.
  using Pass = std::shared_ptr<const void>;
  using Admitted = absl::AnyInvocable<void(Pass) &&>;

  // `admitted` runs on this thread, or on the one that ends the turn before. It must not block.
  void Enter(Admitted admitted);

 private:
  void AdmitNext();

  std::mutex mutex_;
  std::deque<Admitted> waiting_ ABSL_GUARDED_BY(mutex_);
  bool taken_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether a thread is in AdmitNext's loop, which spares a long queue a deep recursion.
  bool admitting_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_STORE_TURNSTILE_H_
