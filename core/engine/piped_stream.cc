#include "core/engine/piped_stream.h"

#include <mutex>
#include <optional>
#include <utility>

namespace sumac {
namespace {

// Brings the job's outcome and the caller's Close together, whichever is first.
class Handover {
 public:
  void Give(absl::StatusOr<Outcome> outcome) {
    std::unique_lock lock(mutex_);
    outcome_ = std::move(outcome);
    Deliver(std::move(lock));
  }
  void Take(Done done) {
    std::unique_lock lock(mutex_);
    done_ = std::move(done);
    Deliver(std::move(lock));
  }

 private:
  void Deliver(std::unique_lock<std::mutex> lock) {
    if (!outcome_ || done_ == nullptr) return;
    Done done = std::exchange(done_, nullptr);
    absl::StatusOr<Outcome> outcome = *std::move(outcome_);
    lock.unlock();
    std::move(done)(std::move(outcome));
  }

  std::mutex mutex_;
  std::optional<absl::StatusOr<Outcome>> outcome_ ABSL_GUARDED_BY(mutex_);
  Done done_ ABSL_GUARDED_BY(mutex_);
};

// Its methods hold what they use for themselves, as a callback may destroy it before they return.
class PipedStream final : public Stream {
 public:
  PipedStream(TensorSpec spec, bool read, std::shared_ptr<Pipe> pipe,
              std::shared_ptr<const StopSignal> stop, StartJob start)
      : spec_(std::move(spec)),
        read_(read),
        pipe_(std::move(pipe)),
        stop_(std::make_shared<StopSignal>(std::move(stop))) {
    start(stop_, [pipe = pipe_, handover = handover_](absl::StatusOr<Outcome> outcome) {
      if (!outcome.ok()) pipe->Fail(outcome.status());
      handover->Give(std::move(outcome));
    });
  }

  ~PipedStream() override {
    stop_->Cancel();
    pipe_->Fail(absl::CancelledError("the stream was abandoned"));
  }

  void Push(absl::Cord piece, Folded folded) override {
    const std::shared_ptr<Pipe> pipe = pipe_;
    received_ += static_cast<int64_t>(piece.size());
    if (!read_) piece.Clear();
    if (received_ > spec_.bytes()) pipe->Fail(CheckByteCount(spec_, received_));
    pipe->Push(std::move(piece), std::move(folded));
  }

  void Close(Done done) override {
    const std::shared_ptr<Handover> handover = handover_;
    const absl::Status complete = CheckByteCount(spec_, received_);
    if (!complete.ok()) std::shared_ptr(pipe_)->Fail(complete);
    handover->Take([complete, done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
      if (outcome.ok() && !complete.ok()) outcome = complete;
      std::move(done)(std::move(outcome));
    });
  }

 private:
  const TensorSpec spec_;
  const bool read_;
  const std::shared_ptr<Pipe> pipe_;
  const std::shared_ptr<StopSignal> stop_;
  const std::shared_ptr<Handover> handover_ = std::make_shared<Handover>();
  int64_t received_ = 0;
};

}  // namespace

std::unique_ptr<Stream> OpenPipedStream(TensorSpec spec, bool read, std::shared_ptr<Pipe> pipe,
                                        std::shared_ptr<const StopSignal> stop, StartJob start) {
  return std::make_unique<PipedStream>(std::move(spec), read, std::move(pipe), std::move(stop),
                                       start);
}

}  // namespace sumac
