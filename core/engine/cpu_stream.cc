#include "core/engine/cpu_stream.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "core/cpu/ordered_fold.h"

namespace sumac {
namespace {

// A piece with its callback, or the end of the input with its.
struct Item {
  absl::Cord bytes;
  Stream::Folded folded;
  Done done;
};

// What a stream and its work on the pool share.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  Pipeline(std::unique_ptr<cpu::OrderedFold> fold, std::shared_ptr<const StopSignal> stop,
           ThreadPool& pool)
      : pool_(pool), stop_(std::move(stop)), fold_(std::move(fold)) {}

  void Add(Item item) {
    {
      const std::lock_guard lock(mutex_);
      if (!first_added_) first_added_ = Clock::now();
      items_.push_back(std::move(item));
      if (std::exchange(running_, true)) return;
    }
    pool_.BeginHere([self = shared_from_this()] { return self->Turn(); });
  }

  void Abandon() { abandoned_.store(true, std::memory_order_relaxed); }

 private:
  bool Turn() {
    if (!began_) began_ = Clock::now();
    if (!piece_) TakeNextItem();
    if (status_.ok()) {
      const absl::StatusOr<bool> more = Advance();
      if (more.value_or(false)) return true;
      status_ = more.status();
    }
    EndItem();
    const std::lock_guard lock(mutex_);
    running_ = !items_.empty();
    return running_;
  }

  void TakeNextItem() {
    {
      const std::lock_guard lock(mutex_);
      item_ = std::move(items_.front());
      items_.pop_front();
    }
    start_ = end_;
    end_ += static_cast<int64_t>(item_.bytes.size());
    piece_.emplace(std::move(item_.bytes));
  }

  absl::StatusOr<bool> Advance() {
    if (abandoned_.load(std::memory_order_relaxed))
      return absl::CancelledError("the stream was abandoned");
    if (stop_ != nullptr) {
      ABSL_RETURN_IF_ERROR(stop_->Check());
    }
    const TensorSpec& input = fold_->plan().input;
    if (item_.done != nullptr || end_ > input.bytes()) {
      ABSL_RETURN_IF_ERROR(CheckByteCount(input, end_));
    }
    return fold_->Advance(*piece_, start_, end_);
  }

  void EndItem() {
    piece_.reset();
    Item item = std::move(item_);
    if (!status_.ok()) fold_ = nullptr;
    if (item.done == nullptr) return std::move(item.folded)(status_);
    if (!status_.ok()) return std::move(item.done)(status_);
    Outcome outcome = {.results = fold_->TakeResults(),
                       .queue_seconds = Seconds(*began_ - *first_added_),
                       .compute_seconds = Seconds(Clock::now() - *began_)};
    fold_ = nullptr;
    status_ = absl::FailedPreconditionError("the stream is closed");
    std::move(item.done)(std::move(outcome));
  }

  ThreadPool& pool_;
  const std::shared_ptr<const StopSignal> stop_;
  std::atomic<bool> abandoned_ = false;

  std::mutex mutex_;
  std::deque<Item> items_ ABSL_GUARDED_BY(mutex_);
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  // Set once, before the first turn.
  std::optional<Clock::time_point> first_added_;

  // Only turns touch the rest.
  std::unique_ptr<cpu::OrderedFold> fold_;
  std::optional<Clock::time_point> began_;
  Item item_;
  std::optional<CordSource> piece_;
  // The bytes of the input that the piece holds.
  int64_t start_ = 0;
  int64_t end_ = 0;
  absl::Status status_;
};

class CpuStream final : public Stream {
 public:
  explicit CpuStream(std::shared_ptr<Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}
  ~CpuStream() override { pipeline_->Abandon(); }

  // Each holds the pipeline for itself, as a callback may destroy the stream before it returns.
  void Push(absl::Cord piece, Folded folded) override {
    std::shared_ptr(pipeline_)->Add({.bytes = std::move(piece), .folded = std::move(folded)});
  }
  void Close(Done done) override { std::shared_ptr(pipeline_)->Add({.done = std::move(done)}); }

 private:
  std::shared_ptr<Pipeline> pipeline_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> OpenCpuStream(Plan plan,
                                                      std::shared_ptr<const StopSignal> stop,
                                                      ThreadPool& pool) {
  ABSL_ASSIGN_OR_RETURN(auto fold, cpu::OrderedFold::Create(std::move(plan)));
  return std::make_unique<CpuStream>(
      std::make_shared<Pipeline>(std::move(fold), std::move(stop), pool));
}

}  // namespace sumac
