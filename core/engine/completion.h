// Takes the results of a plan to those of its query.

#ifndef SUMAC_CORE_ENGINE_COMPLETION_H_
#define SUMAC_CORE_ENGINE_COMPLETION_H_

#include <memory>

#include "core/backend/job.h"
#include "core/engine/thread_pool.h"
#include "core/query/query.h"

namespace sumac {

// Gives a callback that does `completion`, on `pool` unless that is quick, and then calls `done`.
// `stop` may be null.
Done WithCompletion(Completion completion, ThreadPool& pool, std::shared_ptr<const StopSignal> stop,
                    Done done);

// The same for the callback that closes a stream.
std::unique_ptr<Stream> WithCompletion(Completion completion, ThreadPool& pool,
                                       std::shared_ptr<const StopSignal> stop,
                                       std::unique_ptr<Stream> stream);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_COMPLETION_H_
