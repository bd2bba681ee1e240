// States from a GPU merge with each other, and with a CPU's.

#include <array>

#include "core/reference/reference.h"
#include "tests/core/cuda/gpu_test.h"
#include "tests/core/run_in_parts.h"
#include "tests/status_matchers.h"

namespace sumac::cuda {
namespace {

using GpuStatesTest = GpuTest;
INSTANTIATE_GPU_SUITE(GpuStatesTest);

TEST_P(GpuStatesTest, PartsMergeToTheAnswerOfTheWhole) {
  constexpr std::array kDevices = {Device::kCuda, Device::kCuda, Device::kCpu};
  reference::Random random(17);
  for (const DType dtype : kKnownDTypes) {
    const auto engine = EngineWith(MakeGpu(RandomTuning(random)), /*checked=*/false);
    for (int i = 0; i < 8; ++i) {
      const reference::Case problem =
          reference::RandomCase(random, dtype, reference::RandomShape(random, 600));
      ASSERT_OK(Compare(Solve(problem), RunInParts(*engine, problem, kDevices, random)))
          << problem.Describe();
    }
  }
}

}  // namespace
}  // namespace sumac::cuda
