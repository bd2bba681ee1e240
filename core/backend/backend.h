// What the engine asks of the CPU and of each GPU.

#ifndef SUMAC_CORE_BACKEND_BACKEND_H_
#define SUMAC_CORE_BACKEND_BACKEND_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "core/backend/job.h"
#include "core/plan/plan.h"
#include "core/tensor/source.h"

namespace sumac {

// Thread-safe. Its destructor waits for the work that it has taken. Engine documents the methods.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual int64_t MemoryNeeded(const Plan& plan, bool in_order) const = 0;
  virtual void Submit(Plan plan, std::shared_ptr<const Source> source,
                      std::shared_ptr<const StopSignal> stop, Done done) = 0;
  virtual absl::StatusOr<std::unique_ptr<Stream>> OpenStream(
      Plan plan, std::shared_ptr<const StopSignal> stop) = 0;
  virtual int64_t queued_jobs() const = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_BACKEND_BACKEND_H_
