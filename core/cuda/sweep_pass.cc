#include "core/cuda/sweep_pass.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/cpu/finish_states.h"
#include "core/cuda/sweep_format.h"
#include "core/plan/sweep_checks.h"
#include "core/sweep/finisher.h"
#include "core/tensor/slice.h"

namespace sumac::cuda {
namespace {

// As the CPU's loops like their states, and enough for any element on the GPU.
int64_t Aligned(int64_t bytes) { return DivideUp(bytes, 64) * 64; }

// The outputs that are finished in one turn.
int64_t RunOutputs(const Plan& plan, const SweepPlan& sweep, const Tuning& tuning) {
  int64_t bytes = 0;
  for (const Tally& tally : sweep.tallies) bytes += tally.bytes();
  return std::min(std::max<int64_t>(tuning.slot_bytes / bytes, 1), plan.outputs);
}

int64_t RunBytes(const SweepPlan& sweep, int64_t outputs) {
  int64_t bytes = 0;
  for (const Tally& tally : sweep.tallies) bytes += Aligned(outputs * tally.bytes());
  return bytes;
}

// What a box has of a layer, without the repeats of a broadcast.
TensorSpec PartOf(const sweep::Layer& layer, Shape box) {
  for (size_t i = 0; i < box.size(); ++i) box[i] = layer.strides[i] == 0 ? 1 : box[i];
  return {layer.dtype, std::move(box)};
}

// The elements of `part` in row-major order. Its strides may be negative.
StridedSource SourceOf(const TensorSpec& part, const std::byte* first, const Shape& strides) {
  int64_t before = 0;
  int64_t after = 1;
  for (size_t i = 0; i < strides.size(); ++i) {
    (strides[i] < 0 ? before : after) += std::abs(strides[i]) * (part.shape[i] - 1);
  }
  const int64_t size = SizeOf(part.dtype);
  return {std::make_shared<MemorySource>(std::span(first - before * size, first + after * size)),
          part.dtype,
          {before, part.shape, strides}};
}

bool IsStaged(const SweepSlab& slab, size_t track) {
  return slab.layers[track].data != nullptr && !slab.on_gpu[track];
}

int64_t StagedBytes(const SweepSlab& slab, const Shape& box) {
  int64_t bytes = 0;
  for (size_t track = 0; track < slab.layers.size(); ++track) {
    if (IsStaged(slab, track)) bytes += PartOf(slab.layers[track], box).bytes();
  }
  return bytes;
}

}  // namespace

SweepPass::SweepPass(Pipeline& pipeline, Plan plan, std::shared_ptr<const SweepPlan> sweep,
                     Clock::time_point queued)
    : pipeline_(pipeline),
      plan_(std::move(plan)),
      sweep_(std::move(sweep)),
      queued_(queued),
      folder_(pipeline.runtime(), pipeline.compute(), *sweep_, pipeline.tuning()) {}

SweepPass::~SweepPass() {
  if (finished_ < plan_.outputs) pipeline_.Settle().IgnoreError();
}

int64_t SweepPass::MemoryNeeded(const Plan& plan, const SweepPlan& sweep, const Tuning& tuning) {
  return plan.result_bytes() + RunBytes(sweep, RunOutputs(plan, sweep, tuning));
}

absl::Status SweepPass::Start() {
  ABSL_ASSIGN_OR_RETURN(results_, AllocateResults(plan_));
  if (plan_.outputs == 0) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(
      run_, Buffer::Allocate(RunBytes(*sweep_, RunOutputs(plan_, *sweep_, pipeline_.tuning()))));
  if (const auto edges = std::as_bytes(std::span(sweep_->reduction.bins)); !edges.empty()) {
    ABSL_RETURN_IF_ERROR(edges_.Grow(pipeline_.runtime(), std::ssize(edges), pipeline_.compute()));
    ABSL_RETURN_IF_ERROR(pipeline_.UploadAfterCompute());
    ABSL_RETURN_IF_ERROR(pipeline_.Upload(edges_.data(), std::ssize(edges), MemorySource(edges)));
    ABSL_RETURN_IF_ERROR(pipeline_.ComputeAfterUploads());
  }
  return folder_.Start(reinterpret_cast<const double*>(edges_.data()));
}

// It grows from the innermost axis out. Along an axis on which all that is staged is broadcast,
// that is free.
Shape SweepPass::BoxShape(const SweepSlab& slab) const {
  Shape box(slab.box.shape.size(), 1);
  int64_t room = folder_.box_elements();
  for (size_t i = box.size(); i-- > 0; room /= box[i]) {
    const int64_t staged = StagedBytes(slab, box);
    box[i] = 2;
    const int64_t more = StagedBytes(slab, box) - staged;
    const int64_t most =
        more == 0 ? room : (pipeline_.tuning().staged_box_bytes - staged) / more + 1;
    box[i] = EvenPart(slab.box.shape[i], std::clamp<int64_t>(most, 1, room));
  }
  return box;
}

absl::StatusOr<bool> SweepPass::Fold(const SweepSlab& slab, int64_t index) {
  // Nothing else would keep the host from queueing all boxes, after which it could not stop them.
  if (index > 0 && slab.on_gpu[Track::kInput]) {
    ABSL_RETURN_IF_ERROR(pipeline_.Settle());
  }
  const Shape shape = BoxShape(slab);
  SweepBox box = {PartAt(slab.box, shape, index)};
  for (size_t track = 0; track < slab.layers.size(); ++track) {
    const sweep::Layer& layer = slab.layers[track];
    if (layer.data == nullptr) continue;
    LayerFormat& format = box.layers[track] = MakeLayerFormat(layer);
    format.data = layer.data;
    box.strides[track] = layer.strides;
    for (size_t i = 0; i < shape.size(); ++i) {
      format.data += (box.box.origin[i] - slab.box.origin[i]) * layer.strides[i] * format.size;
    }
  }
  ABSL_RETURN_IF_ERROR(Stage(slab, box));
  ABSL_RETURN_IF_ERROR(folder_.Fold(box));
  return index + 1 < CountParts(slab.box, shape);
}

// Moves to the GPU what `box` has on the host, and its lists of missing codes.
absl::Status SweepPass::Stage(const SweepSlab& slab, SweepBox& box) {
  int64_t bytes = 0;
  for (size_t track = 0; track < slab.layers.size(); ++track) {
    if (IsStaged(slab, track)) bytes += Aligned(PartOf(slab.layers[track], box.box.shape).bytes());
    if (box.layers[track].missing_count > 1) bytes += kMaxMissingValues * sizeof(uint64_t);
  }
  if (bytes == 0) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(staged_.Grow(pipeline_.runtime(), bytes, pipeline_.compute()));
  ABSL_RETURN_IF_ERROR(pipeline_.UploadAfterCompute());
  std::byte* next = staged_.data();
  for (size_t track = 0; track < slab.layers.size(); ++track) {
    LayerFormat& format = box.layers[track];
    if (format.missing_count > 1) {
      const std::vector<uint64_t> codes = MissingCodes(slab.layers[track]);
      const auto more = std::as_bytes(std::span(codes).subspan(1));
      ABSL_RETURN_IF_ERROR(pipeline_.Upload(next, std::ssize(more), MemorySource(more)));
      format.more_missing = reinterpret_cast<const uint64_t*>(next);
      next += Aligned(std::ssize(more));
    }
    if (!IsStaged(slab, track)) continue;
    const TensorSpec part = PartOf(slab.layers[track], box.box.shape);
    Shape& strides = box.strides[track];
    ABSL_RETURN_IF_ERROR(
        pipeline_.Upload(next, part.bytes(), SourceOf(part, format.data, strides)));
    format.data = std::exchange(next, next + Aligned(part.bytes()));
    strides = RowMajorStrides(part.shape);
    for (size_t i = 0; i < strides.size(); ++i) strides[i] = part.shape[i] == 1 ? 0 : strides[i];
  }
  return pipeline_.ComputeAfterUploads();
}

absl::Status SweepPass::CheckRefusals() {
  if (refusals_.label != 0)
    return BadLabelError(std::bit_cast<double>(refusals_.label), sweep_->groups);
  if (refusals_.weight != 0) return BadWeightError(std::bit_cast<double>(refusals_.weight));
  return absl::OkStatus();
}

absl::StatusOr<bool> SweepPass::Finish() {
  if (plan_.outputs == 0) return false;
  if (finished_ == 0 && (sweep_->has[kWeights] || sweep_->has[kGroups])) {
    ABSL_RETURN_IF_ERROR(
        pipeline_.Download(folder_.refusals(), std::as_writable_bytes(std::span(&refusals_, 1))));
  }
  const int64_t count =
      std::min(RunOutputs(plan_, *sweep_, pipeline_.tuning()), plan_.outputs - finished_);
  sweep::Tallies tallies;
  std::byte* next = run_.data();
  for (const Tally& tally : sweep_->tallies) {
    const std::byte* const from = folder_.totals(tallies.size()) + finished_ * tally.bytes();
    ABSL_RETURN_IF_ERROR(pipeline_.Download(from, {next, next + count * tally.bytes()}));
    tallies.push_back(std::exchange(next, next + Aligned(count * tally.bytes())));
  }
  ABSL_RETURN_IF_ERROR(pipeline_.Settle());
  ABSL_RETURN_IF_ERROR(CheckRefusals());
  ABSL_RETURN_IF_ERROR(plan_.sweep != nullptr
                           ? sweep::Finish(plan_, tallies, finished_, count, results_)
                           : cpu::FinishStates(plan_, tallies, finished_, count, results_));
  finished_ += count;
  return finished_ < plan_.outputs;
}

Outcome SweepPass::TakeOutcome() {
  return {std::move(results_), Device::kCuda, Seconds(started_ - queued_),
          Seconds(Clock::now() - started_)};
}

}  // namespace sumac::cuda
