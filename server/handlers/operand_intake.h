// Gathers the elements of the operands that a stream sends between its request and its input.

#ifndef SUMAC_SERVER_HANDLERS_OPERAND_INTAKE_H_
#define SUMAC_SERVER_HANDLERS_OPERAND_INTAKE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "core/plan/operands.h"
#include "core/query/block.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

class OperandIntake {
 public:
  // Fails with InvalidArgument for a bad spec.
  static absl::StatusOr<OperandIntake> For(const v1::ReduceRequest& request);

  int64_t bytes() const { return bytes_; }
  int64_t missing_bytes() const { return bytes_ - received_; }

  // Takes what it lacks off the front of `piece`. Reserve bytes() first.
  absl::Status Take(absl::Cord& piece);
  // Once none are missing.
  Operands<Block> TakeOperands();

 private:
  struct Awaited {
    Role role;
    Tensor tensor;
    int64_t filled = 0;
  };

  std::vector<Awaited> awaited_;
  int64_t bytes_ = 0;
  int64_t received_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_OPERAND_INTAKE_H_
