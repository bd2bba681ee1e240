// Folds the slabs of one pass of a sweep, and finishes each output once it has all its elements.

#ifndef SUMAC_CORE_ENGINE_SWEEP_SINK_H_
#define SUMAC_CORE_ENGINE_SWEEP_SINK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/engine/slab_sinks.h"
#include "core/engine/sweep_layout.h"
#include "core/sweep/ranks.h"

namespace sumac {

// What the passes of a sweep share.
struct SweepWork {
  Plan plan;
  // Its preloaded sources have their `data`.
  SweepQuery query;
  SweepLayout layout;
  std::vector<Tensor> results;
  std::optional<sweep::DigitSearch> search;
};

// For the pass of `work.layout.course`. It writes `work.results`, and gives none of its own.
absl::StatusOr<std::unique_ptr<SlabSink>> CreateSweepSink(SweepWork& work);

// The most that such a sink allocates.
int64_t SweepSinkMemory(const SweepPlan& plan, const SweepLayout& layout, const SlabWindow& window);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SWEEP_SINK_H_
