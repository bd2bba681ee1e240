// Runs a job whose input is read ahead. Each group of chunks is read on a thread that may wait,
// and then decoded into its slab on a worker. A slab that is whole goes to the sink, on a worker
// too.

#ifndef SUMAC_CORE_ENGINE_SLAB_JOB_H_
#define SUMAC_CORE_ENGINE_SLAB_JOB_H_

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/backend/job.h"
#include "core/engine/slab_sinks.h"
#include "core/engine/slab_window.h"
#include "core/engine/thread_pool.h"
#include "core/engine/waiting_pool.h"
#include "core/query/query.h"

namespace sumac {

// Thread-safe. A StopSignal may be null.
class SlabRunner {
 public:
  // A job goes slower rather than take more than `job_memory`, as far as it can.
  SlabRunner(ThreadPool& workers, int64_t job_memory)
      : workers_(workers), job_memory_(job_memory) {}
  // The workers and the readers hand a job's steps to each other, so both must stay until this.
  ~SlabRunner() { WaitForJobs(); }

  void WaitForJobs() const;

  int64_t job_memory() const { return job_memory_; }
  SlabWindow WindowFor(const SlabCourse& course, SlabWindow::SinkMemory sink_memory) const {
    return SlabWindow::For(course, sink_memory, workers_.threads(), job_memory_);
  }
  void Run(SlabCourse course, const SlabWindow& window, std::unique_ptr<SlabSink> sink,
           std::shared_ptr<const StopSignal> stop, Done done);

  // The same for a query that has a grid.
  SlabWindow WindowFor(const ResolvedQuery& query) const;
  void Run(const ResolvedQuery& query, bool piped, std::shared_ptr<const StopSignal> stop,
           Done done);

  WaitingPool& remote_readers() { return remote_readers_; }

 private:
  ThreadPool& workers_;
  const int64_t job_memory_;
  std::atomic<int64_t> jobs_ = 0;
  // Apart, so that a store that does not answer holds up no file on the disk, and a caller that is
  // slow to send holds up neither. Each stream needs a reader.
  WaitingPool local_readers_{64};
  WaitingPool remote_readers_{256};
  WaitingPool pipe_readers_{1024};
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SLAB_JOB_H_
