#include "server/transport/piece_writer.h"

#include <algorithm>
#include <utility>

#include "proto/convert.h"

namespace sumac::server {

absl::Status PieceWriter::Start(const v1::ReduceStreamResponse& head, std::vector<Tensor> results) {
  for (Tensor& result : results) unsent_.push_back(ToCord(std::move(result.data)));
  return SendOrReply(head);
}

absl::Status PieceWriter::SendNext() {
  const int64_t most =
      std::min(kPieceBytes, call_.runtime().flags.max_message_size - kResponseEnvelopeBytes);
  v1::ReduceStreamResponse piece;
  piece.set_result_index(static_cast<int>(index_));
  piece.set_data(unsent_[index_].Subcord(0, most));
  unsent_[index_].RemovePrefix(piece.data().size());
  return SendOrReply(piece);
}

absl::Status PieceWriter::SendOrReply(const v1::ReduceStreamResponse& message) {
  while (index_ < unsent_.size() && unsent_[index_].empty()) ++index_;
  return index_ < unsent_.size() ? call_.Send(message) : call_.Reply(message);
}

}  // namespace sumac::server
