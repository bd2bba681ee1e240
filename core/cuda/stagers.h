// Copies a host input into pinned memory on several threads. One alone is far slower than the link.

#ifndef SUMAC_CORE_CUDA_STAGERS_H_
#define SUMAC_CORE_CUDA_STAGERS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "core/tensor/source.h"

namespace sumac::cuda {

// Threads that may help.
struct Stagers {
  // As `source.Read`. The calling thread takes pieces too, and waits only for those that others
  // have begun, so helpers that are busy hold nothing up.
  absl::Status Read(const Source& source, int64_t offset, std::span<std::byte> out,
                    int64_t piece_bytes) const;

  int64_t threads = 0;
  // Runs a task on one of them.
  std::function<void(absl::AnyInvocable<void() &&>)> post;
};

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_STAGERS_H_
