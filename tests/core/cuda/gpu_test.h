// What the tests of the CUDA back end share: the GPUs that they run on, and ways to send a case.

#ifndef SUMAC_TESTS_CORE_CUDA_GPU_TEST_H_
#define SUMAC_TESTS_CORE_CUDA_GPU_TEST_H_

#include <memory>
#include <span>

#include "core/cuda/gpu_backend.h"
#include "core/engine/engine.h"
#include "gtest/gtest.h"
#include "tests/reference/random_case.h"

namespace sumac::cuda {

enum class Where : uint8_t { kStandIn, kDevice };

// Runs each test on the stand-in and on the first real GPU, and skips the latter where there is
// none.
class GpuTest : public testing::TestWithParam<Where> {
 protected:
  void SetUp() override;

  static bool OnDevice() { return GetParam() == Where::kDevice; }
  static std::unique_ptr<GpuBackend> MakeGpu(const Tuning& tuning = {}, int64_t store_limit = 0);
};

#define INSTANTIATE_GPU_SUITE(suite)                                          \
  INSTANTIATE_TEST_SUITE_P(StandIn, suite, testing::Values(Where::kStandIn)); \
  INSTANTIATE_TEST_SUITE_P(Device, suite, testing::Values(Where::kDevice))

// Sizes so small that a few thousand elements take several boxes, slots, tiles and splits.
Tuning SmallTuning();
Tuning RandomTuning(reference::Random& random);

std::unique_ptr<Engine> EngineWith(std::unique_ptr<GpuBackend> gpu, bool checked = true);

Plan PlanOf(const reference::Case& problem);

absl::StatusOr<Outcome> RunSource(Backend& backend, const Plan& plan,
                                  std::shared_ptr<const Source> source,
                                  std::shared_ptr<const StopSignal> stop = nullptr);
absl::StatusOr<Outcome> RunSent(Backend& backend, const reference::Case& problem);
absl::StatusOr<Outcome> RunStreamed(Backend& backend, const reference::Case& problem,
                                    reference::Random& random);
absl::StatusOr<Outcome> RunStored(GpuBackend& gpu, const reference::Case& problem);

// Borrows `bytes`.
absl::Cord CordOf(std::span<const std::byte> bytes);
absl::StatusOr<Outcome> CloseAndWait(Stream& stream);
absl::StatusOr<std::shared_ptr<const Source>> CloseAndWait(GpuUpload& upload);
// Pushes all of `data`, in two pieces.
absl::StatusOr<std::shared_ptr<const Source>> Fill(
    const absl::StatusOr<std::unique_ptr<GpuUpload>>& upload, std::span<const std::byte> data);

}  // namespace sumac::cuda

#endif  // SUMAC_TESTS_CORE_CUDA_GPU_TEST_H_
