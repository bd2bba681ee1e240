#include "client/cpp/pieces.h"

#include <algorithm>
#include <utility>

#include "proto/convert.h"

namespace sumac {
namespace {

// That of complex128.
constexpr int64_t kWidestElement = 16;

}  // namespace

absl::Status CheckView(const TensorView& tensor) {
  ABSL_RETURN_IF_ERROR(CheckSpec(tensor.spec));
  if (tensor.source != nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError("the input has no source; make one with ViewOf");
}

absl::StatusOr<absl::Cord> ReadPiece(const TensorView& tensor, int64_t offset, int64_t size,
                                     const CallOptions& options) {
  if (size == 0) return absl::Cord();
  if (const std::byte* bytes =
          options.send_in_place ? tensor.source->Peek(offset, size) : nullptr) {
    return absl::MakeCordFromExternal(std::string_view(reinterpret_cast<const char*>(bytes), size),
                                      [owner = tensor.source] {});
  }
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size));
  ABSL_RETURN_IF_ERROR(tensor.source->Read(offset, buffer.span()));
  return ToCord(std::move(buffer));
}

int64_t BytesOf(SentTensors tensors) {
  int64_t bytes = 0;
  for (const TensorView* tensor : tensors) bytes += tensor->spec.bytes();
  return bytes;
}

bool CanBeSentAgain(SentTensors tensors) {
  return std::ranges::none_of(
      tensors, [](const TensorView* tensor) { return tensor->source->sequential(); });
}

absl::StatusOr<Pieces> Pieces::Of(SentTensors tensors, const Call& call) {
  Pieces pieces;
  pieces.tensors_.assign(tensors.begin(), tensors.end());
  pieces.total_ = BytesOf(tensors);
  ABSL_ASSIGN_OR_RETURN(const int64_t room,
                        call.RoomInMessage(std::min(pieces.total_, kPieceBytes)));
  pieces.piece_bytes_ = std::max(room, kWidestElement);
  return pieces;
}

int64_t Pieces::NextSize(int64_t room) {
  if (done()) return 0;
  for (; offset_ == tensors_[index_]->spec.bytes(); offset_ = 0) ++index_;
  const TensorSpec& spec = tensors_[index_]->spec;
  return std::min(room - room % SizeOf(spec.dtype), spec.bytes() - offset_);
}

absl::StatusOr<absl::Cord> Pieces::Take(const CallOptions& options) {
  absl::Cord piece;
  while (const int64_t size = NextSize(piece_bytes_ - static_cast<int64_t>(piece.size()))) {
    taken_ += size;
    ABSL_ASSIGN_OR_RETURN(
        absl::Cord part,
        ReadPiece(*tensors_[index_], std::exchange(offset_, offset_ + size), size, options));
    piece.Append(std::move(part));
  }
  return piece;
}

absl::StatusOr<int64_t> Pieces::CopyTo(std::span<std::byte> room) {
  int64_t filled = 0;
  // A source may expect aligned memory, so a tensor of an odd size ends the piece.
  while (const int64_t size =
             filled % kWidestElement == 0 ? NextSize(std::ssize(room) - filled) : 0) {
    taken_ += size;
    ABSL_RETURN_IF_ERROR(tensors_[index_]->source->Read(std::exchange(offset_, offset_ + size),
                                                        room.subspan(filled, size)));
    filled += size;
  }
  return filled;
}

}  // namespace sumac
