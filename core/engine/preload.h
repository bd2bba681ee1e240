// Copies to memory those of a sweep's tensors that must be there before it begins.

#ifndef SUMAC_CORE_ENGINE_PRELOAD_H_
#define SUMAC_CORE_ENGINE_PRELOAD_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "core/engine/slab_job.h"
#include "core/engine/sweep_layout.h"

namespace sumac {

// Gives each preloaded source its `data`, which `copies` then owns. The arguments must stay until
// `then` is called.
void Preload(const SweepLayout& layout, SweepQuery& query, std::vector<Buffer>& copies,
             SlabRunner& runner, std::shared_ptr<const StopSignal> stop,
             absl::AnyInvocable<void(absl::Status) &&> then);

// The most that the copies take together with making them, or with the `later` bytes of a pass.
int64_t MemoryWithPreloads(const SweepLayout& layout, const SweepQuery& query,
                           const SlabRunner& runner, int64_t later);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_PRELOAD_H_
