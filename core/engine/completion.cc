#include "core/engine/completion.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/states/accumulator.h"

namespace sumac {
namespace {

// Results up to this size are completed sooner than a worker wakes.
constexpr int64_t kQuickBytes = 16 << 10;

// Restores or saves the results, in turns.
class Completing {
 public:
  Completing(Completion completion, Outcome outcome, std::shared_ptr<const StopSignal> stop,
             Done done)
      : completion_(std::move(completion)),
        outcome_(std::move(outcome)),
        stop_(std::move(stop)),
        done_(std::move(done)) {}

  bool Turn() {
    const absl::StatusOr<bool> more = Advance();
    if (more.value_or(false)) return true;
    accumulator_.reset();
    outcome_.compute_seconds += Seconds(Clock::now() - began_);
    if (!more.ok()) outcome_ = {};
    std::move(done_)(more.ok() ? absl::StatusOr<Outcome>(std::move(outcome_)) : more.status());
    return false;
  }

 private:
  absl::StatusOr<bool> Advance() {
    if (stop_ != nullptr) {
      ABSL_RETURN_IF_ERROR(stop_->Check());
    }
    std::vector<Tensor>& results = outcome_.results;
    if (!completion_.states) {
      ABSL_RETURN_IF_ERROR(completion_.restore(results));
      return false;
    }
    if (!accumulator_) {
      ABSL_ASSIGN_OR_RETURN(accumulator_, Accumulator::Create(completion_.states->format()));
    }
    if (!results.empty()) {
      ABSL_ASSIGN_OR_RETURN(const bool more, completion_.states->AddTo(*accumulator_, results));
      if (!more) results.clear();
      return true;
    }
    if (accumulator_->Save()) return true;
    results = accumulator_->TakeResults();
    return false;
  }

  Completion completion_;
  Outcome outcome_;
  std::shared_ptr<const StopSignal> stop_;
  Done done_;
  Clock::time_point began_ = Clock::now();
  std::optional<Accumulator> accumulator_;
};

class CompletingStream final : public Stream {
 public:
  CompletingStream(std::unique_ptr<Stream> inner, absl::AnyInvocable<Done(Done) &&> wrap)
      : inner_(std::move(inner)), wrap_(std::move(wrap)) {}

  void Push(absl::Cord piece, Folded folded) override {
    inner_->Push(std::move(piece), std::move(folded));
  }
  void Close(Done done) override { inner_->Close(std::move(wrap_)(std::move(done))); }

 private:
  std::unique_ptr<Stream> inner_;
  absl::AnyInvocable<Done(Done) &&> wrap_;
};

}  // namespace

Done WithCompletion(Completion completion, ThreadPool& pool, std::shared_ptr<const StopSignal> stop,
                    Done done) {
  if (completion.verify == nullptr && !completion.changes_results()) return done;
  return [completion = std::move(completion), &pool, stop = std::move(stop),
          done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
    // An input that was lost may also be why the plan failed.
    if (const auto verify = std::exchange(completion.verify, nullptr)) {
      if (absl::Status read = verify(); !read.ok()) outcome = std::move(read);
    }
    if (!outcome.ok() || !completion.changes_results()) return std::move(done)(std::move(outcome));
    int64_t bytes = 0;
    for (const Tensor& result : outcome->results) bytes += result.data.size();
    auto work = std::make_unique<Completing>(std::move(completion), *std::move(outcome),
                                             std::move(stop), std::move(done));
    if (bytes > kQuickBytes) return pool.Add([work = std::move(work)] { return work->Turn(); });
    while (work->Turn()) {
    }
  };
}

std::unique_ptr<Stream> WithCompletion(Completion completion, ThreadPool& pool,
                                       std::shared_ptr<const StopSignal> stop,
                                       std::unique_ptr<Stream> stream) {
  if (completion.verify == nullptr && !completion.changes_results()) return stream;
  return std::make_unique<CompletingStream>(
      std::move(stream),
      [completion = std::move(completion), &pool, stop = std::move(stop)](Done done) mutable {
        return WithCompletion(std::move(completion), pool, std::move(stop), std::move(done));
      });
}

}  // namespace sumac
