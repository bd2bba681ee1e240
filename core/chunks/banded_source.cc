#include "core/chunks/banded_source.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/chunks/placing.h"
#include "core/storage/waiting.h"

namespace sumac {
namespace {

constexpr int64_t kMostBandBytes = 256 << 20;
constexpr int64_t kWantedBandBytes = 32 << 20;
constexpr int64_t kMostPiecesInBand = 1 << 16;
// What all threads together may take for their chunks, unless one needs more.
constexpr int64_t kChunkMemory = 256 << 20;

class BandedSource final : public Source {
 public:
  explicit BandedSource(ChunkSelection selection) : selection_(std::move(selection)) {
    for (const Part& part : selection_.parts) {
      room_bytes_ = std::max(room_bytes_, PieceGroup::RoomBytes(part, 1));
      scratch_bytes_ = std::max(scratch_bytes_, PieceGroup::ScratchBytes(part));
      most_bytes_ = std::min(most_bytes_, kMostPiecesInBand * part.array->layout().chunk_bytes());
      if (part.array->layout().sequential) threads_ = 1;
    }
    threads_ = std::clamp<int64_t>(kChunkMemory / (room_bytes_ + scratch_bytes_), 1, threads_);
  }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      if (offset < start_ || offset >= end_) {
        ABSL_RETURN_IF_ERROR(Load(offset));
      }
      const auto taken =
          band_.span().subspan(offset - start_, std::min(end_ - offset, std::ssize(out)));
      std::ranges::copy(taken, out.begin());
      offset += std::ssize(taken);
      out = out.subspan(taken.size());
    }
    return absl::OkStatus();
  }

  bool sequential() const override { return true; }
  bool may_block() const override { return true; }

 private:
  // A run of the selection that holds the byte at `offset`, and ends where chunks do if it can.
  Box BandAt(int64_t offset, int64_t& start) const {
    const Shape& shape = selection_.spec.shape;
    Box box = {Shape(shape.size()), shape};
    int64_t stride = selection_.spec.bytes();
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      stride /= shape[axis];
      const int64_t at = box.origin[axis] = offset / stride % shape[axis];
      start += at * stride;
      box.shape[axis] = 1;
      if (stride > most_bytes_) continue;
      const int64_t wanted = at + std::min(kWantedBandBytes / stride, shape[axis] - at - 1);
      box.shape[axis] = std::min(PartAt(selection_, axis, wanted).axes[axis].PieceEnd(wanted) - at,
                                 most_bytes_ / stride);
      break;
    }
    return box;
  }

  absl::Status Load(int64_t offset) const {
    start_ = end_ = 0;
    const Box box = BandAt(offset, start_);
    const int64_t bytes = box.elements() * SizeOf(selection_.spec.dtype);
    if (band_.size() < bytes) {
      band_ = {};
      ABSL_ASSIGN_OR_RETURN(band_, Buffer::Allocate(bytes));
    }
    const std::vector<Piece> pieces = PiecesOf(selection_, box);
    std::atomic<size_t> next = 0;
    const auto work = [&]() -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(Buffer memory, Buffer::Allocate(room_bytes_ + scratch_bytes_));
      for (size_t i = next++; i < pieces.size(); i = next++) {
        PieceGroup group({&pieces[i], 1});
        ABSL_RETURN_IF_ERROR(group.Read(memory.span().first(room_bytes_)));
        ABSL_RETURN_IF_ERROR(group.Place(box, band_.data(), memory.span().last(scratch_bytes_)));
      }
      return absl::OkStatus();
    };
    std::vector<absl::Status> outcomes(std::min(threads_, std::ssize(pieces)));
    ForEachAtOnce(outcomes.size(), outcomes.size(), [&](size_t i) { outcomes[i] = work(); });
    for (const absl::Status& outcome : outcomes) ABSL_RETURN_IF_ERROR(outcome);
    for (const Part* part = pieces.front().part; part <= pieces.back().part; ++part) {
      ABSL_RETURN_IF_ERROR(part->array->Verify());
    }
    end_ = start_ + bytes;
    return absl::OkStatus();
  }

  const ChunkSelection selection_;
  int64_t room_bytes_ = 1;
  int64_t scratch_bytes_ = 0;
  int64_t most_bytes_ = kMostBandBytes;
  int64_t threads_ = std::max(std::thread::hardware_concurrency(), 1U);
  // It holds these bytes of the selection.
  mutable Buffer band_;
  mutable int64_t start_ = 0;
  mutable int64_t end_ = 0;
};

}  // namespace

TensorView BandedView(ChunkSelection selection) {
  TensorSpec spec = selection.spec;
  return {std::move(spec), std::make_shared<BandedSource>(std::move(selection))};
}

}  // namespace sumac
