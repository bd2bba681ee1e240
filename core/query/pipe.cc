#include "core/query/pipe.h"

#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/storage/waiting.h"

namespace sumac {

void Pipe::Push(absl::Cord piece, Stream::Folded folded) {
  std::unique_lock lock(mutex_);
  if (status_.ok() && !piece.empty()) {
    pieces_.push_back({std::move(piece), std::move(folded)});
    changed_.notify_one();
    return;
  }
  const absl::Status status = status_;
  lock.unlock();
  piece.Clear();
  std::move(folded)(status);
}

void Pipe::Fail(const absl::Status& cause) {
  std::unique_lock lock(mutex_);
  status_.Update(cause);
  const absl::Status status = status_;
  std::deque<Waiting> dropped = std::exchange(pieces_, {});
  changed_.notify_one();
  lock.unlock();
  for (auto& [bytes, folded] : dropped) {
    bytes.Clear();
    std::move(folded)(status);
  }
}

absl::Status Pipe::Read(int64_t /*offset*/, std::span<std::byte> out) const {
  constexpr std::chrono::milliseconds kPatience{50};
  while (!out.empty()) {
    ABSL_RETURN_IF_ERROR(StopScope::Check());
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatience, [this] { return !pieces_.empty() || !status_.ok(); });
    ABSL_RETURN_IF_ERROR(status_);
    if (pieces_.empty()) continue;
    absl::Cord& rest = pieces_.front().bytes;
    absl::Cord taken = rest.Subcord(0, out.size());
    rest.RemovePrefix(taken.size());
    Stream::Folded folded;
    if (rest.empty()) {
      folded = std::move(pieces_.front().folded);
      pieces_.pop_front();
    }
    lock.unlock();
    for (const std::string_view fragment : taken.Chunks()) {
      std::memcpy(out.data(), fragment.data(), fragment.size());
      out = out.subspan(fragment.size());
    }
    taken.Clear();
    if (folded != nullptr) std::move(folded)(absl::OkStatus());
  }
  return absl::OkStatus();
}

}  // namespace sumac
