// Folds slabs, and merges their states in the order of their grid.

#ifndef SUMAC_CORE_ENGINE_SLAB_FOLD_H_
#define SUMAC_CORE_ENGINE_SLAB_FOLD_H_

#include <cstdint>
#include <memory>

#include "core/engine/slab_sinks.h"

namespace sumac {

// As SlabSink's two, for SlabInput::kFold.
absl::StatusOr<std::unique_ptr<SlabSink>> CreateSlabFold(const ResolvedQuery& query);
int64_t SlabFoldMemory(const ResolvedQuery& query, int64_t slabs);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SLAB_FOLD_H_
