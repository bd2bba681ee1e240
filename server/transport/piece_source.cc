#include "server/transport/piece_source.h"

#include <algorithm>
#include <atomic>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "proto/regions.h"

namespace sumac::server {

absl::StatusOr<Piece> PieceSource::Shared(const v1::SharedPiece& piece, bool alone) {
  if (!alone) return absl::InvalidArgumentError("a message has data and shared_data; set one");
  const v1::SharedBytes& bytes = piece.bytes();
  if (region_ == nullptr) {
    ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call_.grant().SharedMemory());
    ABSL_ASSIGN_OR_RETURN(region_, space->folder->Open(bytes.region(), /*writable=*/true));
  }
  if (bytes.region() != region_->name() || bytes.size() > kMostSharedPieceBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("shared_data: all pieces must be in one region, and have at most ",
                     kMostSharedPieceBytes, " bytes each"));
  }
  ABSL_RETURN_IF_ERROR(region_->CheckRange("shared_data", bytes.offset(), bytes.size()));
  ABSL_RETURN_IF_ERROR(region_->CheckRange("shared_data.done_offset", piece.done_offset(), 1));
  end_ = std::max({end_, bytes.offset() + bytes.size(), piece.done_offset() + 1});
  ABSL_RETURN_IF_ERROR(CheckIntact());
  const std::string_view in_place(reinterpret_cast<const char*>(region_->data() + bytes.offset()),
                                  bytes.size());
  const auto tell_sender = [region = region_, at = piece.done_offset()] {
    std::atomic_ref(region->data()[at]).store(std::byte{1}, std::memory_order_release);
  };
  return Piece{absl::MakeCordFromExternal(in_place, tell_sender), /*shared=*/true};
}

absl::Status PieceSource::CheckIntact() const {
  return region_ == nullptr ? absl::OkStatus() : region_->CheckIntact(end_);
}

}  // namespace sumac::server
