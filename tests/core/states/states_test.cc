// Saved states merge to the answer of the whole, and no damage to one goes unnoticed.

#include <array>

#include "core/reference/reference.h"
#include "core/states/state_format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/run_case.h"
#include "tests/core/run_in_parts.h"
#include "tests/status_matchers.h"

namespace sumac::reference {
namespace {

using testing::HasSubstr;

constexpr std::array kOnCpu = {Device::kCpu};

class StatesTest : public testing::Test {
 protected:
  SavedState Save(const Case& problem, const PartialOptions& partial = {}) {
    const Block block = {problem.spec, std::make_shared<MemorySource>(problem.data)};
    return StateOf(*engine_, block, problem.reduction, partial).value();
  }

  // The message with which the states are refused as InvalidArgument.
  std::string Refusal(const std::vector<SavedState>& states) {
    const absl::Status status = FinishStates(states, random_).status();
    return absl::IsInvalidArgument(status) ? std::string(status.message()) : "";
  }

  std::unique_ptr<Engine> engine_ = CpuEngine(2);
  Random random_{13};
  const Case small_ = Case::Of({DType::kFloat32, {2, 3}}, {1, 2, 4},
                               {.ops = {Op::kMean, Op::kAny, Op::kStd}, .axes = {0}});
};

TEST_F(StatesTest, PartsMergeToTheAnswerOfTheWhole) {
  for (const DType dtype : kKnownDTypes) {
    for (int i = 0; i < 40; ++i) {
      const Case problem = RandomCase(random_, dtype, RandomShape(random_, i == 0 ? 30'000 : 600));
      ASSERT_OK(Compare(Solve(problem), RunInParts(*engine_, problem, kOnCpu, random_)))
          << problem.Describe();
    }
  }
}

TEST_F(StatesTest, ManyOutputsTakeSeveralTurns) {
  for (const DType dtype : {DType::kInt16, DType::kFloat64}) {
    Case problem = RandomCase(random_, dtype, {101, 3, 97});
    problem.reduction.axes = {1};
    EXPECT_OK(Compare(Solve(problem), RunInParts(*engine_, problem, kOnCpu, random_)))
        << problem.Describe();
  }
}

TEST_F(StatesTest, MergingOneStateKeepsItsBytes) {
  const std::vector<SavedState> states = {Save(small_)};
  EXPECT_EQ(MergeStates(states, random_).value(), states[0]);
}

TEST_F(StatesTest, EveryFlippedBitIsRefused) {
  const SavedState whole = Save(small_);
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    SavedState damaged = whole;
    damaged[bit / 8] ^= std::byte{1} << bit % 8;
    ASSERT_THAT(Refusal({whole, damaged}), testing::StartsWith("state 1 ")) << bit;
  }
}

TEST_F(StatesTest, EveryCutAndAnyAddedByteIsRefused) {
  SavedState state = Save(small_);
  state.emplace_back();
  EXPECT_THAT(Refusal({state}), HasSubstr("more bytes after its end"));
  for (state.resize(state.size() - 2); !state.empty(); state.pop_back()) {
    ASSERT_THAT(Refusal({state}), HasSubstr("cut short")) << state.size();
  }
  EXPECT_EQ(Refusal({state}), "state 0 is empty");
}

TEST_F(StatesTest, ANewerVersionIsNamed) {
  SavedState state = Save(small_);
  state[8] = std::byte{kStateFormatVersion + 1};
  EXPECT_THAT(Refusal({state}), HasSubstr("upgrade the server"));
}

TEST_F(StatesTest, AnotherQueryIsRefusedByWhatDiffers) {
  const auto refusal = [&](auto change) {
    Case other = small_;
    change(other);
    return Refusal({Save(small_), Save(other)});
  };
  EXPECT_THAT(refusal([](Case& c) { c.reduction.ddof = 1; }), HasSubstr("ddof 1, not 0"));
  EXPECT_THAT(refusal([](Case& c) { c.reduction.skip_nan = true; }), HasSubstr("skip_nan true"));
  EXPECT_THAT(refusal([](Case& c) { c.reduction.ops[0] = Op::kSum; }), HasSubstr("ops"));
  EXPECT_THAT(refusal([](Case& c) { c.spec.dtype = DType::kInt32; }), HasSubstr("int32"));
  EXPECT_THAT(refusal([](Case& c) { c.spec.shape = {3, 2}; }), HasSubstr("[null,2]"));
}

TEST_F(StatesTest, APartThatIsGivenTwiceOverfillsItsWhole) {
  const SavedState state = Save(small_, {Place{{0, 0}, {3, 3}}});
  EXPECT_THAT(Refusal({state, state}), HasSubstr("give each part once"));
}

TEST_F(StatesTest, DoublingEndsAtTheStatedLimit) {
  absl::StatusOr<SavedState> state = Save(small_);
  int doublings = 0;
  for (; state.ok(); ++doublings) state = MergeStates(std::vector{*state, *state}, random_);
  EXPECT_EQ(int64_t{1} << doublings, kMostReducedInState);
  EXPECT_THAT(state.status().message(), HasSubstr("at most"));
}

}  // namespace
}  // namespace sumac::reference
