#include "client/load/loop.h"

#include <sys/prctl.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "client/load/cpu_use.h"
#include "client/load/recorder.h"

namespace sumac::load {
namespace {

constexpr auto kWatchEvery = std::chrono::milliseconds(100);
// After the end, for sending what was due before it; after an interruption, also for the answers.
constexpr auto kGrace = std::chrono::seconds(2);
// The timeline has about this many intervals, unless they would be shorter than kWatchEvery.
constexpr int kIntervals = 100;
// Starting a call takes about a quarter of what the whole call costs the tester.
constexpr int kCoresPerPacer = 4;

// The times at which an open loop's requests are due, whatever becomes of them.
class Schedule {
 public:
  Schedule(Clock::time_point start, double rate, Arrivals arrivals)
      : start_(start), rate_(rate), arrivals_(arrivals), random_(std::random_device()()) {}

  Clock::time_point Next() {
    const Clock::time_point due =
        start_ + std::chrono::round<Clock::duration>(Seconds(gaps_ / rate_));
    gaps_ += arrivals_ == Arrivals::kEven ? 1 : std::exponential_distribution<>()(random_);
    return due;
  }

 private:
  Clock::time_point start_;
  double rate_;
  Arrivals arrivals_;
  std::mt19937_64 random_;
  double gaps_ = 0;
};

class Loop {
 public:
  Loop(const Options& options, std::optional<double> rate, const Send& send)
      : options_(options),
        send_(send),
        timeout_(Ticks(*options.timeout)),
        // Time for the pacers to start.
        start_(Clock::now() + std::chrono::milliseconds(rate ? 5 : 0)),
        measured_from_(start_ + std::chrono::round<Clock::duration>(options.warmup)),
        end_(measured_from_ + std::chrono::round<Clock::duration>(options.duration)),
        recorder_(start_, measured_from_) {
    if (rate) schedule_.emplace(start_, *rate, options.arrivals);
  }

  Figures Run(const Watch& watch) {
    const int cores = AllowedCores();
    std::vector<std::jthread> pacers;
    if (schedule_) {
      pacing_ = std::clamp(cores / kCoresPerPacer, 1, 8);
      for (int i = pacing_; i > 0; --i) pacers.emplace_back([this] { Pace(); });
    } else {
      in_flight_ = *options_.concurrency;
      for (int64_t i = 0; i < *options_.concurrency; ++i) Start(Clock::now());
    }
    const bool interrupted = !Supervise(watch);
    pacers.clear();

    Figures figures = recorder_.Finish(end_);
    figures.interrupted = interrupted;
    figures.cores = cores;
    if (cpu_before_ && cpu_after_ && cpu_after_->at - cpu_before_->at >= kWatchEvery) {
      const Seconds wall = cpu_after_->at - cpu_before_->at;
      figures.cores_used = (cpu_after_->running - cpu_before_->running) / wall;
      figures.cores_awaited = std::max((cpu_after_->waiting - cpu_before_->waiting) / wall, 0.0);
    }
    return figures;
  }

 private:
  // Returns once every request has ended: false if `watch` cut the run short.
  bool Supervise(const Watch& watch) {
    const auto interval = std::max(Ticks((options_.warmup + options_.duration) / kIntervals),
                                   Clock::duration(kWatchEvery));
    Clock::time_point interval_start = start_;
    Clock::time_point abandon_at = Clock::time_point::max();
    Glimpse glimpse;
    for (Clock::time_point tick = start_;;) {
      const Clock::time_point now = Clock::now();
      if (!cpu_before_ && now + kWatchEvery / 2 >= measured_from_) cpu_before_ = CpuUse::Now();
      // Before the end, because a thread takes its figures with it.
      if (!cpu_after_ && now + 3 * kWatchEvery / 2 >= end_) cpu_after_ = CpuUse::Now();
      if (now >= abandon_at) abandon_.request_stop();

      tick = std::max(tick, now - kWatchEvery / 2) + kWatchEvery;
      std::unique_lock lock(mutex_);
      const bool over = ended_.wait_until(
          lock, tick, [this] { return in_flight_ == 0 && pacing_ == 0 && Clock::now() >= end_; });
      const Clock::time_point woken = Clock::now();
      // A last sliver of an interval would give wild rates.
      if (woken - interval_start >= (over ? interval / 2 : interval - kWatchEvery / 2)) {
        glimpse.latest = recorder_.CloseInterval(interval_start = woken);
      }
      if (over) return abandon_at == Clock::time_point::max();
      glimpse.seconds = Seconds(woken - measured_from_).count();
      glimpse.counts = recorder_.counts();
      glimpse.in_flight = in_flight_;
      lock.unlock();

      if (!watch(glimpse) && abandon_at == Clock::time_point::max()) {
        if (!cpu_after_) cpu_after_ = CpuUse::Now();
        lock.lock();
        end_ = std::min(end_, Clock::now());
        abandon_at = Clock::now() + kGrace;
        cut_short_.notify_all();
        room_.notify_all();
      }
    }
  }

  // Takes requests from the schedule, and sends each when it is due or as soon after as it can.
  // Those that wait take no memory: they are the rest of the schedule.
  void Pace() {
    // By default the kernel may wake a thread 50 µs late, which would count as latency.
    prctl(PR_SET_TIMERSLACK, 1UL);
    std::unique_lock lock(mutex_);
    while (true) {
      const Clock::time_point due = schedule_->Next();
      if (Clock::now() < due) cut_short_.wait_until(lock, due, [&] { return due >= end_; });
      if (due >= end_) break;
      const auto last_chance = [&] { return std::min(due + timeout_, end_ + kGrace); };
      while (in_flight_ >= options_.max_in_flight && Clock::now() < last_chance()) {
        room_.wait_until(lock, last_chance());
        held_until_ = Clock::now();
      }
      const Clock::time_point now = Clock::now();
      if (now >= last_chance()) {
        recorder_.NotSent(due, now);
        continue;
      }
      recorder_.Sent(due, now - std::max(due, held_until_), due < held_until_);
      ++in_flight_;
      lock.unlock();
      Start(due);
      lock.lock();
    }
    --pacing_;
    ended_.notify_all();
  }

  void Start(Clock::time_point due) {
    send_(due + timeout_, abandon_.get_token(),
          [this, due](const Reply& reply) { OnEnded(due, reply); });
  }

  void OnEnded(Clock::time_point due, const Reply& reply) {
    std::unique_lock lock(mutex_);
    recorder_.Ended(due, reply, abandon_.stop_requested());
    if (const Clock::time_point now = Clock::now(); !schedule_ && now < end_) {
      lock.unlock();
      Start(now);
      return;
    }
    // Under the lock, because the loop is destroyed as soon as it sees the last request end.
    --in_flight_;
    room_.notify_one();
    if (in_flight_ == 0 && pacing_ == 0) ended_.notify_all();
  }

  const Options& options_;
  const Send& send_;
  const Clock::duration timeout_;
  const Clock::time_point start_;
  const Clock::time_point measured_from_;
  std::stop_source abandon_;
  std::optional<CpuUse> cpu_before_;
  std::optional<CpuUse> cpu_after_;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable cut_short_;
  std::condition_variable ended_;
  // No request is due from here on. Only Supervise changes it.
  Clock::time_point end_;
  Recorder recorder_ ABSL_GUARDED_BY(mutex_);
  std::optional<Schedule> schedule_ ABSL_GUARDED_BY(mutex_);
  int pacing_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t in_flight_ ABSL_GUARDED_BY(mutex_) = 0;
  // Until then requests were late because too many were in flight, which is the server's doing.
  Clock::time_point held_until_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Figures RunLoop(const Options& options, std::optional<double> rate, const Send& send,
                const Watch& watch) {
  Figures figures = Loop(options, rate, send).Run(watch);
  figures.offered_rate = rate;
  return figures;
}

}  // namespace sumac::load
