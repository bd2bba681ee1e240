// One limit on the memory of all requests, results and stored tensors. Memory is reserved here
// before it is allocated.

#ifndef SUMAC_CORE_ENGINE_MEMORY_BUDGET_H_
#define SUMAC_CORE_ENGINE_MEMORY_BUDGET_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <list>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"

namespace sumac {

// Sizes come from callers, so their sums may not fit; no budget is as large as the cap.
constexpr int64_t CappedSum(std::initializer_list<int64_t> sizes) {
  constexpr int64_t kCap = int64_t{1} << 61;
  int64_t sum = 0;
  for (const int64_t size : sizes) sum = std::min(kCap, sum + std::min(kCap, size));
  return sum;
}

constexpr int64_t CappedProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  return CappedSum({__builtin_mul_overflow(a, b, &product) ? INT64_MAX : product});
}

class Reservation;

// Thread-safe. Outlives its reservations.
//
// Waiters are served in order. Only requests of at most 1/64 of the limit pass them, so that small
// calls do not wait behind large ones and large ones still get their turn.
class MemoryBudget {
 public:
  // Called exactly once, with no lock held, on the thread that settled the request.
  using Granted = absl::AnyInvocable<void(absl::Status) &&>;

  MemoryBudget(int64_t limit, int64_t max_waiters) : limit_(limit), max_waiters_(max_waiters) {}

  int64_t limit() const { return limit_; }
  int64_t used() const;
  int64_t waiters() const;

 private:
  friend class Reservation;

  struct Waiter {
    Reservation* reservation;
    int64_t more;
    Granted granted;
    absl::Status answer;
  };
  using Waiters = std::list<Waiter>;

  bool FitsNow(int64_t more) const;
  absl::Status CheckCanEverFit(int64_t held, int64_t more) const;
  // Moves `waiter` from the queue to `answered`.
  void Answer(Waiters::iterator waiter, absl::Status answer, Waiters& answered);
  // Answers every waiter that can be answered, then unlocks and tells them and those in `answered`.
  void Settle(std::unique_lock<std::mutex> lock, Waiters answered = {});

  const int64_t limit_;
  const int64_t max_waiters_;
  mutable std::mutex mutex_;
  int64_t used_ ABSL_GUARDED_BY(mutex_) = 0;
  // The parts of `used_` that no running work will give back.
  int64_t pinned_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t held_by_waiters_ ABSL_GUARDED_BY(mutex_) = 0;
  Waiters waiters_ ABSL_GUARDED_BY(mutex_);
};

// A share of a budget: empty at first, and given back on destruction. Calls must not overlap, and
// while a Grow waits only StopWaiting and the destructor are allowed.
class Reservation {
 public:
  explicit Reservation(MemoryBudget& budget) : budget_(budget) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  int64_t bytes() const { return bytes_; }

  // Takes `more` bytes if that needs no waiting.
  [[nodiscard]] bool TryGrow(int64_t more);

  // Takes `more` bytes as soon as they are free, perhaps before returning. `granted` gets
  // ResourceExhausted if they can never be, and Unavailable ("busy") if too many wait, or if the
  // waiters hold so much that they would wait for each other.
  void Grow(int64_t more, MemoryBudget::Granted granted);

  // Answers a waiting Grow, if there is one, with Cancelled.
  void StopWaiting();

  // For memory that is already allocated, and so cannot wait: takes `more` bytes ahead of all
  // waiters, or fails as Grow does.
  absl::Status Charge(int64_t more);

  // The same for memory that is soon freed: takes `more` bytes even beyond the limit.
  void Overdraw(int64_t more);

  void Shrink(int64_t less);

  // Hands `bytes` to `other`, with no moment in which a third could take them.
  void MoveTo(Reservation& other, int64_t bytes);

  // Says that these bytes stay taken indefinitely, so that nobody waits for them. Only destruction
  // may follow.
  void Pin();

 private:
  friend class MemoryBudget;

  MemoryBudget& budget_;
  int64_t bytes_ = 0;
  bool pinned_ = false;
  // Whether Grow has been called since the last StopWaiting; spares the others a search.
  bool may_wait_ = false;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_MEMORY_BUDGET_H_
