// What all calls of one server share.

#ifndef SUMAC_SERVER_RUNTIME_H_
#define SUMAC_SERVER_RUNTIME_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "core/engine/engine.h"
#include "core/engine/memory_budget.h"
#include "core/engine/thread_pool.h"
#include "core/formats/directory_cache.h"
#include "core/storage/mounts.h"
#include "server/access/tokens.h"
#include "server/admission/read_gate.h"
#include "server/flags.h"
#include "server/shared/shared_memory.h"
#include "server/store/tensor_store.h"
#include "server/telemetry/metrics.h"

namespace sumac::server {

class Call;

// Owns each call until gRPC is done with it. Thread-safe.
class CallList {
 public:
  using Position = std::list<std::shared_ptr<Call>>::iterator;

  Position Add(std::shared_ptr<Call> call);
  std::shared_ptr<Call> Remove(Position position);
  std::vector<std::shared_ptr<Call>> All() const;
  int64_t size() const;

 private:
  mutable std::mutex mutex_;
  std::list<std::shared_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
};

// Every member is thread-safe. Destroy it only once `live_calls` is zero.
struct Runtime {
  Runtime(Flags flags, std::unique_ptr<Engine> engine, Mounts mounts);

  const Flags flags;
  // Before the store, whose tensors may be in its GPUs.
  const std::unique_ptr<Engine> engine;
  const Mounts mounts;
  DirectoryCache directories;
  SharedMemory shared_memory;
  // Opens the files that would hold a CPU worker for long, one at a time.
  ThreadPool slow_files{1};
  Tokens tokens{flags.needs_tokens()};
  MemoryBudget budget;
  TensorStore store;
  ReadGate gate;
  CallList calls;
  // Also counts the calls that have ended, and whose work has not yet stopped.
  std::atomic<int64_t> live_calls = 0;
  // What health says.
  std::atomic<bool> serving = true;
  // Access keeps these for the metrics.
  std::atomic<int64_t> certificate_expiry = 0;
  std::atomic<int64_t> failed_reloads = 0;
  // Last, because its threads read the others.
  Metrics metrics;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_RUNTIME_H_
