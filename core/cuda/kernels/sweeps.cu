// Compiles the kernels of a sweep.

#include "core/cuda/kernels/device_entry.cuh"
#include "core/cuda/kernels/sweep_bodies.h"

namespace sumac::cuda {

template SweepKernels KernelTable<DeviceEntry>::Sweep();

}  // namespace sumac::cuda
