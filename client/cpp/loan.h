// Internal. The shared memory of one RPC: a ring for what it sends, and an output for its results.

#ifndef SUMAC_CLIENT_CPP_LOAN_H_
#define SUMAC_CLIENT_CPP_LOAN_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "client/cpp/regions.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac {

// Up to this many bytes go sooner in a message.
inline constexpr int64_t kLeastSharedBytes = 1 << 20;

class Loan {
 public:
  static constexpr int64_t kSlotBytes = 2 << 20;

  // Of no regions.
  Loan() = default;
  // Takes those that are worth it, as far as `folder` has room. That may be null.
  Loan(std::shared_ptr<SharedFolder> folder, int64_t to_send, int64_t to_receive);

  bool has_ring() const { return ring_ != nullptr; }
  // The next slot of the ring. Empty if the server has not let go of it after a short wait.
  std::span<std::byte> AwaitSlot();
  // Gives the server the first `size` bytes of that slot.
  void HandOver(int64_t size, v1::SharedPiece& piece);

  // Sets the request's `output`, if there is one.
  template <class Request>
  void Offer(Request& request) const {
    if (output_ == nullptr) return;
    request.mutable_output()->set_region(output_->name());
    request.mutable_output()->set_size(std::ssize(output()));
  }
  std::span<const std::byte> output() const;

  // Only after an RPC that has succeeded, since the server may else still write to the regions.
  void GiveBack();

 private:
  static constexpr int kSlots = 4;
  // After the slots comes a byte for each, which is 0 while the server may be reading that slot.
  static constexpr int64_t kFlagsAt = kSlots * kSlotBytes;

  bool IsFree(int slot) const;
  void SetFree(int slot, bool free);

  std::shared_ptr<SharedFolder> folder_;
  std::shared_ptr<OwnRegion> ring_;
  std::shared_ptr<OwnRegion> output_;
  int slot_ = 0;
};

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_LOAN_H_
