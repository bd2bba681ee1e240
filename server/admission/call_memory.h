// One call's share of the memory budget: its latest message, its work and its reply.

#ifndef SUMAC_SERVER_ADMISSION_CALL_MEMORY_H_
#define SUMAC_SERVER_ADMISSION_CALL_MEMORY_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "core/engine/memory_budget.h"

namespace sumac::server {

// Used only in its call's steps. What is still held goes back with it.
class CallMemory {
 public:
  explicit CallMemory(MemoryBudget& budget) : reservation_(budget) {}

  int64_t bytes() const { return reservation_.bytes(); }
  // For handing bytes to another reservation, or taking them from one.
  Reservation& reservation() { return reservation_; }

  // Pays for a message of `size` bytes that has arrived, unless its place at the gate has `covered`
  // it. Only a call's `first` can be refused, as Reservation::Charge does.
  absl::Status PayForMessage(int64_t size, bool covered, bool first);
  // Adds what parsing that message takes. Gives the bytes that are still to be reserved for it.
  [[nodiscard]] int64_t PayForParsing(int64_t bytes);
  // What the latest message takes in all.
  int64_t message_cost() const { return message_cost_; }
  void ReleaseMessage() { Release(message_cost_); }

  // Only replies that describe things come without a reservation of their own.
  void PayForReply(int64_t size);

  [[nodiscard]] bool TryGrow(int64_t more) { return reservation_.TryGrow(more); }
  // As the reservation's. Once `granted` has been called, call EndWait in a step.
  void Grow(int64_t more, MemoryBudget::Granted granted);
  void EndWait();
  void StopWaiting() { reservation_.StopWaiting(); }
  // Also while Grow waits.
  void Release(int64_t bytes);

 private:
  Reservation reservation_;
  int64_t message_cost_ = 0;
  // While the reservation waits to grow: what to shrink it by afterwards.
  std::optional<int64_t> to_release_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ADMISSION_CALL_MEMORY_H_
