// Turns a sweep's layers and tallies into the constants that its kernels are told.

#ifndef SUMAC_CORE_CUDA_SWEEP_FORMAT_H_
#define SUMAC_CORE_CUDA_SWEEP_FORMAT_H_

#include <cstdint>
#include <vector>

#include "core/cuda/sweep_launch.h"
#include "core/plan/sweep_plan.h"
#include "core/sweep/walk.h"

namespace sumac::cuda {

// The sweep whose tallies are the states of a plan that has none. `shape` is that of its input, but
// for axes of size 1.
SweepPlan SweepOfStates(const Plan& plan, const Shape& shape);

// All but its two addresses. The second is for all but the first of MissingCodes.
LayerFormat MakeLayerFormat(const sweep::Layer& layer);
std::vector<uint64_t> MissingCodes(const sweep::Layer& layer);

// `edges` is where the plan's bins are on the GPU.
TallyFormat MakeTallyFormat(const SweepPlan& plan, const Tally& tally, const double* edges);

AnyState StartOf(const StateType& type);

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_SWEEP_FORMAT_H_
