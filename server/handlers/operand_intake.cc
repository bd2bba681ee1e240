#include "server/handlers/operand_intake.h"

#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/engine/memory_budget.h"
#include "proto/convert.h"

namespace sumac::server {

absl::StatusOr<OperandIntake> OperandIntake::For(const v1::ReduceRequest& request) {
  OperandIntake intake;
  for (const Role role : kRoles) {
    const v1::Operand* const operand = OperandIn(request, role);
    if (operand == nullptr || !IsStreamed(*operand)) continue;
    ABSL_ASSIGN_OR_RETURN(TensorSpec spec, SpecFromProto(operand->tensor()),
                          _.SetPrepend() << kRoleNames[role] << ": ");
    intake.bytes_ = CappedSum({intake.bytes_, spec.bytes()});
    if (spec.elements() > 0) intake.awaited_.push_back({role, {std::move(spec)}});
  }
  return intake;
}

absl::Status OperandIntake::Take(absl::Cord& piece) {
  for (auto& [role, tensor, filled] : awaited_) {
    if (tensor.data.size() == 0) {
      ABSL_ASSIGN_OR_RETURN(tensor.data, Buffer::Allocate(tensor.spec.bytes()));
    }
    const absl::Cord own = piece.Subcord(0, tensor.data.size() - filled);
    CopyCordTo(own, tensor.data.data() + filled);
    piece.RemovePrefix(own.size());
    filled += static_cast<int64_t>(own.size());
    received_ += static_cast<int64_t>(own.size());
  }
  return absl::OkStatus();
}

Operands<Block> OperandIntake::TakeOperands() {
  Operands<Block> operands;
  for (auto& [role, tensor, filled] : std::exchange(awaited_, {})) {
    operands[role] = {std::move(tensor.spec),
                      std::make_shared<MemorySource>(std::move(tensor.data))};
  }
  return operands;
}

}  // namespace sumac::server
