// Gathers tensors that a stream sends one after the other, and that the server holds whole.

#ifndef SUMAC_SERVER_HANDLERS_INTAKE_H_
#define SUMAC_SERVER_HANDLERS_INTAKE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "core/tensor/tensor.h"

namespace sumac::server {

class Intake {
 public:
  // Gives its number.
  size_t Expect(TensorSpec spec);

  int64_t bytes() const { return bytes_; }
  int64_t missing_bytes() const { return bytes_ - received_; }

  // Takes what it lacks off the front of `piece`. Reserve bytes() first.
  absl::Status Take(absl::Cord& piece);
  // Once none are missing. The memory of all is freed with the last of them.
  Tensor TakeTensor(size_t number) { return std::move(tensors_[number]); }

 private:
  absl::Status Allocate();

  std::vector<Tensor> tensors_;
  int64_t bytes_ = 0;
  int64_t received_ = 0;
  // The one that is being filled, and how far.
  size_t next_ = 0;
  int64_t filled_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_INTAKE_H_
