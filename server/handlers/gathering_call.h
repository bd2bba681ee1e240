// A call whose first message says what follows, and that does nothing until it has all of that.

#ifndef SUMAC_SERVER_HANDLERS_GATHERING_CALL_H_
#define SUMAC_SERVER_HANDLERS_GATHERING_CALL_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "server/handlers/handlers.h"
#include "server/handlers/intake.h"
#include "server/transport/piece_reader.h"

namespace sumac::server {

template <typename Request>
class GatheringCall : public CallOf<Request> {
 public:
  using CallOf<Request>::CallOf;

 protected:
  // Tells `intake_` what to expect, reserves memory, and calls Gather; or else ends the call.
  virtual absl::Status OnHead() = 0;
  virtual absl::Status OnGathered() = 0;

  absl::Status Gather() {
    const auto copy = [this](absl::Cord piece, Stream::Folded copied) {
      std::move(copied)(intake_.Take(piece));
    };
    pieces_.emplace(*this, TensorSpec{DType::kUint8, {intake_.bytes()}}, copy).Start();
    return absl::OkStatus();
  }

  Request head_;
  Intake intake_;

 private:
  absl::Status OnRequest(Request& message) final {
    if (pieces_) {
      ABSL_ASSIGN_OR_RETURN(Piece piece, source_.TakeFrom(message));
      return pieces_->Take(std::move(piece));
    }
    if (!message.data().empty() || message.has_shared_data()) {
      return absl::InvalidArgumentError("the first message has data; send it in those after it");
    }
    head_.Swap(&message);
    return OnHead();
  }

  absl::Status OnInputEnd() final {
    if (!pieces_) return Call::OnInputEnd();
    ABSL_RETURN_IF_ERROR(pieces_->CheckComplete());
    ABSL_RETURN_IF_ERROR(source_.CheckIntact());
    return OnGathered();
  }

  PieceSource source_{*this};
  std::optional<PieceReader> pieces_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_HANDLERS_GATHERING_CALL_H_
