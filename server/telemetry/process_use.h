// What this process takes of its machine.

#ifndef SUMAC_SERVER_TELEMETRY_PROCESS_USE_H_
#define SUMAC_SERVER_TELEMETRY_PROCESS_USE_H_

#include <cstdint>

namespace sumac::server {

// A figure that cannot be told is 0.
struct ProcessUse {
  double cpu_seconds = 0;
  int64_t resident_bytes = 0;
  int64_t open_descriptors = 0;
};

ProcessUse ReadProcessUse();

}  // namespace sumac::server

#endif  // SUMAC_SERVER_TELEMETRY_PROCESS_USE_H_
