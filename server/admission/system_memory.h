// The memory that this process really holds.

#ifndef SUMAC_SERVER_ADMISSION_SYSTEM_MEMORY_H_
#define SUMAC_SERVER_ADMISSION_SYSTEM_MEMORY_H_

#include <cstdint>

namespace sumac::server {

// The bytes of this process's own data that are in memory; 0 where that cannot be told.
int64_t ResidentBytes();

// Makes the allocator keep freed memory for reuse, in a way that ReturnFreedMemory can mostly undo.
// Call it before any thread starts.
void TuneAllocator(int64_t memory_limit);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ADMISSION_SYSTEM_MEMORY_H_
