// Runs a query whose input is read ahead. Each group of chunks is read on a thread that may wait,
// and then decoded into its slab on a worker. A slab that is whole goes to the sink, on a worker
// too.

#ifndef SUMAC_CORE_ENGINE_SLAB_JOB_H_
#define SUMAC_CORE_ENGINE_SLAB_JOB_H_

#include <memory>

#include "core/backend/job.h"
#include "core/engine/slab_window.h"
#include "core/engine/thread_pool.h"
#include "core/engine/waiting_pool.h"
#include "core/query/query.h"

namespace sumac {

// `query` has a grid. `stop` may be null.
void RunSlabJob(const ResolvedQuery& query, const SlabWindow& window, ThreadPool& workers,
                WaitingPool& readers, std::shared_ptr<const StopSignal> stop, Done done);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SLAB_JOB_H_
