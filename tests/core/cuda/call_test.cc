// What a call costs beside its kernels: hand-overs between threads, copies and allocations.

#include <future>
#include <latch>
#include <set>
#include <thread>

#include "core/engine/thread_pool.h"
#include "core/reference/reference.h"
#include "tests/core/cuda/gpu_test.h"
#include "tests/core/cuda/host_runtime.h"
#include "tests/status_matchers.h"

namespace sumac::cuda {
namespace {

using reference::Case;

class GpuCall : public testing::Test {
 protected:
  // What one job took.
  struct Cost {
    // Those but the caller's that called CUDA, or reported.
    size_t other_threads = 0;
    int64_t launches = 0;
    int64_t copies = 0;
    int64_t allocations = 0;
    Outcome outcome;
  };

  static Case Rows(int64_t rows, int64_t columns) {
    return Case::Of({DType::kInt32, {rows, columns}}, {3, -1, 4, 1, -5},
                    {.ops = {Op::kSum}, .axes = {1}});
  }

  void Start(const Tuning& tuning = {}) {
    auto runtime = std::make_unique<HostRuntime>();
    runtime_ = runtime.get();
    gpu_ = std::make_unique<GpuBackend>(std::move(runtime), 0, tuning);
  }

  Cost OfStored(const Case& problem) {
    const auto stored = Fill(gpu_->OpenUpload(problem.spec), problem.data).value();
    while (gpu_->load() > 0) std::this_thread::yield();
    std::set<std::thread::id> threads = {std::this_thread::get_id()};
    const auto note = [&threads] { threads.insert(std::this_thread::get_id()); };
    Cost cost = {0, -runtime_->launches(), -runtime_->copies(), -runtime_->allocations()};
    runtime_->OnCall(note);
    std::promise<absl::StatusOr<Outcome>> promise;
    gpu_->Submit(PlanOf(problem), stored, nullptr, [&](absl::StatusOr<Outcome> outcome) {
      note();
      promise.set_value(std::move(outcome));
    });
    absl::StatusOr<Outcome> outcome = promise.get_future().get();
    runtime_->OnCall(nullptr);
    EXPECT_OK(Compare(Solve(problem), outcome));
    return {threads.size() - 1, cost.launches + runtime_->launches(),
            cost.copies + runtime_->copies(), cost.allocations + runtime_->allocations(),
            std::move(outcome).value()};
  }

  HostRuntime* runtime_ = nullptr;
  std::unique_ptr<GpuBackend> gpu_;
};

TEST_F(GpuCall, ASmallResultTakesNoHandOverAndNoCopy) {
  Start();
  const Cost rows = OfStored(Rows(100, 50));
  EXPECT_EQ(rows.other_threads, 0);
  EXPECT_EQ(rows.copies, 0);
  EXPECT_EQ(rows.allocations, 0);
  EXPECT_EQ(rows.launches, 1);

  // Blocks that share an output need room for their states, and a merge.
  const Cost all = OfStored(Rows(1, 100000));
  EXPECT_EQ(all.other_threads, 0);
  EXPECT_EQ(all.copies, 0);
  EXPECT_EQ(all.allocations, 1);
  EXPECT_EQ(all.launches, 2);
}

TEST_F(GpuCall, TheCallerDoesNotWaitForABusyGpu) {
  Start();
  runtime_->BeSlow();
  const Cost cost = OfStored(Rows(100, 50));
  EXPECT_EQ(cost.other_threads, 1);
  EXPECT_EQ(cost.copies, 0);
}

TEST_F(GpuCall, ALargeResultIsCopiedOnceIntoPinnedMemoryThatIsUsedAgain) {
  Start({.direct_bytes = 64, .lent_bytes = 4000, .all_lent_bytes = 20000, .slot_bytes = 1024});
  const Case problem = Rows(1000, 3);
  const auto place = [](const Cost& cost) { return cost.outcome.results[0].data.data(); };
  std::optional<Cost> first = OfStored(problem);
  const Cost second = OfStored(problem);
  EXPECT_TRUE(runtime_->IsPinned(place(*first)));
  EXPECT_TRUE(runtime_->IsPinned(place(second)));
  // The other is of the byte that says whether the sums fit.
  EXPECT_EQ(second.copies, 2);
  EXPECT_FALSE(runtime_->IsPinned(place(OfStored(problem))));

  const std::byte* const given_back = place(*first);
  first.reset();
  EXPECT_EQ(place(OfStored(problem)), given_back);
  // That one is unpinned to make room for one that it could not hold.
  const Cost larger = OfStored(Rows(1400, 3));
  EXPECT_TRUE(runtime_->IsPinned(place(larger)));

  gpu_ = nullptr;
  EXPECT_EQ(reference::Get(DType::kInt64, place(second), 0), 6);
}

TEST_F(GpuCall, OneInputIsStagedOnSeveralThreads) {
  // Its first three reads end only once all of them are under way.
  class Meeting final : public Source {
   public:
    explicit Meeting(std::span<const std::byte> bytes) : inner_(bytes) {}

    absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
      if (reads_++ < 3) all_here_.arrive_and_wait();
      return inner_.Read(offset, out);
    }

   private:
    MemorySource inner_;
    mutable std::atomic<int> reads_ = 0;
    mutable std::latch all_here_{3};
  };
  ThreadPool pool(2);
  Start(SmallTuning());
  gpu_->UseStagers({2, std::bind_front(&ThreadPool::Post, &pool)});
  const Case problem = Rows(100, 50);
  EXPECT_OK(Compare(Solve(problem),
                    RunSource(*gpu_, PlanOf(problem), std::make_shared<Meeting>(problem.data))));
  gpu_ = nullptr;
}

}  // namespace
}  // namespace sumac::cuda
