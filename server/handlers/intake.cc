#include "server/handlers/intake.h"

#include <memory>

#include "absl/status/status_macros.h"
#include "core/engine/memory_budget.h"
#include "proto/convert.h"

namespace sumac::server {

size_t Intake::Expect(TensorSpec spec) {
  bytes_ = CappedSum({bytes_, spec.bytes()});
  tensors_.push_back({std::move(spec)});
  return tensors_.size() - 1;
}

// One block for all, which any thread can reuse. Many small ones would stay with the allocator's
// arena of each thread that has ever made them.
absl::Status Intake::Allocate() {
  constexpr int64_t kAlignment = 64;
  const auto padded = [](const Tensor& tensor) {
    return (tensor.spec.bytes() + kAlignment - 1) / kAlignment * kAlignment;
  };
  int64_t size = 0;
  for (const Tensor& tensor : tensors_) size += padded(tensor);
  const auto block = std::make_shared<Buffer>();
  ABSL_ASSIGN_OR_RETURN(*block, Buffer::Allocate(size));
  std::byte* next = block->data();
  for (Tensor& tensor : tensors_) {
    tensor.data = Buffer::Borrow({next, static_cast<size_t>(tensor.spec.bytes())}, block);
    next += padded(tensor);
  }
  return absl::OkStatus();
}

absl::Status Intake::Take(absl::Cord& piece) {
  if (received_ == 0 && bytes_ > 0 && !piece.empty()) {
    ABSL_RETURN_IF_ERROR(Allocate());
  }
  while (!piece.empty() && next_ < tensors_.size()) {
    Buffer& data = tensors_[next_].data;
    const absl::Cord own = piece.Subcord(0, data.size() - filled_);
    CopyCordTo(own, data.data() + filled_);
    piece.RemovePrefix(own.size());
    filled_ += static_cast<int64_t>(own.size());
    received_ += static_cast<int64_t>(own.size());
    if (filled_ < data.size()) break;
    ++next_;
    filled_ = 0;
  }
  return absl::OkStatus();
}

}  // namespace sumac::server
