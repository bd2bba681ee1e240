#include "core/engine/slab_job.h"

#include <algorithm>
#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "core/backend/phase_clock.h"
#include "core/chunks/placing.h"
#include "core/storage/waiting.h"

namespace sumac {
namespace {

constexpr size_t kVerifiedAtOnce = 16;

using Bytes = std::span<std::byte>;

// Buffers of one size. The one that was used last is taken first, so the others may stay untouched.
class Spares {
 public:
  // Takes them from the start of `memory`.
  Spares(Bytes& memory, int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; ++i) {
      buffers_.push_back(memory.first(bytes));
      memory = memory.subspan(SlabWindow::Aligned(bytes));
    }
  }

  Bytes Take() {
    const Bytes buffer = buffers_.back();
    buffers_.pop_back();
    return buffer;
  }
  void Return(Bytes buffer) { buffers_.push_back(buffer); }

 private:
  std::vector<Bytes> buffers_;
};

// Pieces on their way from the storage to their slab.
struct Group {
  PieceGroup pieces;
  size_t count;
  Bytes room;
  const SlabFeed* feed;
};

struct LiveSlab {
  Slab slab;
  std::shared_ptr<Buffer> pile;
  // Those of one feed after another, and where each feed's end.
  std::vector<Piece> pieces;
  std::vector<size_t> feed_ends;
  // The pieces whose reading has begun, and those that are in `values`.
  size_t asked = 0;
  size_t placed = 0;
  std::deque<Group> read;
  // Only the oldest slabs have one.
  std::optional<Bytes> values;
  std::unique_ptr<SlabWork> work;
  int64_t workers = 0;
  // The work's, as of its last turn.
  int64_t progress = 0;
  int64_t needed = 0;
  int64_t spare = 0;
};

class SlabJob : public std::enable_shared_from_this<SlabJob> {
 public:
  SlabJob(SlabCourse course, std::unique_ptr<SlabSink> sink, Buffer memory,
          const SlabWindow& window, ThreadPool& workers, WaitingPool& readers,
          std::shared_ptr<const StopSignal> stop, Done done)
      : window_(window),
        reading_(course.piped ? Activity::kNone : Activity::kReading),
        workers_(workers),
        readers_(readers),
        caller_(stop),
        stop_(std::move(stop)),
        done_(std::move(done)) {
    Bytes rest = memory.span();
    state_ =
        std::make_unique<State>(State{.course = std::move(course),
                                      .sink = std::move(sink),
                                      .memory = std::move(memory),
                                      .scratch = {rest, window.runners, window.scratch_bytes},
                                      .slab_buffers = {rest, window.slabs, window.slab_bytes},
                                      .group_buffers = {rest, window.groups, window.group_bytes}});
    state_->next = state_->course.grid->First();
  }

  void Start() { Settle(std::unique_lock(mutex_), absl::OkStatus()); }

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Slabs = std::list<LiveSlab>;

  // All that must be freed before the job reports.
  struct State {
    SlabCourse course;
    std::unique_ptr<SlabSink> sink;
    Buffer memory;
    Spares scratch;
    Spares slab_buffers;
    Spares group_buffers;
    // Those that are not complete, the oldest first; and the one after them.
    Slabs slabs;
    std::optional<Slab> next;
    // That of the latest slab, unless that was its last.
    std::shared_ptr<Buffer> pile;
  };

  // Follows every event: begins what can be begun, or reports.
  void Settle(Lock lock, const absl::Status& outcome) {
    status_.Update(outcome);
    if (status_.ok()) {
      StartReads();
      GiveBuffers();
      for (int64_t wanted = Runnable() - (runners_ - busy_runners_);
           wanted > 0 && runners_ < window_.runners; --wanted) {
        ++runners_;
        workers_.Add([self = shared_from_this()] { return self->Turn(); });
      }
    } else {
      stop_.Cancel();
    }
    if (runners_ > 0 || reads_ > 0 || waits_ > 0) return;
    absl::StatusOr<Outcome> result = Outcome{};
    if (status_.ok()) {
      result->results = state_->sink->TakeResults();
      result->compute_seconds = Seconds(Clock::now() - began_);
    } else {
      result = status_;
    }
    std::unique_ptr<State> state = std::move(state_);
    Done done = std::move(done_);
    lock.unlock();
    state = nullptr;
    std::move(done)(std::move(result));
  }

  void GiveBuffers() {
    int64_t count = 0;
    for (LiveSlab& live : state_->slabs) {
      if (++count > window_.slabs) break;
      if (!live.values) live.values = state_->slab_buffers.Take();
    }
  }

  void AddSlab() {
    auto& [course, sink, memory, scratch, slab_buffers, group_buffers, slabs, next, pile] = *state_;
    if (next->first) pile = std::make_shared<Buffer>();
    LiveSlab& live = slabs.emplace_back(*next, next->last ? std::move(pile) : pile);
    for (const SlabFeed& feed : course.feeds) {
      std::ranges::move(PiecesOf(*feed.selection, feed.Of(next->box)),
                        std::back_inserter(live.pieces));
      live.feed_ends.push_back(live.pieces.size());
    }
    next = course.grid->After(*next);
  }

  void StartReads() {
    const std::vector<SlabFeed>& feeds = state_->course.feeds;
    Slabs& slabs = state_->slabs;
    if (feeds.empty()) {
      while (state_->next && std::ssize(slabs) < window_.slabs) AddSlab();
      return;
    }
    const auto all_asked = [&] {
      return slabs.empty() || slabs.back().asked == slabs.back().pieces.size();
    };
    while (groups_ < window_.groups && reads_ < window_.reads && (state_->next || !all_asked())) {
      if (all_asked()) AddSlab();
      LiveSlab& live = slabs.back();
      const SlabFeed& feed =
          feeds[std::ranges::upper_bound(live.feed_ends, live.asked) - live.feed_ends.begin()];
      const auto pieces =
          LeadingGroup(std::span(live.pieces).subspan(live.asked), window_.pieces_in_group);
      const Bytes room = state_->group_buffers.Take();
      live.asked += pieces.size();
      ++groups_;
      ++reads_;
      readers_.Post([self = shared_from_this(), &live,
                     group = Group{PieceGroup(pieces), pieces.size(), room, &feed}]() mutable {
        self->Read(live, std::move(group));
      });
    }
    if (!state_->next && all_asked() && reads_ == 0 && !std::exchange(verifying_, true)) {
      ++reads_;
      readers_.Post([self = shared_from_this(), &feeds] { self->Verify(feeds); });
    }
  }

  void Read(LiveSlab& live, Group group) {
    const StopScope scope(&stop_);
    const ActivityScope reading(reading_);
    const absl::Status read = group.pieces.Read(group.room);
    Lock lock(mutex_);
    --reads_;
    live.read.push_back(std::move(group));
    Settle(std::move(lock), read);
  }

  void Verify(const std::vector<SlabFeed>& feeds) {
    const StopScope scope(&stop_);
    const ActivityScope reading(reading_);
    absl::Status verified;
    for (const SlabFeed& feed : feeds) {
      const std::vector<Part>& parts = feed.selection->parts;
      std::vector<absl::Status> verdicts(parts.size());
      ForEachAtOnce(parts.size(), window_.remote ? kVerifiedAtOnce : 1,
                    [&](size_t i) { verdicts[i] = parts[i].array->Verify(); });
      for (const absl::Status& verdict : verdicts) verified.Update(verdict);
    }
    Lock lock(mutex_);
    --reads_;
    Settle(std::move(lock), verified);
  }

  // How far the work on a slab may go.
  int64_t Allowed(Slabs::iterator live) const {
    const Slabs& slabs = state_->slabs;
    if (live == slabs.begin()) return SlabWork::kComplete;
    if (std::prev(live)->pile == live->pile) return std::prev(live)->progress;
    return state_->course.grid->series_share_outputs() &&
                   slabs.front().slab.series != live->slab.series
               ? 0
               : SlabWork::kComplete;
  }

  bool CanWorkOn(Slabs::iterator live) const {
    if (live->workers > 0) return live->spare > 0;
    return live->placed == live->pieces.size() && live->needed <= Allowed(live);
  }

  // How many turns could be taken now.
  int64_t Runnable() const {
    int64_t count = 0;
    for (auto live = state_->slabs.begin(); live != state_->slabs.end() && live->values; ++live) {
      count += std::ssize(live->read) + (CanWorkOn(live) ? std::max<int64_t>(live->spare, 1) : 0);
    }
    return count;
  }

  // Takes the oldest slab that there is anything to do for.
  bool Turn() {
    absl::Status outcome = stop_.Check();
    Lock lock(mutex_);
    Slabs& slabs = state_->slabs;
    auto live = slabs.begin();
    while (live != slabs.end() && live->values && live->read.empty() && !CanWorkOn(live)) ++live;
    const bool found = outcome.ok() && status_.ok() && live != slabs.end() && live->values;
    if (found) {
      ++busy_runners_;
      if (!live->read.empty()) {
        outcome = Place(*live, lock);
      } else if (state_->course.sink_waits) {
        WaitOn(live);
      } else {
        outcome = WorkOn(live, lock);
      }
      --busy_runners_;
    } else {
      --runners_;
    }
    Settle(std::move(lock), outcome);
    return found;
  }

  void WaitOn(Slabs::iterator live) {
    ++waits_;
    ++live->workers;
    readers_.Post([self = shared_from_this(), live] {
      Lock lock(self->mutex_);
      --live->workers;
      const absl::Status worked = self->WorkOn(live, lock);
      --self->waits_;
      self->Settle(std::move(lock), worked);
    });
  }

  // These two let go of the lock while they work.

  absl::Status Place(LiveSlab& live, Lock& lock) {
    const Bytes scratch = state_->scratch.Take();
    const Group group = std::move(live.read.front());
    live.read.pop_front();
    lock.unlock();
    const absl::Status placed = [&] {
      const ActivityScope decoding(Activity::kDecoding);
      return group.pieces.Place(group.feed->Of(live.slab.box),
                                live.values->data() + group.feed->offset, scratch);
    }();
    lock.lock();
    state_->scratch.Return(scratch);
    state_->group_buffers.Return(group.room);
    --groups_;
    if (placed.ok()) live.placed += group.count;
    return placed;
  }

  absl::Status WorkOn(Slabs::iterator live, Lock& lock) {
    const SlabCourse& course = state_->course;
    const int64_t allowed = Allowed(live);
    SlabSink& sink = *state_->sink;
    ++live->workers;
    --live->spare;
    lock.unlock();
    const absl::Status worked = [&]() -> absl::Status {
      if (live->work == nullptr) {
        ABSL_ASSIGN_OR_RETURN(
            live->work, sink.Begin(live->slab, live->values->first(FilledBytes(course, live->slab)),
                                   *live->pile));
      }
      return live->work->Advance(allowed);
    }();
    lock.lock();
    ABSL_RETURN_IF_ERROR(worked);
    live->progress = live->work->progress();
    live->needed = live->work->needed();
    live->spare = course.shared ? live->work->spare() : 0;
    if (--live->workers > 0 || live->progress != SlabWork::kComplete) return absl::OkStatus();
    elements_done_ += live->slab.box.elements();
    state_->slab_buffers.Return(*live->values);
    state_->slabs.erase(live);
    const double share = static_cast<double>(elements_done_) /
                         static_cast<double>(course.grid->selection().spec.elements());
    if (caller_ != nullptr) caller_->Report((course.pass + share) / course.passes);
    return absl::OkStatus();
  }

  static int64_t FilledBytes(const SlabCourse& course, const Slab& slab) {
    if (course.feeds.empty()) return 0;
    const SlabFeed& last = course.feeds.back();
    return last.offset + last.Of(slab.box).elements() * SizeOf(last.selection->spec.dtype);
  }

  const SlabWindow window_;
  // Waiting for a pipe is waiting for the caller.
  const Activity reading_;
  ThreadPool& workers_;
  WaitingPool& readers_;
  const std::shared_ptr<const StopSignal> caller_;
  // Also stops the reads once the job has failed.
  StopSignal stop_;
  const Clock::time_point began_ = Clock::now();

  // Guards the rest.
  std::mutex mutex_;
  Done done_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<State> state_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  // What is under way; see SlabWindow.
  int64_t runners_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t busy_runners_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t groups_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t reads_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t waits_ ABSL_GUARDED_BY(mutex_) = 0;
  bool verifying_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t elements_done_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

void SlabRunner::WaitForJobs() const {
  while (jobs_ > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void SlabRunner::Run(SlabCourse course, const SlabWindow& window, std::unique_ptr<SlabSink> sink,
                     std::shared_ptr<const StopSignal> stop, Done done) {
  // One block, since the allocator keeps that for the next job, and fresh pages are slow.
  absl::StatusOr<Buffer> memory = Buffer::Allocate(window.buffer_bytes());
  if (!memory.ok()) {
    sink = nullptr;
    return std::move(done)(memory.status());
  }
  WaitingPool& readers = course.piped    ? pipe_readers_
                         : window.remote ? remote_readers_
                                         : local_readers_;
  ++jobs_;
  std::make_shared<SlabJob>(
      std::move(course), std::move(sink), *std::move(memory), window, workers_, readers,
      std::move(stop),
      [this, done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
        std::move(done)(std::move(outcome));
        --jobs_;
      })
      ->Start();
}

SlabWindow SlabRunner::WindowFor(const ResolvedQuery& query) const {
  return WindowFor(SlabCourse::Of(query.slabs.grid), [&](const SlabWindow& window) {
    return SlabSink::MemoryNeeded(query, window.slabs);
  });
}

void SlabRunner::Run(const ResolvedQuery& query, bool piped, std::shared_ptr<const StopSignal> stop,
                     Done done) {
  absl::StatusOr<std::unique_ptr<SlabSink>> sink = SlabSink::Create(query);
  if (!sink.ok()) return std::move(done)(sink.status());
  SlabCourse course = SlabCourse::Of(query.slabs.grid);
  course.piped = piped;
  Run(std::move(course), WindowFor(query), *std::move(sink), std::move(stop), std::move(done));
}

}  // namespace sumac
