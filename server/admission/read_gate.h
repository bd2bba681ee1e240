// Decides when a call may read its next message.
//
// gRPC tells nothing of a message before it has buffered all of it, so a read needs a place: room
// in the budget for the largest message. A call without one is held to its flow-control window. A
// caller that is slow to send must not keep a place, so places are lent on, and the process's
// resident size tells whether the callers behind unfinished reads are silent or are filling memory.

#ifndef SUMAC_SERVER_ADMISSION_READ_GATE_H_
#define SUMAC_SERVER_ADMISSION_READ_GATE_H_

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "core/backend/job.h"
#include "core/engine/memory_budget.h"

namespace sumac::server {

// Thread-safe.
class ReadGate {
 public:
  struct Options {
    int64_t max_message_size = 0;
    int64_t stream_window = 0;
    int64_t max_waiters = 0;
  };

  // The gate owns a share of a reader from Enter to Leave, and calls it with no lock held.
  class Reader {
   public:
    virtual ~Reader() = default;

    virtual void OnAdmitted() = 0;
    // The reader should end its call with `why`. It may have been admitted before.
    virtual void OnTurnedAway(absl::Status why) = 0;

   private:
    friend class ReadGate;

    std::list<std::shared_ptr<Reader>>* list_ = nullptr;
    std::list<std::shared_ptr<Reader>>::iterator position_;
    const Clock::time_point born_ = Clock::now();
    Clock::time_point admitted_;
  };

  // A read that has taken this long gives up its place, if memory allows.
  static constexpr Clock::duration kPatience = std::chrono::milliseconds(250);
  // If memory does not grow for this long, the readers are silent.
  static constexpr Clock::duration kQuietTime = std::chrono::milliseconds(100);
  // For this long after a large message, a pause is more likely a hiccup than silence.
  static constexpr Clock::duration kBusyTime = std::chrono::milliseconds(500);

  ReadGate(MemoryBudget& budget, const Options& options);

  // Admits `reader`, at once or in its turn, or turns it away.
  void Enter(std::shared_ptr<Reader> reader);

  // Notes a read that goes ahead with no place, because a small message is expected.
  void EnterWithoutPlace(std::shared_ptr<Reader> reader);

  // Ends a read or a wait, if there is one. Gives whether its place covered the `bytes` that
  // arrived; they have then been moved to `memory`.
  bool Leave(Reader& reader, int64_t bytes, Reservation& memory);

  // Call it every few milliseconds, with the bytes that the process has grown by since its start.
  // Returns true to ask that freed memory be handed back, because growth into it cannot be seen.
  [[nodiscard]] bool Tick(Clock::time_point now, int64_t resident);

  // Turns away readers whose buffers are thought to hold about `bytes`. The
  // youngest go first, so that a long stream is not lost to a crowd that came later.
  void Shed(int64_t bytes);

  int64_t waiters() const;

 private:
  using Readers = std::list<std::shared_ptr<Reader>>;
  using Batch = absl::InlinedVector<std::shared_ptr<Reader>, 2>;

  static void Add(std::shared_ptr<Reader> reader, Readers& to);
  static void Move(Reader& reader, Readers& to);
  // Whether neither memory nor a recent message shows that the readers are sending.
  bool IsQuiet(Clock::time_point now, int64_t resident);
  // Admits the waiters that have room, then unlocks and tells them.
  void Admit(std::unique_lock<std::mutex> lock);

  MemoryBudget& budget_;
  const Options options_;
  // Places take at most half of the budget, so that messages that have arrived can be worked on.
  const int64_t max_places_;

  mutable std::mutex mutex_;
  // Each list is oldest first.
  Readers waiting_ ABSL_GUARDED_BY(mutex_);
  Readers placed_ ABSL_GUARDED_BY(mutex_);
  // Reads outside the budget. One is always allowed, so that a full server can still say "busy" or
  // delete a tensor; the number doubles while readers are silent.
  Readers spare_ ABSL_GUARDED_BY(mutex_);
  int64_t max_spare_ ABSL_GUARDED_BY(mutex_) = 1;
  Readers lent_ ABSL_GUARDED_BY(mutex_);
  // The room of all of `placed_`.
  Reservation places_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point quiet_since_ ABSL_GUARDED_BY(mutex_);
  int64_t quiet_resident_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point large_arrived_at_ ABSL_GUARDED_BY(mutex_);
  bool asked_for_return_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ADMISSION_READ_GATE_H_
