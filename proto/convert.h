// The one conversion between messages and core types, for the server and the clients alike.
//
// What comes from a message is not trusted: each FromProto fails with InvalidArgument, naming the
// field and the value. Unknown fields are the matter of known_fields.h.

#ifndef SUMAC_PROTO_CONVERT_H_
#define SUMAC_PROTO_CONVERT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "core/plan/operands.h"
#include "core/plan/reduction.h"
#include "core/tensor/slice.h"
#include "core/tensor/tensor.h"
#include "grpcpp/support/status.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac {

inline constexpr int kMaxBatchItems = 4096;
// In one contribution to an accumulator.
inline constexpr int kMaxContributedTensors = 65536;
// The most `data` in a message that ReduceStream sends, and a good size for one that it is sent.
inline constexpr int64_t kPieceBytes = int64_t{1} << 20;

grpc::Status ToGrpcStatus(const absl::Status& status);
absl::Status FromGrpcStatus(const grpc::Status& status);

// The Cord takes the buffer over, and copies nothing.
absl::Cord ToCord(Buffer buffer);

v1::Op ToProto(Op op);
v1::Dtype ToProto(DType dtype);
v1::Device ToProto(Device device);
absl::StatusOr<Op> OpFromProto(v1::Op op);
absl::StatusOr<DType> DTypeFromProto(v1::Dtype dtype, std::string_view field);
absl::StatusOr<Device> DeviceFromProto(v1::Device device);

// The dtype, shape and quantization. A spec that comes back has passed CheckSpec.
void SpecToProto(const TensorSpec& spec, v1::Tensor& message);
void SpecToProto(const TensorSpec& spec, v1::StoredTensorInfo& message);
absl::StatusOr<TensorSpec> SpecFromProto(const v1::Tensor& message);
absl::StatusOr<TensorSpec> SpecFromProto(const v1::StoredTensorInfo& message);

// Whether the message has `data` or a list of values.
bool HasElements(const v1::Tensor& message);
// Whether the pieces of a stream bring the elements of this request's or operand's tensor.
template <class Message>
bool IsStreamed(const Message& message) {
  return message.has_tensor() && !HasElements(message.tensor()) && !message.tensor().has_shared();
}

// Exactly `spec.bytes()` bytes of an input: its `data`, shared and not copied, or else its list.
absl::StatusOr<absl::Cord> ElementsFromProto(const v1::Tensor& message, const TensorSpec& spec);

// All of a request but its input and operands, `slices`, `dropped_axes`, `return_values`, `device`
// and `partial`. Whether the reduction makes sense is for MakePlan to say.
void ReductionToProto(const Reduction& reduction, v1::ReduceRequest& message);
absl::StatusOr<Reduction> ReductionFromProto(const v1::ReduceRequest& message);

using SliceMessages = google::protobuf::RepeatedPtrField<v1::Slice>;
void SlicesToProto(std::span<const Slice> slices, SliceMessages& messages);
std::vector<Slice> SlicesFromProto(const SliceMessages& messages);
// Slices of a sent tensor are refused.
absl::StatusOr<std::vector<Slice>> SlicesFromProto(const v1::ReduceRequest& message);

// Null if the request has none in that role.
const v1::Operand* OperandIn(const v1::ReduceRequest& message, Role role);
v1::Operand& AddOperand(v1::ReduceRequest& message, Role role);

void PartialToProto(const PartialOptions& partial, v1::ReduceRequest& message);
std::optional<PartialOptions> PartialFromProto(const v1::ReduceRequest& message);

// Whether the results are to fill their lists of values too.
bool WantsValueLists(const v1::ReduceRequest& message);

void PhasesToProto(const Phases& phases, v1::Phases& message);
Phases PhasesFromProto(const v1::Phases& message);

// Moves the results' elements into the message.
void OutcomeToProto(Outcome outcome, bool value_lists, v1::ReduceResponse& message);
// `output` is the shared memory that the request offered, from the start of its region.
absl::StatusOr<Outcome> OutcomeFromProto(const v1::ReduceResponse& message,
                                         std::span<const std::byte> output = {});

// The same without the elements, as in the first reply of a stream. The results that come back are
// allocated, and only those that are in `output` are written.
void OutcomeHeadToProto(const Outcome& outcome, v1::ReduceResponse& message);
absl::StatusOr<Outcome> OutcomeHeadFromProto(const v1::ReduceResponse& message,
                                             std::span<const std::byte> output = {});

// Copies all of `cord` to `to`, which has room for it.
void CopyCordTo(const absl::Cord& cord, std::byte* to);

}  // namespace sumac

#endif  // SUMAC_PROTO_CONVERT_H_
