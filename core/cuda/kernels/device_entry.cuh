// Runs kernel bodies on a GPU: all the code that the host cannot run is here and in block.h.

#ifndef SUMAC_CORE_CUDA_KERNELS_DEVICE_ENTRY_CUH_
#define SUMAC_CORE_CUDA_KERNELS_DEVICE_ENTRY_CUH_

#include "core/cuda/kernel_table.h"
#include "core/cuda/kernels/block.h"

namespace sumac::cuda {

extern __shared__ Chunk<uint32_t> shared_chunks[];

struct DeviceBlock {
  template <class T>
  struct PerThread {
    T value;

    __device__ T& operator[](uint32_t /*thread*/) { return value; }
  };

  __device__ uint32_t index() const { return blockIdx.x; }
  __device__ std::byte* shared() const { return reinterpret_cast<std::byte*>(shared_chunks); }

  template <class Phase>
  __device__ __forceinline__ void Each(Phase phase) const {
    phase(threadIdx.x);
    __syncthreads();
  }
  template <class Phase>
  __device__ __forceinline__ void Last(Phase phase) const {
    phase(threadIdx.x);
  }
};

// The most threads that a multiprocessor holds.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 || __CUDA_ARCH__ == 1030
inline constexpr uint32_t kResidentThreads = 2048;
#elif __CUDA_ARCH__ >= 800
inline constexpr uint32_t kResidentThreads = 1536;
#else
inline constexpr uint32_t kResidentThreads = 1024;
#endif

template <class Body>
inline constexpr uint32_t kResidentBlocks =
    Body::kResident * Body::kThreads <= kResidentThreads ? Body::kResident
                                                         : kResidentThreads / Body::kThreads;

template <class Body>
__global__ void __launch_bounds__(Body::kThreads, kResidentBlocks<Body>)
    RunBody(const __grid_constant__ typename Body::Launch launch) {
  DeviceBlock block;
  Body::Run(launch, block);
}

struct DeviceEntry {
  template <class Body>
  static Kernel Of() {
    return reinterpret_cast<Kernel>(&RunBody<Body>);
  }
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_DEVICE_ENTRY_CUH_
