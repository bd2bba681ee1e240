// Compiles the kernels of the extremes, their args, any, all, variance, logsumexp and the counts.

#include "core/cuda/kernels/device_entry.cuh"
#include "core/cuda/kernels/table.h"

namespace sumac::cuda {

template StateKernels KernelTable<DeviceEntry>::Statistics(StateKind kind, DType dtype);

}  // namespace sumac::cuda
