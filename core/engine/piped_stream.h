// A stream for a job that reads its input from a pipe.

#ifndef SUMAC_CORE_ENGINE_PIPED_STREAM_H_
#define SUMAC_CORE_ENGINE_PIPED_STREAM_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "core/backend/job.h"
#include "core/query/pipe.h"

namespace sumac {

using StartJob = absl::FunctionRef<void(std::shared_ptr<const StopSignal>, Done)>;

// Starts the job at once. `read` is whether it reads the input, which one without outputs does not.
std::unique_ptr<Stream> OpenPipedStream(TensorSpec spec, bool read, std::shared_ptr<Pipe> pipe,
                                        std::shared_ptr<const StopSignal> stop, StartJob start);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_PIPED_STREAM_H_
