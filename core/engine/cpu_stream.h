// A Stream whose pieces are folded on the pool, one after the other.

#ifndef SUMAC_CORE_ENGINE_CPU_STREAM_H_
#define SUMAC_CORE_ENGINE_CPU_STREAM_H_

#include <memory>

#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/engine/thread_pool.h"
#include "core/plan/plan.h"

namespace sumac {

// `stop` may be null. The stream's queue time is the wait for its first turn, and its compute time
// runs from there to its results, waits for pieces included.
absl::StatusOr<std::unique_ptr<Stream>> OpenCpuStream(Plan plan,
                                                      std::shared_ptr<const StopSignal> stop,
                                                      ThreadPool& pool);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_CPU_STREAM_H_
