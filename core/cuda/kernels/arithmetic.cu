// Compiles the kernels of the sums, norms and products, and the one that gathers slices.

#include "core/cuda/kernels/device_entry.cuh"
#include "core/cuda/kernels/table.h"

namespace sumac::cuda {

template StateKernels KernelTable<DeviceEntry>::Arithmetic(StateKind kind, DType dtype);
template Kernel KernelTable<DeviceEntry>::Gather();

}  // namespace sumac::cuda
