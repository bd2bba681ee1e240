#include "client/cpp/loan.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace sumac {
namespace {

using Pages = OwnRegion::Pages;

constexpr std::chrono::microseconds kFirstPause(50);
// Then the caller sends an empty message, which shows whether the call still lives.
constexpr std::chrono::microseconds kLongestPause(10'000);
// For the gaps between results.
constexpr int64_t kSpareOutputBytes = 4096;

}  // namespace

Loan::Loan(std::shared_ptr<SharedFolder> folder, int64_t to_send, int64_t to_receive)
    : folder_(std::move(folder)) {
  if (folder_ == nullptr) return;
  if (to_send > kLeastSharedBytes) ring_ = folder_->Take(kFlagsAt + kSlots, Pages::kAllocated);
  for (int slot = 0; has_ring() && slot < kSlots; ++slot) SetFree(slot, true);
  if (to_receive > kLeastSharedBytes) {
    output_ = folder_->Take(to_receive + kSpareOutputBytes, Pages::kSparse);
  }
}

bool Loan::IsFree(int slot) const {
  return std::atomic_ref(ring_->bytes()[kFlagsAt + slot]).load() != std::byte{0};
}

void Loan::SetFree(int slot, bool free) {
  std::atomic_ref(ring_->bytes()[kFlagsAt + slot]).store(static_cast<std::byte>(free));
}

std::span<std::byte> Loan::AwaitSlot() {
  for (auto pause = kFirstPause; !IsFree(slot_); pause += pause / 4) {
    if (pause > kLongestPause) return {};
    std::this_thread::sleep_for(pause);
  }
  return ring_->bytes().subspan(slot_ * kSlotBytes, kSlotBytes);
}

void Loan::HandOver(int64_t size, v1::SharedPiece& piece) {
  SetFree(slot_, false);
  piece.mutable_bytes()->set_region(ring_->name());
  piece.mutable_bytes()->set_offset(slot_ * kSlotBytes);
  piece.mutable_bytes()->set_size(size);
  piece.set_done_offset(kFlagsAt + slot_);
  slot_ = (slot_ + 1) % kSlots;
}

std::span<const std::byte> Loan::output() const {
  return output_ == nullptr ? std::span<const std::byte>() : output_->bytes();
}

void Loan::GiveBack() {
  for (int slot = 0; has_ring() && slot < kSlots; ++slot) {
    if (!IsFree(slot)) ring_ = nullptr;
  }
  if (has_ring()) folder_->Keep(std::move(ring_), Pages::kAllocated);
  if (output_ != nullptr) folder_->Keep(std::move(output_), Pages::kSparse);
}

}  // namespace sumac
