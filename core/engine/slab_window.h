// How much of a job on slabs is under way at once. That never changes a result.

#ifndef SUMAC_CORE_ENGINE_SLAB_WINDOW_H_
#define SUMAC_CORE_ENGINE_SLAB_WINDOW_H_

#include <cstdint>

#include "core/query/query.h"

namespace sumac {

struct SlabWindow {
  // As wide as is of use, or as fits in `room` bytes. The narrowest may take more.
  static SlabWindow For(const ResolvedQuery& query, int threads, int64_t room);

  static int64_t Aligned(int64_t bytes) { return (bytes + 63) / 64 * 64; }
  // Of all the buffers below.
  int64_t buffer_bytes() const {
    return runners * Aligned(scratch_bytes) + slabs * Aligned(slab_bytes) +
           groups * Aligned(group_bytes);
  }

  bool remote = false;
  // Workers; slabs that have a buffer; groups that are being read or wait to be decoded, and of
  // those the ones that are being read.
  int64_t runners = 1;
  int64_t slabs = 1;
  int64_t groups = 1;
  int64_t reads = 1;
  int64_t pieces_in_group = 1;
  // Of the buffer of each runner, slab and group.
  int64_t scratch_bytes = 0;
  int64_t slab_bytes = 0;
  int64_t group_bytes = 0;
  // All that the job allocates, results included.
  int64_t memory_bytes = 0;
};

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SLAB_WINDOW_H_
