// The kernel that merges the partial states of a box with those of earlier boxes, and finishes
// them.

#ifndef SUMAC_CORE_CUDA_KERNELS_MERGE_BODY_H_
#define SUMAC_CORE_CUDA_KERNELS_MERGE_BODY_H_

#include <cstdint>

#include "core/cuda/kernels/block.h"
#include "core/cuda/kernels/carriers.h"
#include "core/cuda/launch.h"

namespace sumac::cuda {

template <class State>
struct MergeBody {
  using Launch = MergeLaunch;
  static constexpr uint32_t kThreads = kMaxMergeThreads;
  static constexpr uint32_t kResident = 2;

  template <class Block>
  SUMAC_HD_INLINE static void Run(const MergeLaunch& launch, Block& block) {
    const uint32_t columns = launch.outputs_per_block.value;
    const uint32_t lanes = launch.grid.threads / columns;
    const uint32_t first = block.index() * columns;
    auto* states = reinterpret_cast<State*>(block.shared());
    block.Each([&](uint32_t thread) {
      uint32_t lane = thread;
      const uint32_t output = first + launch.outputs_per_block.Take(lane);
      states[thread] =
          output < launch.outputs ? MergeSplits(launch, output, lane, lanes) : State::Start();
    });
    MergeLanes(states, lanes, columns, block);
    block.Last([&](uint32_t thread) {
      const uint32_t output = first + thread;
      if (thread >= columns || output >= launch.outputs) return;
      State state = states[thread];
      if (launch.earlier != nullptr) {
        state = State::Merge(static_cast<const State*>(launch.earlier)[output], state);
      }
      if (launch.later != nullptr) static_cast<State*>(launch.later)[output] = state;
      SUMAC_NO_UNROLL
      for (uint32_t i = 0; i < launch.target_count; ++i) {
        FinishAny(state, launch.format, launch.targets[i], output);
      }
    });
  }

 private:
  SUMAC_HD_INLINE static State MergeSplits(const MergeLaunch& launch, uint32_t output,
                                           uint32_t lane, uint32_t lanes) {
    if (lane >= launch.splits) return State::Start();
    const State* partials = static_cast<const State*>(launch.partials) + output;
    const auto at = [&](uint32_t split) { return partials[split * launch.outputs]; };
    State state = at(lane);
    uint32_t split = lane + lanes;
    // Pairs halve the loads that are waited for in turn.
    SUMAC_NO_UNROLL
    for (; split + lanes < launch.splits; split += 2 * lanes) {
      state = State::Merge(state, State::Merge(at(split), at(split + lanes)));
    }
    return split < launch.splits ? State::Merge(state, at(split)) : state;
  }
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_MERGE_BODY_H_
