// Internal. Cuts the tensors that a stream sends into its messages.

#ifndef SUMAC_CLIENT_CPP_PIECES_H_
#define SUMAC_CLIENT_CPP_PIECES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "client/cpp/connection.h"
#include "client/cpp/loan.h"

namespace sumac {

// Fails with InvalidArgument for a bad spec, or elements without a source.
absl::Status CheckView(const TensorView& tensor);

// The bytes of `tensor` from `offset` on, for a message's `data`.
absl::StatusOr<absl::Cord> ReadPiece(const TensorView& tensor, int64_t offset, int64_t size,
                                     const CallOptions& options);

using SentTensors = std::span<const TensorView* const>;

int64_t BytesOf(SentTensors tensors);
// Whether reading them a second time is sure to do no harm.
bool CanBeSentAgain(SentTensors tensors);

// The bytes of some tensors, one after the other, in pieces of whole elements.
class Pieces {
 public:
  // They must outlive the result.
  static absl::StatusOr<Pieces> Of(SentTensors tensors, const Call& call);

  int64_t total() const { return total_; }
  int64_t taken() const { return taken_; }
  bool done() const { return taken_ == total_; }

  // Empty after the last.
  absl::StatusOr<absl::Cord> Take(const CallOptions& options);

  // Puts the next into `message`, by way of the loan's ring if it has one. Leaves the message empty
  // while that is full.
  template <class Message>
  absl::Status TakeInto(Message& message, Loan& loan, const CallOptions& options) {
    if (!loan.has_ring()) {
      ABSL_ASSIGN_OR_RETURN(const absl::Cord piece, Take(options));
      message.set_data(piece);
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const int64_t size, CopyTo(loan.AwaitSlot()));
    if (size > 0) loan.HandOver(size, *message.mutable_shared_data());
    return absl::OkStatus();
  }

 private:
  // How many of the current tensor's next bytes fit in `room`, once those that are done are passed.
  int64_t NextSize(int64_t room);
  absl::StatusOr<int64_t> CopyTo(std::span<std::byte> room);

  std::vector<const TensorView*> tensors_;
  int64_t piece_bytes_ = 0;
  int64_t total_ = 0;
  int64_t taken_ = 0;
  // The current tensor, and how far it has been read.
  size_t index_ = 0;
  int64_t offset_ = 0;
};

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_PIECES_H_
