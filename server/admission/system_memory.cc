#include "server/admission/system_memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

#include "core/tensor/buffer.h"

namespace sumac::server {

int64_t ResidentBytes() {
#ifdef SUMAC_SANITIZED
  // Most of the resident size is then the sanitizer's own.
  return 0;
#else
  // It stays open, because opening it a hundred times a second would cost a busy core 2%.
  static const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 256> text{};
  int64_t resident = 0;
  int64_t shared = 0;
  if (pread(file, text.data(), text.size() - 1, 0) <= 0 ||
      std::sscanf(text.data(), "%*d %" SCNd64 " %" SCNd64, &resident, &shared) != 2) {
    return 0;
  }
  return (resident - shared) * sysconf(_SC_PAGESIZE);
#endif
}

void TuneAllocator(int64_t memory_limit) {
  KeepFreedMemory(memory_limit / 4);
#ifdef __GLIBC__
  // Each arena but the first may keep 64 MiB that nothing can hand back, and by default there are
  // eight for each core.
  mallopt(M_ARENA_MAX, static_cast<int>(std::clamp<int64_t>(memory_limit / (512 << 20), 2, 8)));
#endif
}

}  // namespace sumac::server
