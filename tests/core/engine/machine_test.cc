#include "core/engine/machine.h"

#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>

#include "gtest/gtest.h"

namespace sumac {
namespace {

class MachineTest : public testing::Test {
 protected:
  ~MachineTest() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& file, const std::string& text) {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << "\n";
  }

  std::filesystem::path root_ = testing::TempDir() + "sumac_machine_" + std::to_string(getpid());
};

TEST_F(MachineTest, WithoutLimitsAllOfItIsUsable) {
  Write("proc/self/cgroup", "0::/");
  Write("sys/fs/cgroup/cpu.max", "max 100000");
  Write("sys/fs/cgroup/memory.max", "max");
  cpu_set_t mask;
  ASSERT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
  EXPECT_EQ(UsableCores(root_), CPU_COUNT(&mask));
  EXPECT_EQ(UsableMemory(root_), sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

TEST_F(MachineTest, TightestAncestorCountsInV2) {
  Write("proc/self/cgroup", "0::/pod/container");
  Write("sys/fs/cgroup/pod/container/cpu.max", "400000 100000");
  Write("sys/fs/cgroup/pod/container/memory.max", "9000");
  Write("sys/fs/cgroup/pod/cpu.max", "50000 100000");
  Write("sys/fs/cgroup/pod/memory.max", "5000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemory(root_), 5000);
}

TEST_F(MachineTest, TheLimitThatOnlyThrottlesCountsToo) {
  Write("proc/self/cgroup", "0::/service");
  Write("sys/fs/cgroup/service/memory.max", "max");
  Write("sys/fs/cgroup/service/memory.high", "6000");
  EXPECT_EQ(UsableMemory(root_), 6000);
}

TEST_F(MachineTest, TopOfTheMountStandsForAMissingGroupInV1) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemory(root_), 7000);
}

}  // namespace
}  // namespace sumac
