// Sends results of any size as ReduceStreamResponses: a head, and then their elements in pieces.

#ifndef SUMAC_SERVER_TRANSPORT_PIECE_WRITER_H_
#define SUMAC_SERVER_TRANSPORT_PIECE_WRITER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "server/transport/call.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

// A bound on the bytes around one response or piece: tags, lengths, the device and the times.
inline constexpr int64_t kResponseEnvelopeBytes = 48;

// A member of its call, used only in that call's steps. The last message ends the call with OK.
class PieceWriter {
 public:
  explicit PieceWriter(Call& call) : call_(call) {}

  absl::Status Start(const v1::ReduceStreamResponse& head, std::vector<Tensor> results);
  // For the call's OnSent.
  absl::Status SendNext();

 private:
  absl::Status SendOrReply(const v1::ReduceStreamResponse& message);

  Call& call_;
  std::vector<absl::Cord> unsent_;
  size_t index_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_PIECE_WRITER_H_
