#include "server/telemetry/process_use.h"

#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace sumac::server {

ProcessUse ReadProcessUse() {
  namespace fs = std::filesystem;
  ProcessUse use = {.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
  int64_t all_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  use.resident_bytes = resident_pages * sysconf(_SC_PAGESIZE);
  std::error_code ignored;
  for (fs::directory_iterator entry("/proc/self/fd", ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    ++use.open_descriptors;
  }
  return use;
}

}  // namespace sumac::server
