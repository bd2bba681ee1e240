#include "core/cuda/pass.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/cuda/element_format.h"
#include "core/cuda/own_states.h"
#include "core/cuda/tiling.h"

namespace sumac::cuda {
namespace {

int64_t BoxBytes(const InputLocation& input, const Tuning& tuning) {
  if (input.base == nullptr) return tuning.staged_box_bytes;
  return input.layout == nullptr ? tuning.stored_box_bytes : tuning.gathered_box_bytes;
}

}  // namespace

Pass::Pass(Pipeline& pipeline, Plan plan, InputLocation input, Clock::time_point queued)
    : pipeline_(pipeline),
      plan_(std::move(plan)),
      input_(input),
      queued_(queued),
      reducer_(pipeline.runtime(), pipeline.compute(), plan_, pipeline.tuning(),
               BoxBytes(input, pipeline.tuning())) {}

Pass::~Pass() {
  if (!settled_) pipeline_.Settle().IgnoreError();
}

absl::Status Pass::Start() {
  ABSL_ASSIGN_OR_RETURN(results_, AllocateResults(plan_));
  for (size_t i = 0; plan_.gives_states && i < results_.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(carried_.emplace_back(),
                          Buffer::Allocate(plan_.outputs * reducer_.output_bytes(i)));
  }
  ABSL_RETURN_IF_ERROR(reducer_.Start());
  if (boxes().count() == 0) return absl::OkStatus();
  box_ = boxes()[0];
  const bool from_host = input_.base == nullptr;
  if (box_.bytes == 0 || (!from_host && input_.layout == nullptr)) return absl::OkStatus();
  buffers_.resize(from_host && boxes().count() > 1 ? 2 : 1);
  for (Memory& buffer : buffers_) {
    ABSL_ASSIGN_OR_RETURN(buffer, Memory::Allocate(pipeline_.runtime(), MemoryKind::kScratch,
                                                   box_.bytes, pipeline_.compute()));
  }
  // The buffers exist only from their turn in the compute queue on.
  return from_host ? pipeline_.UploadAfterCompute() : absl::OkStatus();
}

absl::Status Pass::Feed(int64_t bytes, Pipeline::Fill fill) {
  while (bytes > 0) {
    std::byte* const buffer = buffers_[next_box_ % buffers_.size()].data();
    const int64_t taken = std::min(bytes, wanted());
    ABSL_RETURN_IF_ERROR(pipeline_.Upload(buffer + filled_, taken, fill));
    bytes -= taken;
    filled_ += taken;
    if (filled_ < box_.bytes) break;
    // The next box overwrites the one before this, and is copied while this one is folded.
    if (next_box_ > 0) {
      ABSL_RETURN_IF_ERROR(pipeline_.UploadAfterCompute());
    }
    ABSL_RETURN_IF_ERROR(pipeline_.ComputeAfterUploads());
    ABSL_RETURN_IF_ERROR(Fold(buffer));
  }
  return absl::OkStatus();
}

absl::Status Pass::FoldNext() {
  if (input_.layout == nullptr) return Fold(input_.base + box_.offset);
  GatherLaunch gather = PlanGather(input_.base, *input_.layout, SizeOf(plan_.input.dtype),
                                   box_.offset, box_.bytes, pipeline_.tuning());
  gather.out = buffers_[0].data();
  Runtime& runtime = pipeline_.runtime();
  ABSL_RETURN_IF_ERROR(
      runtime.Launch(runtime.GatherKernel(), gather.grid, &gather, pipeline_.compute()));
  return Fold(gather.out);
}

absl::Status Pass::Fold(const std::byte* input) {
  ABSL_RETURN_IF_ERROR(reducer_.Fold(box_, input));
  for (size_t i = 0; box_.closes && i < results_.size(); ++i) {
    const int64_t size = reducer_.output_bytes(i);
    Buffer& all = plan_.gives_states ? carried_[i] : results_[i].data;
    const auto to = all.span().subspan(box_.first_output * size, box_.outputs * size);
    ABSL_RETURN_IF_ERROR(pipeline_.Download(reducer_.results(i, box_), to));
  }
  filled_ = 0;
  if (++next_box_ < boxes().count()) box_ = boxes()[next_box_];
  return absl::OkStatus();
}

absl::StatusOr<Outcome> Pass::Finish() {
  // Only the boxes of an input without elements are left.
  while (next_box_ < boxes().count()) ABSL_RETURN_IF_ERROR(Fold(nullptr));
  if (reducer_.misfits() != nullptr) {
    ABSL_RETURN_IF_ERROR(pipeline_.Download(reducer_.misfits(), misfits_));
  }
  settled_ = true;
  ABSL_RETURN_IF_ERROR(pipeline_.Settle());
  for (size_t i = 0; i < results_.size(); ++i) {
    if (misfits_[i] != std::byte{0}) return DoesNotFitError(plan_.results[i]);
  }
  for (size_t i = 0; i < carried_.size(); ++i) {
    ToOwnStates(MakeElementFormat(plan_.states[i], plan_), carried_[i].data(), plan_.outputs,
                results_[i].data.data());
  }
  return Outcome{std::move(results_), Device::kCuda, Seconds(started_ - queued_),
                 Seconds(Clock::now() - started_)};
}

}  // namespace sumac::cuda
