// Where the kernels' templates end: in addresses, by kind of state and dtype.

#ifndef SUMAC_CORE_CUDA_KERNEL_TABLE_H_
#define SUMAC_CORE_CUDA_KERNEL_TABLE_H_

#include <cstdint>

#include "core/ops/state_kind.h"
#include "core/tensor/dtype.h"

namespace sumac::cuda {

// Means something only to the Runtime that gave it.
using Kernel = const void*;

// The kernels that take a FoldLaunch and a MergeLaunch. kZeroCount has nothing to fold.
struct StateKernels {
  Kernel fold = nullptr;
  Kernel merge = nullptr;
  // Of the state that they carry.
  int64_t state_bytes = 0;
};

// Those that take a StartLaunch, a SweepLaunch and a TableMergeLaunch.
struct SweepKernels {
  Kernel start = nullptr;
  Kernel fold = nullptr;
  Kernel merge = nullptr;
};

// `Entry::Of<Body>()` is the Kernel that runs a body (kernels/block.h). The table comes in halves
// so that they compile side by side; each gives nulls for the kinds of the other. kernels/table.h
// defines them, and kernels/sweep_bodies.h those of a sweep.
template <class Entry>
struct KernelTable {
  static StateKernels Arithmetic(StateKind kind, DType dtype);
  static StateKernels Statistics(StateKind kind, DType dtype);
  // Takes a GatherLaunch.
  static Kernel Gather();
  static SweepKernels Sweep();

  static StateKernels Find(StateKind kind, DType dtype) {
    const StateKernels found = Arithmetic(kind, dtype);
    return found.merge != nullptr ? found : Statistics(kind, dtype);
  }
};

// The entry of the kernels that run on a GPU.
struct DeviceEntry;

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNEL_TABLE_H_
