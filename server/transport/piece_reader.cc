#include "server/transport/piece_reader.h"

#include <algorithm>

namespace sumac::server {
namespace {

// Enough for the next pieces of the usual 1 MiB to arrive while one is folded.
constexpr int64_t kMostRoom = 4 << 20;
// A tiny piece may keep one of gRPC's whole read buffers alive.
constexpr int64_t kLeastWeight = 64 << 10;

}  // namespace

PieceReader::PieceReader(Call& call, TensorSpec spec, Sink sink)
    : call_(call), spec_(std::move(spec)), sink_(std::move(sink)), expected_(spec_.bytes()) {}

void PieceReader::ReadIfRoom() {
  if (reading_) return;
  // When memory is short, a stream has one piece at a time, and waits at the gate for each.
  const MemoryBudget& budget = call_.runtime().budget;
  const int64_t room = std::clamp<int64_t>((budget.limit() - budget.used()) / 16, 0, kMostRoom);
  const int64_t expected = std::min(expected_, spec_.bytes() - received_);
  if (in_sink_ > 0 && in_sink_ + expected > room) return;
  reading_ = true;
  call_.Read(expected <= room ? Call::Expect::kSmall : Call::Expect::kAnySize);
}

absl::Status PieceReader::Take(Piece piece) {
  reading_ = false;
  const auto size = static_cast<int64_t>(piece.bytes.size());
  expected_ = piece.shared ? 0 : size;
  received_ += size;
  if (received_ > spec_.bytes()) return CheckComplete();

  const int64_t cost = call_.memory().message_cost();
  const int64_t weight = std::max(expected_, kLeastWeight);
  in_sink_ += weight;
  ReadIfRoom();
  sink_(std::move(piece.bytes), call_.Resume([this, weight, cost](absl::Status used) {
    in_sink_ -= weight;
    call_.memory().Release(cost);
    if (used.ok()) ReadIfRoom();
    return used;
  }));
  return absl::OkStatus();
}

}  // namespace sumac::server
