// The handles by which a caller follows a reduction that runs elsewhere.

#ifndef SUMAC_CORE_BACKEND_JOB_H_
#define SUMAC_CORE_BACKEND_JOB_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "core/plan/reduction.h"
#include "core/tensor/source.h"

namespace sumac {

using Clock = std::chrono::steady_clock;

inline double Seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Called exactly once, on any thread, perhaps before the call that took it returns. By then the job
// has let go of its source and its states. Must not block.
using Done = absl::AnyInvocable<void(absl::StatusOr<Outcome>) &&>;

// Tells work to stop, and hears how far it has come. Back ends ask between tiles. Thread-safe.
class StopSignal {
 public:
  explicit StopSignal(Clock::time_point deadline = Clock::time_point::max())
      : deadline_(deadline) {}
  // Also says stop whenever `outer` does, which may be null.
  explicit StopSignal(std::shared_ptr<const StopSignal> outer) : outer_(std::move(outer)) {}

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  // Ok while the work should go on; else DeadlineExceeded or Cancelled.
  absl::Status Check() const {
    if (deadline_ != Clock::time_point::max() && Clock::now() >= deadline_) {
      return absl::DeadlineExceededError("the deadline passed before the reduction was done");
    }
    if (cancelled_.load(std::memory_order_relaxed)) {
      return absl::CancelledError("the caller gave up");
    }
    return outer_ == nullptr ? absl::OkStatus() : outer_->Check();
  }

  // The share of its input that the work has read, from 0 to 1. A GPU does not say.
  double progress() const { return progress_.load(std::memory_order_relaxed); }
  void Report(double share) const {
    // Each store would take this cache line from all other workers.
    if (share >= progress() + 0.002) progress_.store(share, std::memory_order_relaxed);
  }

 private:
  Clock::time_point deadline_ = Clock::time_point::max();
  std::shared_ptr<const StopSignal> outer_;
  mutable std::atomic<double> progress_ = 0;
  std::atomic<bool> cancelled_ = false;
};

// A reduction whose input arrives in pieces. Calls must not overlap, and none blocks. Destroying a
// stream abandons it, also from one of its callbacks; those that are pending are still called.
class Stream {
 public:
  // Called exactly once, on any thread, perhaps before Push returns. Must not block. After an
  // error the stream folds nothing more, and every later callback gets that error.
  using Folded = absl::AnyInvocable<void(absl::Status) &&>;

  virtual ~Stream() = default;

  // Queues the next bytes of the input, cut anywhere. Several pieces may be queued at once;
  // `folded` says that this one's memory is free. Too many bytes are InvalidArgument.
  virtual void Push(absl::Cord piece, Folded folded) = 0;

  // Ends the input; `done` follows the queued pieces. Too few bytes are InvalidArgument.
  virtual void Close(Done done) = 0;
};

// Fills a tensor in a GPU's memory. Its calls and callbacks follow the rules of Stream.
class GpuUpload {
 public:
  // The source keeps the GPU's memory, and its share of the GPU's store, until it is destroyed.
  using Uploaded = absl::AnyInvocable<void(absl::StatusOr<std::shared_ptr<const Source>>) &&>;

  virtual ~GpuUpload() = default;
  virtual void Push(absl::Cord piece, Stream::Folded copied) = 0;
  virtual void Close(Uploaded uploaded) = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_BACKEND_JOB_H_
