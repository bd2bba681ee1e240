// Reads a tensor's `data` pieces no faster than they are used, so that flow control slows the
// sender and memory stays the same for a tensor of any size. A piece is charged to the budget from
// its arrival until it is used, so a caller that sends nothing holds nothing.

#ifndef SUMAC_SERVER_TRANSPORT_PIECE_READER_H_
#define SUMAC_SERVER_TRANSPORT_PIECE_READER_H_

#include <cstdint>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "core/backend/job.h"
#include "core/tensor/tensor.h"
#include "server/transport/call.h"
#include "server/transport/piece_source.h"

namespace sumac::server {

// A member of its call, used only in that call's steps.
class PieceReader {
 public:
  // Takes a piece, and says when its memory is free.
  using Sink = absl::AnyInvocable<void(absl::Cord, Stream::Folded)>;

  PieceReader(Call& call, TensorSpec spec, Sink sink);

  // Reads the first piece.
  void Start() { ReadIfRoom(); }

  // Passes on the piece of the call's latest message, gives that message's memory back in time,
  // and reads on. Fails with InvalidArgument if the tensor has no room for it.
  absl::Status Take(Piece piece);

  // At the input's end: fails with InvalidArgument if bytes are missing.
  absl::Status CheckComplete() const { return CheckByteCount(spec_, received_); }

 private:
  void ReadIfRoom();

  Call& call_;
  const TensorSpec spec_;
  Sink sink_;
  int64_t received_ = 0;
  int64_t in_sink_ = 0;
  // The memory of the last piece; before the first, all of the tensor.
  int64_t expected_;
  bool reading_ = false;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_PIECE_READER_H_
