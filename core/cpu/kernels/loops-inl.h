// Gathers the inner loops of a policy, which policy-inl.h describes.

#ifndef SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_
#define SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_

#include "core/cpu/kernels/columns-inl.h"
#include "core/cpu/kernels/panels-inl.h"
#include "core/cpu/kernels/rows-inl.h"
#include "core/cpu/kernels/short_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sumac::cpu::HWY_NAMESPACE {

template <class P, class ForLongRows>
constexpr InnerLoops LoopsOf() {
  using State = typename P::State;
  static_assert(P::kLanes == ForLongRows::kLanes && P::kLanes <= P::kLine);
  static_assert(sizeof(State) <= kMostStateBytes);
  static_assert(kMostPanelSide * P::kParts <= kMostRunOutputs &&
                kRuns * (kMostRunOutputs + P::kLanes) <= P::kStrip);
  InnerLoops loops = {.value_size = sizeof(typename P::Element),
                      .lane_size = sizeof(hn::TFromD<typename P::D>),
                      .state_size = sizeof(State),
                      .lanes = P::kLanes,
                      .line = P::kLine,
                      .complex = P::kParts == 2,
                      .column_steps = P::kColumnSteps,
                      .fold_run_sets = &FoldRunSets<ForLongRows>,
                      .merge_pieces = &MergePieces<State>,
                      .add_block = &AddBlock<P>,
                      .add_panels = &AddPanelSets<P, false>,
                      .add_tiny_panels = &AddPanelSets<P, true>,
                      .drain = &Drain<P>};
  if constexpr (HasJoin<P>) {
    static_assert(P::kShortRow * sizeof(typename P::Element) < kLeastLazyRowBytes);
    loops.short_row = P::kShortRow;
    loops.add_short_rows = &AddShortRows<P>;
  }
  if constexpr (HasWrite<P>) loops.writes = &P::Writes;
  return loops;
}

// Long rows may have a policy of their own.
template <class P, class ForLongRows = P>
FoldKernel KernelOf() {
  static constexpr InnerLoops kLoops = LoopsOf<P, ForLongRows>();
  return {&kLoops};
}

}  // namespace sumac::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SUMAC_CORE_CPU_KERNELS_LOOPS_INL_H_
