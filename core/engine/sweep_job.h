// Runs a sweep on the CPU: copies to memory what must be there, and then makes each pass over its
// slabs.

#ifndef SUMAC_CORE_ENGINE_SWEEP_JOB_H_
#define SUMAC_CORE_ENGINE_SWEEP_JOB_H_

#include <cstdint>
#include <memory>

#include "core/engine/slab_job.h"

namespace sumac {

// These take a query whose `sweep` is set, and are as Engine's methods but for the completion.
int64_t SweepMemory(const ResolvedQuery& query, const SlabRunner& runner);
void RunSweep(ResolvedQuery query, SlabRunner& runner, std::shared_ptr<const StopSignal> stop,
              Done done);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SWEEP_JOB_H_
