#include "core/formats/directory_cache.h"

#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

namespace fs = std::filesystem;

class DirectoryCacheTest : public FolderTest {
 protected:
  static std::string Named(std::string_view name) {
    return Safetensors(
        absl::StrCat("{\"", name, R"(": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}})"),
        "x");
  }

  static void Settle(const std::string& path) {
    while (!File::Open(path).value()->settled())
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }

  std::shared_ptr<const TensorTable> Read(const std::string& path) {
    return ReadDirectory({.cache = &cache_}, path).value().table;
  }

  DirectoryCache cache_;
};

TEST_F(DirectoryCacheTest, ParsesAFileOnceUntilItIsIdle) {
  const std::string path = Write("w", Named("a"));
  Settle(path);
  const auto table = Read(path);
  cache_.Expire(std::chrono::steady_clock::now() - DirectoryCache::kIdleTime);
  EXPECT_EQ(Read(path), table);
  cache_.Expire(std::chrono::steady_clock::now() + DirectoryCache::kIdleTime);
  EXPECT_EQ(cache_.bytes(), 0);
  EXPECT_NE(Read(path), table);
}

TEST_F(DirectoryCacheTest, SeesEveryChangeEvenOfTheSameSizeAndDate) {
  const std::string path = Write("w", Named("-"));
  const fs::file_time_type date = fs::last_write_time(path);
  for (int i = 0; i < 200; ++i) {
    const std::string name(1, static_cast<char>('a' + i % 26));
    const std::string written = Write(i % 3 == 0 ? "new" : "w", Named(name));
    fs::last_write_time(written, date);
    fs::rename(written, path);
    if (i % 50 == 0) Settle(path);
    ASSERT_EQ(Read(path)->names()[0], name) << i;
  }
  fs::remove(path);
  EXPECT_EQ(ReadDirectory({.cache = &cache_}, path).status().code(), kNotFound);
}

TEST_F(DirectoryCacheTest, DropsTheFileThatWasUsedLongestAgo) {
  std::vector<std::string> paths;
  for (size_t i = 0; i <= DirectoryCache::kMostFiles; ++i)
    paths.push_back(Write(absl::StrCat(i), Named("a")));
  Settle(paths.back());
  const std::weak_ptr<const TensorTable> first = Read(paths[0]);
  const std::weak_ptr<const TensorTable> second = Read(paths[1]);
  Read(paths[0]);
  for (size_t i = 2; i < paths.size(); ++i) Read(paths[i]);
  EXPECT_FALSE(first.expired());
  EXPECT_TRUE(second.expired());
}

TEST_F(DirectoryCacheTest, InAHurryALargeDirectoryIsOnlyTakenFromTheCache) {
  const std::string path = Write("w", Named(std::string(300'000, 'a')));
  Settle(path);
  Hurry hurry = {.until = std::chrono::steady_clock::time_point::max()};
  EXPECT_FALSE(ReadDirectory({.cache = &cache_, .hurry = &hurry}, path).ok());
  EXPECT_TRUE(std::exchange(hurry.gave_up, false));
  const auto table = Read(path);
  EXPECT_EQ(ReadDirectory({.cache = &cache_, .hurry = &hurry}, path).value().table, table);
  EXPECT_FALSE(hurry.gave_up);
}

}  // namespace
}  // namespace sumac
