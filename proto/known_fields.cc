// The walk is written out, because reflection would cost a small call more than its reduction. A
// test compares it with the descriptors, so that no nested message is forgotten.

#include "proto/known_fields.h"

#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "proto/convert.h"

namespace sumac {
namespace {

absl::Status UnknownFieldError(const google::protobuf::UnknownFieldSet& fields,
                               std::string_view path) {
  return absl::InvalidArgumentError(
      absl::StrCat(path, " has an unknown field, number ", fields.field(0).number(),
                   "; leave it out, or use a server that is as new as the client"));
}

// An absent message reads as an empty one, and so passes.
template <class Message>
absl::Status CheckOwnFields(const Message& message, std::string_view path) {
  if (message.unknown_fields().empty()) return absl::OkStatus();
  return UnknownFieldError(message.unknown_fields(), path);
}

absl::Status CheckTensor(const v1::Tensor& tensor) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(tensor, "tensor"));
  ABSL_RETURN_IF_ERROR(CheckOwnFields(tensor.shared(), "tensor.shared"));
  return CheckOwnFields(tensor.quantization(), "tensor.quantization");
}

absl::Status CheckPiece(const v1::SharedPiece& piece) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(piece, "shared_data"));
  return CheckOwnFields(piece.bytes(), "shared_data.bytes");
}

// What a reduction, an operand and a get have in common.
template <class Request>
absl::Status CheckInput(const Request& message, std::string_view path = "the request") {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message, path));
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.stored(), "stored"));
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.file(), "file"));
  for (int i = 0; i < message.slices_size(); ++i) {
    const auto& unknown = message.slices(i).unknown_fields();
    if (!unknown.empty()) return UnknownFieldError(unknown, absl::StrCat("slices[", i, "]"));
  }
  return CheckOwnFields(message.decoding(), "decoding");
}

}  // namespace

absl::Status CheckKnownFields(const v1::ReduceRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckInput(message));
  ABSL_RETURN_IF_ERROR(CheckTensor(message.tensor()));
  for (const Role role : kRoles) {
    if (const v1::Operand* const operand = OperandIn(message, role)) {
      ABSL_RETURN_IF_ERROR(CheckInput(*operand, kRoleNames[role]));
      ABSL_RETURN_IF_ERROR(CheckTensor(operand->tensor()));
    }
  }
  for (const v1::Window& window : message.windows())
    ABSL_RETURN_IF_ERROR(CheckOwnFields(window, "windows"));
  if (message.has_partial()) {
    ABSL_RETURN_IF_ERROR(CheckOwnFields(message.partial(), "partial"));
    ABSL_RETURN_IF_ERROR(CheckOwnFields(message.partial().place(), "partial.place"));
  }
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.output(), "output"));
  return CheckOwnFields(message.result_quantization(), "result_quantization");
}

absl::Status CheckKnownFields(const v1::StatePiece& message) {
  return CheckOwnFields(message, "a message of the stream");
}

absl::Status CheckKnownFields(const v1::ReduceStreamRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message, "a message of the stream"));
  ABSL_RETURN_IF_ERROR(CheckPiece(message.shared_data()));
  return message.has_request() ? CheckKnownFields(message.request()) : absl::OkStatus();
}

absl::Status CheckKnownFields(const v1::PutTensorRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message, "a message of the stream"));
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.decoding(), "decoding"));
  ABSL_RETURN_IF_ERROR(CheckInput(message.source(), "source"));
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.source().output(), "source.output"));
  ABSL_RETURN_IF_ERROR(CheckPiece(message.shared_data()));
  return CheckTensor(message.tensor());
}

absl::Status CheckKnownFields(const v1::GetTensorRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckInput(message));
  return CheckOwnFields(message.output(), "output");
}

absl::Status CheckKnownFields(const v1::CreateAccumulatorRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message, "a message of the stream"));
  ABSL_RETURN_IF_ERROR(CheckPiece(message.shared_data()));
  return CheckKnownFields(message.reduction());
}

absl::Status CheckKnownFields(const v1::OpenAccumulatorRequest& message) {
  return CheckOwnFields(message, "the request");
}

absl::Status CheckKnownFields(const v1::ContributeRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message, "a message of the stream"));
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.accumulator(), "accumulator"));
  for (const v1::NamedTensor& named : message.tensors()) {
    ABSL_RETURN_IF_ERROR(CheckOwnFields(named, "an entry of tensors"));
    ABSL_RETURN_IF_ERROR(CheckOwnFields(named.decoding(), "decoding"));
    ABSL_RETURN_IF_ERROR(CheckTensor(named.tensor()));
    ABSL_RETURN_IF_ERROR(CheckKnownFields(named.source()));
  }
  return CheckPiece(message.shared_data());
}

absl::Status CheckKnownFields(const v1::ReadAccumulatorRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message, "the request"));
  return CheckOwnFields(message.accumulator(), "accumulator");
}

absl::Status CheckKnownFields(const v1::DeleteTensorRequest& message) {
  return CheckOwnFields(message, "the request");
}

absl::Status CheckKnownFields(const v1::ListTensorsRequest& message) {
  return CheckOwnFields(message, "the request");
}

absl::Status CheckKnownFields(const v1::DescribeFileRequest& message) {
  ABSL_RETURN_IF_ERROR(CheckOwnFields(message.tensor(), "tensor"));
  return CheckOwnFields(message, "the request");
}

absl::Status CheckKnownFields(const v1::GetServerInfoRequest& message) {
  return CheckOwnFields(message, "the request");
}

absl::Status CheckKnownFields(const v1::ReduceBatchRequest& message) {
  return CheckOwnFields(message, "the batch");
}

}  // namespace sumac
