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

Pass::Pass(Pipeline& pipeline, PinnedPool& pinned, Plan plan, InputLocation input,
           Clock::time_point queued)
    : pipeline_(pipeline),
      pinned_(pinned),
      plan_(std::move(plan)),
      input_(input),
      queued_(queued),
      reducer_(pipeline.runtime(), pipeline.compute(), plan_, pipeline.tuning(),
               BoxBytes(input, pipeline.tuning())) {}

Pass::~Pass() {
  if (!settled_) pipeline_.Settle().IgnoreError();
}

absl::Status Pass::AllocateResults() {
  const Tuning& tuning = pipeline_.tuning();
  direct_ =
      !plan_.gives_states && boxes().count() == 1 && reducer_.block_bytes() <= tuning.direct_bytes;
  for (size_t i = 0; i < plan_.results.size(); ++i) {
    ResultPlan& result = plan_.results[i];
    if (plan_.gives_states) {
      ABSL_ASSIGN_OR_RETURN(carried_.emplace_back(),
                            Buffer::Allocate(plan_.outputs * reducer_.output_bytes(i)));
    } else if (!direct_ && result.destination == nullptr &&
               result.spec.bytes() >= tuning.lent_bytes) {
      result.destination = pinned_.Lend(result.spec.bytes());
      lent_[i] = result.destination != nullptr;
    }
  }
  ABSL_ASSIGN_OR_RETURN(results_, sumac::AllocateResults(plan_));
  block_on_host_.resize(direct_ ? reducer_.block_bytes() : kMaxTargets);
  if (direct_ || plan_.gives_states) return absl::OkStatus();
  Runtime& runtime = pipeline_.runtime();
  ABSL_RETURN_IF_ERROR(block_.Grow(runtime, reducer_.block_bytes(), pipeline_.compute()));
  if (!reducer_.may_misfit()) return absl::OkStatus();
  return runtime.Clear(block_.data(), kMaxTargets, pipeline_.compute());
}

absl::Status Pass::Start() {
  ABSL_RETURN_IF_ERROR(AllocateResults());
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

absl::Status Pass::Download(size_t result) {
  const int64_t size = reducer_.output_bytes(result);
  Buffer& all = plan_.gives_states ? carried_[result] : results_[result].data;
  const auto to = all.span().subspan(box_.first_output * size, box_.outputs * size);
  if (plan_.gives_states) return pipeline_.Download(reducer_.states(result, box_), to);
  const std::byte* const from = block_.data() + reducer_.offset(result);
  if (!lent_[result]) return pipeline_.Download(from, to);
  return pipeline_.runtime().Copy(to.data(), from, std::ssize(to), pipeline_.compute());
}

absl::Status Pass::Fold(const std::byte* input) {
  const auto into_slot = [&](std::byte* block) {
    std::fill_n(block, kMaxTargets, std::byte{0});
    return reducer_.Fold(box_, input, block);
  };
  ABSL_RETURN_IF_ERROR(direct_ ? pipeline_.Receive(into_slot, block_on_host_)
                               : reducer_.Fold(box_, input, block_.data()));
  for (size_t i = 0; !direct_ && box_.closes && i < results_.size(); ++i) {
    ABSL_RETURN_IF_ERROR(Download(i));
  }
  filled_ = 0;
  if (++next_box_ < boxes().count()) box_ = boxes()[next_box_];
  return absl::OkStatus();
}

absl::StatusOr<Outcome> Pass::Finish() {
  // Only the boxes of an input without elements are left.
  while (next_box_ < boxes().count()) ABSL_RETURN_IF_ERROR(Fold(nullptr));
  if (!direct_ && reducer_.may_misfit()) {
    ABSL_RETURN_IF_ERROR(pipeline_.Download(block_.data(), block_on_host_));
  }
  settled_ = true;
  ABSL_RETURN_IF_ERROR(pipeline_.Settle());
  for (size_t i = 0; i < results_.size(); ++i) {
    if (block_on_host_[i] != std::byte{0}) return DoesNotFitError(plan_.results[i]);
    Buffer& result = results_[i].data;
    if (direct_) std::copy_n(&block_on_host_[reducer_.offset(i)], result.size(), result.data());
  }
  for (size_t i = 0; i < carried_.size(); ++i) {
    ToOwnStates(MakeElementFormat(plan_.states[i], plan_), carried_[i].data(), plan_.outputs,
                results_[i].data.data());
  }
  return Outcome{std::move(results_), Device::kCuda, Seconds(started_ - queued_),
                 Seconds(Clock::now() - started_)};
}

}  // namespace sumac::cuda
