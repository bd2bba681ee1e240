// Between messages and the raw bytes that gRPC carries.

#ifndef SUMAC_SERVER_TRANSPORT_WIRE_H_
#define SUMAC_SERVER_TRANSPORT_WIRE_H_

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "grpcpp/impl/proto_utils.h"
#include "grpcpp/support/byte_buffer.h"
#include "proto/convert.h"
#include "server/transport/message_cost.h"

namespace sumac::server {

// Empties `bytes`. A Cord field shares them.
inline absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  if (grpc::GenericDeserialize<grpc::ProtoBufferReader, void>(&bytes, &message).ok()) {
    return absl::OkStatus();
  }
  return MalformedError(*message.GetDescriptor());
}

inline absl::Status Serialize(const google::protobuf::Message& message, grpc::ByteBuffer& bytes) {
  bytes.Clear();
  bool owned = false;
  return FromGrpcStatus(
      grpc::GenericSerialize<grpc::ProtoBufferWriter, void>(message, &bytes, &owned));
}

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_WIRE_H_
