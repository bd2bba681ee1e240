#include "core/cuda/stagers.h"

#include <algorithm>
#include <atomic>
#include <latch>
#include <memory>
#include <vector>

#include "core/tensor/box.h"

namespace sumac::cuda {
namespace {

// A helper may come after the read has ended. It then finds no piece, and touches nothing else.
class SharedRead {
 public:
  SharedRead(const Source& source, int64_t offset, std::span<std::byte> out, int64_t piece_bytes)
      : source_(&source),
        offset_(offset),
        out_(out),
        piece_bytes_(piece_bytes),
        pieces_(DivideUp(std::ssize(out), piece_bytes)),
        statuses_(pieces_),
        left_(pieces_) {}

  int64_t pieces() const { return pieces_; }

  void TakePieces() {
    for (int64_t piece = next_++; piece < pieces_; piece = next_++) {
      const int64_t start = piece * piece_bytes_;
      const int64_t size = std::min(piece_bytes_, std::ssize(out_) - start);
      statuses_[piece] = source_->Read(offset_ + start, out_.subspan(start, size));
      left_.count_down();
    }
  }

  absl::Status Wait() {
    left_.wait();
    absl::Status first;
    for (const absl::Status& status : statuses_) first.Update(status);
    return first;
  }

 private:
  const Source* const source_;
  const int64_t offset_;
  const std::span<std::byte> out_;
  const int64_t piece_bytes_;
  const int64_t pieces_;
  std::vector<absl::Status> statuses_;
  std::atomic<int64_t> next_ = 0;
  std::latch left_;
};

}  // namespace

absl::Status Stagers::Read(const Source& source, int64_t offset, std::span<std::byte> out,
                           int64_t piece_bytes) const {
  if (threads == 0 || std::ssize(out) <= piece_bytes || source.sequential()) {
    return source.Read(offset, out);
  }
  const auto read = std::make_shared<SharedRead>(source, offset, out, piece_bytes);
  for (int64_t i = std::min(threads, read->pieces() - 1); i > 0; --i) {
    post([read] { read->TakePieces(); });
  }
  read->TakePieces();
  return read->Wait();
}

}  // namespace sumac::cuda
