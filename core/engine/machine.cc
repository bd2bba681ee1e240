#include "core/engine/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace sumac {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroups for `controller`, and of all their ancestors. Inside a
// container a group's own folder is often missing, and the top of the mount stands for it.
std::vector<fs::path> CgroupFolders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "ID:CONTROLLERS:PATH", with no controllers in v2.
    const std::vector<std::string_view> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3) continue;
    fs::path mount = root / "sys/fs/cgroup";
    if (!parts[1].empty()) {
      const std::vector<std::string_view> controllers = absl::StrSplit(parts[1], ',');
      if (std::ranges::count(controllers, controller) == 0) continue;
      mount /= controller;
    }
    for (fs::path group = fs::path(parts[2]).relative_path();; group = group.parent_path()) {
      folders.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace

int UsableCores(const fs::path& root) {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                      ? CPU_COUNT(&mask)
                      : std::thread::hardware_concurrency();
  for (const fs::path& folder : CgroupFolders(root, "cpu")) {
    // No limit reads "max" or -1.
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t UsableMemory(const fs::path& root) {
  int64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : CgroupFolders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(folder / file) >> limit) least = std::min(least, limit);
    }
  }
  return least;
}

}  // namespace sumac
