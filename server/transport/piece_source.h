// Gets the bytes that each message of a stream brings, in its `data` or in shared memory.

#ifndef SUMAC_SERVER_TRANSPORT_PIECE_SOURCE_H_
#define SUMAC_SERVER_TRANSPORT_PIECE_SOURCE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "server/shared/region.h"
#include "server/transport/call.h"
#include "sumac/v1/reducer.pb.h"

namespace sumac::server {

struct Piece {
  absl::Cord bytes;
  // Then it takes none of the server's memory, and its sender is told when `bytes` are freed.
  bool shared = false;
};

// A member of its call, used only in that call's steps.
class PieceSource {
 public:
  explicit PieceSource(Call& call) : call_(call) {}

  // Takes the piece out of a later message of a stream, which may have nothing else.
  template <typename Message>
  absl::StatusOr<Piece> TakeFrom(Message& message) {
    absl::StatusOr<Piece> piece = Piece{message.data()};
    if (message.has_shared_data()) piece = Shared(message.shared_data(), message.data().empty());
    message.clear_data();
    message.clear_shared_data();
    if (message.ByteSizeLong() == 0) return piece;
    return absl::InvalidArgumentError(
        "a later message has more than data; only the first has the request");
  }

  // Once the pieces have been read: fails if they may not have been the sender's.
  absl::Status CheckIntact() const;

 private:
  absl::StatusOr<Piece> Shared(const v1::SharedPiece& piece, bool alone);

  Call& call_;
  std::shared_ptr<const Region> region_;
  int64_t end_ = 0;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TRANSPORT_PIECE_SOURCE_H_
