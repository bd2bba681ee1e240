// Looks over a message's bytes before they are parsed: two bytes on the wire can become hundreds
// in memory. Follows the message's descriptor, and so serves every method.

#ifndef SUMAC_SERVER_TRANSPORT_MESSAGE_COST_H_
#define SUMAC_SERVER_TRANSPORT_MESSAGE_COST_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "google/protobuf/descriptor.h"
#include "grpcpp/support/byte_buffer.h"

namespace sumac::server {

// No repeated field may have more entries, but a tensor's lists of values.
inline constexpr int64_t kMaxEntries = 4096;

// At least what parsing `bytes` as a `type` allocates. A Cord field shares the bytes, and counts
// as nothing. Fails with InvalidArgument if they are malformed, or a field has too many entries.
absl::StatusOr<int64_t> ParsingCost(grpc::ByteBuffer& bytes,
                                    const google::protobuf::Descriptor& type);

// The error for bytes that are no `type`.
absl::Status MalformedError(const google::protobuf::Descriptor& type);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_MESSAGE_COST_H_
