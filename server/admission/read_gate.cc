#include "server/admission/read_gate.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace sumac::server {
namespace {

// More growth than this in a quiet time is a message on its way; less is the allocator's noise.
constexpr int64_t kNoise = 1 << 20;

}  // namespace

ReadGate::ReadGate(MemoryBudget& budget, const Options& options)
    : budget_(budget),
      options_(options),
      max_places_(budget.limit() / 2 / options.max_message_size),
      places_(budget) {}

void ReadGate::Add(std::shared_ptr<Reader> reader, Readers& to) {
  Reader& added = *reader;
  added.list_ = &to;
  added.position_ = to.insert(to.end(), std::move(reader));
}

void ReadGate::Move(Reader& reader, Readers& to) {
  to.splice(to.end(), *reader.list_, reader.position_);
  reader.list_ = &to;
}

void ReadGate::Admit(std::unique_lock<std::mutex> lock) {
  Batch admitted;
  while (!waiting_.empty()) {
    const bool placed =
        std::ssize(placed_) < max_places_ && places_.TryGrow(options_.max_message_size);
    if (!placed && std::ssize(spare_) >= max_spare_) break;
    admitted.push_back(waiting_.front());
    admitted.back()->admitted_ = Clock::now();
    Move(*admitted.back(), placed ? placed_ : spare_);
  }
  std::shared_ptr<Reader> refused;
  if (std::ssize(waiting_) > options_.max_waiters) {
    refused = std::move(waiting_.back());
    refused->list_ = nullptr;
    waiting_.pop_back();
  }
  lock.unlock();
  for (const auto& reader : admitted) reader->OnAdmitted();
  if (refused != nullptr) {
    refused->OnTurnedAway(absl::UnavailableError(absl::StrCat(
        "busy: ", options_.max_waiters, " calls already wait to be read; try again later")));
  }
}

void ReadGate::Enter(std::shared_ptr<Reader> reader) {
  std::unique_lock lock(mutex_);
  Add(std::move(reader), waiting_);
  Admit(std::move(lock));
}

void ReadGate::EnterWithoutPlace(std::shared_ptr<Reader> reader) {
  const std::lock_guard lock(mutex_);
  reader->admitted_ = {};
  Add(std::move(reader), lent_);
}

bool ReadGate::Leave(Reader& reader, int64_t bytes, Reservation& memory) {
  // These two may run the code of other calls when they go, so they outlive the lock.
  Readers left;
  Reservation freed(budget_);
  std::unique_lock lock(mutex_);
  if (reader.list_ == nullptr) return false;
  const bool covered = reader.list_ == &placed_ && bytes <= options_.max_message_size;
  if (reader.list_ == &placed_) places_.MoveTo(freed, options_.max_message_size);
  if (reader.admitted_ != Clock::time_point() && bytes > 2 * kNoise)
    large_arrived_at_ = Clock::now();
  Move(reader, left);
  reader.list_ = nullptr;
  lock.unlock();

  if (covered) freed.MoveTo(memory, bytes);
  freed.Shrink(freed.bytes());
  Admit(std::unique_lock(mutex_));
  return covered;
}

bool ReadGate::IsQuiet(Clock::time_point now, int64_t resident) {
  if (resident > quiet_resident_ + kNoise) {
    quiet_since_ = now;
    quiet_resident_ = resident;
  }
  quiet_resident_ = std::min(quiet_resident_, resident);
  return now - quiet_since_ >= kQuietTime && now - large_arrived_at_ >= kBusyTime;
}

bool ReadGate::Tick(Clock::time_point now, int64_t resident) {
  Reservation freed(budget_);
  std::unique_lock lock(mutex_);
  const bool quiet = IsQuiet(now, resident);
  const bool blocked = !waiting_.empty() && !spare_.empty();
  const Clock::duration blocked_for = blocked ? now - spare_.front()->admitted_ : Clock::duration();

  // Once for each stall, and before it is judged.
  if (waiting_.empty() || now - large_arrived_at_ < kQuietTime) asked_for_return_ = false;
  const bool ask = blocked_for >= kQuietTime / 2 && now - large_arrived_at_ >= kQuietTime &&
                   !std::exchange(asked_for_return_, true);

  const bool stalled = quiet && blocked && (max_spare_ > 1 || blocked_for >= kQuietTime);
  max_spare_ = stalled ? 2 * std::ssize(spare_) : 1;
  // The readers let in during a stall are taken to be silent, and keep nobody waiting after it.
  if (!stalled && spare_.size() > 1) {
    while (!spare_.empty()) Move(*spare_.front(), lent_);
  }

  // While memory fills, lending would only bring more messages that cannot be finished.
  const Clock::duration patience =
      quiet || resident < budget_.limit() / 4 ? kPatience : 8 * kPatience;
  for (Readers* readers : {&placed_, &spare_}) {
    while (!readers->empty() && now - readers->front()->admitted_ >= patience) {
      if (readers == &placed_) places_.MoveTo(freed, options_.max_message_size);
      Move(*readers->front(), lent_);
    }
  }
  lock.unlock();

  freed.Shrink(freed.bytes());
  Admit(std::unique_lock(mutex_));
  return ask;
}

void ReadGate::Shed(int64_t bytes) {
  Readers shed;
  Reservation freed(budget_);
  {
    const std::lock_guard lock(mutex_);
    std::vector<Reader*> readers;
    for (const Readers* list : {&waiting_, &placed_, &spare_, &lent_}) {
      for (const auto& reader : *list) readers.push_back(reader.get());
    }
    std::ranges::sort(readers, std::greater(), &Reader::born_);
    // A waiter holds at most a window; of a read nothing is known, and too low a guess sheds many.
    const int64_t per_read = std::max(options_.stream_window, options_.max_message_size / 16);
    for (Reader* reader : readers) {
      if (bytes <= 0) break;
      bytes -= reader->list_ == &waiting_ ? options_.stream_window : per_read;
      if (reader->list_ == &placed_) places_.MoveTo(freed, options_.max_message_size);
      Move(*reader, shed);
      reader->list_ = nullptr;
    }
  }
  for (const auto& reader : shed) {
    reader->OnTurnedAway(absl::UnavailableError(
        "busy: messages on their way in fill the server's memory; try again later"));
  }
}

int64_t ReadGate::waiters() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(waiting_);
}

}  // namespace sumac::server
