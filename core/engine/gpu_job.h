// Runs on a GPU the queries that its back end cannot take as they are: sweeps, and those whose
// input is decoded or read ahead. Chunks are read and decompressed as for the CPU, and then handed
// over.

#ifndef SUMAC_CORE_ENGINE_GPU_JOB_H_
#define SUMAC_CORE_ENGINE_GPU_JOB_H_

#include <cstdint>
#include <memory>

#include "core/cuda/gpu_backend.h"
#include "core/engine/slab_job.h"

namespace sumac {

// These are as Engine's methods, but for the completion. A flat input that is still to come has a
// Pipe for its source. Quantiles need a `relative_error`.
int64_t GpuJobMemory(const ResolvedQuery& query, const cuda::GpuBackend& gpu,
                     const SlabRunner& runner);
void RunGpuJob(ResolvedQuery query, cuda::GpuBackend& gpu, SlabRunner& runner,
               std::shared_ptr<const StopSignal> stop, Done done);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_GPU_JOB_H_
