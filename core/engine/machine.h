// How much of the machine this process may use, within the limits of its cgroups (v1 or v2). Tests
// give a `root` with a proc/ and a sys/ of their own.

#ifndef SUMAC_CORE_ENGINE_MACHINE_H_
#define SUMAC_CORE_ENGINE_MACHINE_H_

#include <cstdint>
#include <filesystem>

namespace sumac {

// The cores in its affinity mask, or its CPU quota rounded up if that is less.
int UsableCores(const std::filesystem::path& root = "/");

// The bytes of the machine's memory, or its memory limit if that is less. That includes the limit
// beyond which the kernel only throttles the process.
int64_t UsableMemory(const std::filesystem::path& root = "/");

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_MACHINE_H_
