#include "core/storage/mapped_source.h"

#include <csignal>
#include <fstream>

#include "core/engine/engine.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

using ::testing::HasSubstr;

class MappedSourceTest : public FolderTest {
 protected:
  static constexpr int64_t kSize = 4 << 20;

  std::shared_ptr<const MappedSource> Map() { return MappedSource::Create(file_, 0, kSize); }

  // In place, unlike Write.
  void Refill() const { std::ofstream(path_, std::ios::binary) << std::string(kSize, '\1'); }

  // The sum of the bytes, as the server finds it.
  absl::StatusOr<uint64_t> Sum(const std::shared_ptr<const MappedSource>& source) {
    const Plan plan = MakePlan({DType::kUint8, {kSize}}, {.ops = {Op::kSum}}).value();
    const absl::StatusOr<Outcome> outcome = engine_->Reduce(plan, source);
    if (absl::Status read = source->Check(); !read.ok()) return read;
    uint64_t sum = 0;
    std::memcpy(&sum, outcome.value().results[0].data.data(), sizeof sum);
    return sum;
  }

  std::string path_ = Write("ones", std::string(kSize, '\1'));
  std::shared_ptr<const File> file_ = File::Open(path_).value();
  std::unique_ptr<Engine> engine_ = Engine::Create({.threads = 2, .cuda = CudaMode::kOff}).value();
};

TEST_F(MappedSourceTest, AFileThatIsCutAnywhereIsAnErrorAndWorksOnceItIsWhole) {
  for (const int64_t size : {kSize - 1, kSize - 5000, kSize / 2, int64_t{1}, int64_t{0}}) {
    const auto source = Map();
    ASSERT_NE(source, nullptr);
    EXPECT_EQ(Sum(source).value(), kSize);
    std::filesystem::resize_file(path_, size);
    EXPECT_THAT(Sum(source).status().message(), HasSubstr("shrank while it was read")) << size;
    Refill();
  }
}

TEST_F(MappedSourceTest, ZerosThatStoodInForLostPagesAreNeverTrusted) {
  const auto source = Map();
  ASSERT_NE(source, nullptr);
  std::filesystem::resize_file(path_, 0);
  EXPECT_EQ(*source->Peek(kSize / 2, 1), std::byte{0});
  Refill();
  EXPECT_THAT(Sum(source).status().message(), HasSubstr("shrank while it was read"));
  EXPECT_EQ(Sum(Map()).value(), kSize);
}

TEST_F(MappedSourceTest, AnyOtherBusErrorStillEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(
      {
        const auto source = Map();
        std::filesystem::remove_all(folder_);
        raise(SIGBUS);
      },
      "");
}

}  // namespace
}  // namespace sumac
