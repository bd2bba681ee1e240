// Takes the pieces of a stream or of an upload, in the tasks of one pipeline.

#ifndef SUMAC_CORE_CUDA_INTAKE_H_
#define SUMAC_CORE_CUDA_INTAKE_H_

#include <algorithm>
#include <atomic>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/cord.h"
#include "core/backend/job.h"
#include "core/cuda/pipeline.h"
#include "core/tensor/tensor.h"

namespace sumac::cuda {

// Implements `Interface`, which is Stream or follows its rules, with a `Work` that has
// `Status Start()`, `Status Feed(bytes, fill)` and `StatusOr<Result> Finish()`.
template <class Interface, class Work, class Result>
class Intake final : public Interface {
 public:
  using MakeWork = absl::AnyInvocable<std::unique_ptr<Work>() &&>;

  Intake(Pipeline& pipeline, TensorSpec spec, std::shared_ptr<const StopSignal> stop,
         MakeWork make_work)
      : state_(std::make_shared<State>(pipeline, std::move(spec), std::move(stop))) {
    pipeline.Post([state = state_, make_work = std::move(make_work)]() mutable {
      state->work = std::move(make_work)();
      state->Try([&] { return state->work->Start(); });
    });
  }

  ~Intake() override {
    state_->abandoned = true;
    Pipeline& pipeline = state_->pipeline;
    pipeline.Post([state = std::move(state_)] { state->work.reset(); });
  }

  void Push(absl::Cord piece, Stream::Folded folded) override {
    state_->pipeline.Post(
        [state = state_, piece = std::move(piece), folded = std::move(folded)]() mutable {
          state->Try([&] { return state->Take(piece); });
          piece.Clear();
          std::move(folded)(state->status);
        });
  }

  void Close(absl::AnyInvocable<void(absl::StatusOr<Result>) &&> done) override {
    state_->pipeline.Post([state = state_, done = std::move(done)]() mutable {
      state->Try([&] { return CheckByteCount(state->spec, state->taken); });
      absl::StatusOr<Result> result = state->status.ok() ? state->work->Finish() : state->status;
      state->work.reset();
      state->status.Update(result.status());
      state->status.Update(absl::FailedPreconditionError("the stream is closed"));
      std::move(done)(std::move(result));
    });
  }

 private:
  struct State {
    State(Pipeline& pipeline, TensorSpec spec, std::shared_ptr<const StopSignal> stop)
        : pipeline(pipeline), spec(std::move(spec)), stop(std::move(stop)) {}

    absl::Status MayGoOn() const {
      ABSL_RETURN_IF_ERROR(pipeline.MayGoOn(stop.get()));
      return abandoned ? absl::CancelledError("the stream was abandoned") : absl::OkStatus();
    }

    // The first failure stays, and frees what the work holds.
    void Try(absl::FunctionRef<absl::Status()> step) {
      if (status.ok()) status = MayGoOn();
      if (status.ok()) status = step();
      if (!status.ok()) work.reset();
    }

    absl::Status Take(const absl::Cord& piece) {
      const auto bytes = static_cast<int64_t>(piece.size());
      taken += bytes;
      if (taken > spec.bytes()) return CheckByteCount(spec, taken);
      absl::Cord::CharIterator next = piece.char_begin();
      return work->Feed(bytes, [&](std::span<std::byte> out) {
        while (!out.empty()) {
          const std::string_view chunk = absl::Cord::ChunkRemaining(next).substr(0, out.size());
          std::ranges::copy(std::as_bytes(std::span(chunk)), out.begin());
          absl::Cord::Advance(&next, chunk.size());
          out = out.subspan(chunk.size());
        }
        return MayGoOn();
      });
    }

    Pipeline& pipeline;
    const TensorSpec spec;
    const std::shared_ptr<const StopSignal> stop;
    std::atomic<bool> abandoned = false;
    std::unique_ptr<Work> work;
    absl::Status status;
    int64_t taken = 0;
  };

  std::shared_ptr<State> state_;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_INTAKE_H_
