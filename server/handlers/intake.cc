#include "server/handlers/intake.h"

#include "absl/status/status_macros.h"
#include "core/engine/memory_budget.h"
#include "proto/convert.h"

namespace sumac::server {

size_t Intake::Expect(TensorSpec spec) {
  bytes_ = CappedSum({bytes_, spec.bytes()});
  tensors_.push_back({std::move(spec)});
  return tensors_.size() - 1;
}

absl::Status Intake::Take(absl::Cord& piece) {
  while (!piece.empty() && next_ < tensors_.size()) {
    auto& [spec, data] = tensors_[next_];
    if (filled_ == 0) {
      ABSL_ASSIGN_OR_RETURN(data, Buffer::Allocate(spec.bytes()));
    }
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
