// Jobs on chunks, in every window: their threads are what ThreadSanitizer is to see.

#include <memory>
#include <random>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/engine/await.h"
#include "core/engine/engine.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/chunks_in_memory.h"
#include "tests/status_matchers.h"

namespace sumac {
namespace {

class SlabJobTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 600;
  static constexpr int64_t kColumns = 2000;

  SlabJobTest() {
    std::minstd_rand random(1);
    for (int32_t& x : matrix_) x = static_cast<int32_t>(random() % 1000);
  }

  Block Flat() const {
    return {{DType::kInt32, {kRows, kColumns}},
            std::make_shared<MemorySource>(std::as_bytes(std::span(matrix_)))};
  }

  std::shared_ptr<ChunksInMemory> Chunks(int64_t first, int64_t rows, const Shape& chunk) const {
    return std::make_shared<ChunksInMemory>(
        TensorSpec{DType::kInt32, {rows, kColumns}},
        std::as_bytes(std::span(matrix_).subspan(first * kColumns)), chunk);
  }

  static Block BlockOf(const std::shared_ptr<ChunksInMemory>& chunks) {
    return {.spec = chunks->layout().spec, .chunks = chunks};
  }

  // The bytes of each result.
  static absl::StatusOr<std::vector<std::string>> Answer(ResolvedQuery query,
                                                         const EngineOptions& options) {
    const std::unique_ptr<Engine> engine = Engine::Create(options).value();
    ABSL_ASSIGN_OR_RETURN(const Outcome outcome, Await<Outcome>([&](Done done) {
                            engine->Submit(std::move(query), {}, std::move(done));
                          }));
    std::vector<std::string> bytes;
    for (const Tensor& result : outcome.results)
      bytes.emplace_back(reinterpret_cast<const char*>(result.data.data()), result.data.size());
    return bytes;
  }

  static constexpr EngineOptions kWide = {.threads = 5, .cuda = CudaMode::kOff};
  static constexpr EngineOptions kNarrow = {.threads = 2, .cuda = CudaMode::kOff, .job_memory = 1};

  std::vector<int32_t> matrix_ = std::vector<int32_t>(kRows * kColumns);
};

TEST_F(SlabJobTest, AnyChunksInAnyWindowGiveTheAnswersOfTheFlatTensor) {
  Block remote = Flat();
  remote.remote = true;
  // The parts of the joined one are chunked differently, and so are three series.
  const std::vector<Block> blocks = {
      BlockOf(Chunks(0, kRows, {7, 2000})), BlockOf(Chunks(0, kRows, {600, 30})), remote,
      Join({BlockOf(Chunks(0, 300, {64, 900})), BlockOf(Chunks(300, 1, {1, 7})),
            BlockOf(Chunks(301, 299, {3, 1100}))},
           0, false)
          .value()};
  const std::vector<Query> queries = {
      {.reduction = {.ops = {Op::kSum, Op::kArgmax}, .axes = {0}}},
      {.slices = {{.start = 5, .step = 2}}, .reduction = {.ops = {Op::kArgmin}, .axes = {1}}},
      {.reduction = {.ops = {Op::kMean, Op::kArgmax}, .decoding = Decoding{.valid_max = 900.0}}},
      {.reduction = {.ops = {Op::kMax}, .axes = {0}}, .partial = PartialOptions()}};
  for (const Query& query : queries) {
    const auto expected = Answer(Resolve(Flat(), query).value(), kWide).value();
    for (size_t i = 0; i < blocks.size(); ++i) {
      for (const EngineOptions& options : {kWide, kNarrow}) {
        EXPECT_TRUE(Answer(Resolve(blocks[i], query).value(), options).value() == expected)
            << "block " << i << ", query " << &query - queries.data();
      }
    }
  }
  for (const Block& block : blocks) {
    const std::string copy = Answer(ResolveCopy(block, {}, {}, {}).value(), kWide).value().at(0);
    ASSERT_EQ(copy.size(), 4 * matrix_.size());
    EXPECT_EQ(std::memcmp(copy.data(), matrix_.data(), copy.size()), 0);
  }
}

TEST_F(SlabJobTest, AFailedReadEndsTheJobAndNamesItsChunk) {
  const auto chunks = Chunks(0, kRows, {20, 1000});
  for (const int64_t read : {0, 17, 59}) {
    chunks->reads = 0;
    chunks->failing_read = read;
    EXPECT_THAT(Answer(Resolve(BlockOf(chunks), {.reduction = {.ops = {Op::kSum}}}).value(), kWide),
                Fails(absl::StatusCode::kUnavailable, "of the array: no answer"));
  }
}

}  // namespace
}  // namespace sumac
