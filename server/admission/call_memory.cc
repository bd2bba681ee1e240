#include "server/admission/call_memory.h"

#include <utility>

namespace sumac::server {
namespace {

// Messages this small are taken even beyond the budget, so that a full store can be emptied.
constexpr int64_t kSmallMessage = 16 << 10;

}  // namespace

absl::Status CallMemory::PayForMessage(int64_t size, bool covered, bool first) {
  message_cost_ = size;
  if (covered) return absl::OkStatus();
  if (first && size > kSmallMessage) return reservation_.Charge(size);
  // A later message is a piece, which is soon freed; refusing it would waste those before.
  reservation_.Overdraw(size);
  return absl::OkStatus();
}

int64_t CallMemory::PayForParsing(int64_t bytes) {
  message_cost_ += bytes;
  if (bytes > kSmallMessage) return bytes;
  reservation_.Overdraw(bytes);
  return 0;
}

void CallMemory::PayForReply(int64_t size) {
  if (size > bytes()) reservation_.Overdraw(size - bytes());
}

void CallMemory::Grow(int64_t more, MemoryBudget::Granted granted) {
  to_release_ = 0;
  reservation_.Grow(more, std::move(granted));
}

void CallMemory::EndWait() { Release(std::exchange(to_release_, std::nullopt).value_or(0)); }

void CallMemory::Release(int64_t bytes) {
  if (to_release_) {
    *to_release_ += bytes;
  } else {
    reservation_.Shrink(bytes);
  }
}

}  // namespace sumac::server
