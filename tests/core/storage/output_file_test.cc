#include "core/storage/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <iterator>

#include "absl/strings/str_cat.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

namespace fs = std::filesystem;

class OutputFileTest : public FolderTest {
 protected:
  void Draft(const std::string& name) {
    files_.push_back(OutputFile::Create(folder_ / name).value());
    ASSERT_OK(files_.back().Write("new"));
  }

  absl::Status Commit() {
    absl::Status status = OutputFile::Commit(files_);
    files_.clear();
    return status;
  }

  int64_t Entries() const { return std::distance(fs::directory_iterator(folder_), {}); }

  std::vector<OutputFile> files_;
};

TEST_F(OutputFileTest, ChangesNothingBeforeItsCommit) {
  const std::string old = Write("old", "old");
  ASSERT_OK(OutputFile::Check(folder_ / "absent"));
  Draft("old");
  Draft("absent");
  files_.clear();
  EXPECT_EQ(Contents(old), "old");
  EXPECT_EQ(Entries(), 1);
}

TEST_F(OutputFileTest, KeepsLinksAndPermissions) {
  const std::string old = Write("sub/old", "old");
  chmod(old.c_str(), 0606);
  fs::create_symlink("old", folder_ / "sub/link");
  fs::create_symlink("sub/link", folder_ / "link");
  fs::create_symlink("sub/absent", folder_ / "dangling");
  Draft("link");
  Draft("dangling");
  Draft(std::string(255, 'x'));
  ASSERT_OK(Commit());
  EXPECT_EQ(Contents(old) + Contents(folder_ / "sub/absent"), "newnew");
  EXPECT_EQ(fs::status(old).permissions(), fs::perms{0606});
  EXPECT_TRUE(fs::is_symlink(folder_ / "link") && fs::is_symlink(folder_ / "dangling"));
  EXPECT_EQ(std::distance(fs::recursive_directory_iterator(folder_), {}), 7);
}

TEST_F(OutputFileTest, PutsTheOthersBackIfOneCannotTakeItsPlace) {
  const std::string old = Write("old", "old");
  Draft("old");
  Draft("absent");
  Draft("taken");
  Write("taken/by a folder", "");
  EXPECT_THAT(Commit(), Fails(kInvalid, "taken"));
  EXPECT_EQ(Contents(old), "old");
  EXPECT_EQ(Entries(), 2);
}

TEST_F(OutputFileTest, WritesThroughADescriptorThatItIsGiven) {
  const std::string path = Write("redirected", "");
  const Descriptor given(open(path.c_str(), O_RDWR | O_CLOEXEC));
  const std::string name = absl::StrCat("/dev/fd/", given.get());
  Draft(name);
  ASSERT_OK(Commit());
  EXPECT_EQ(Contents(name), "new");
}

TEST_F(OutputFileTest, RefusesALoopOfLinks) {
  fs::create_symlink("loop", folder_ / "loop");
  EXPECT_THAT(OutputFile::Check(folder_ / "loop").message(), testing::HasSubstr("links"));
}

}  // namespace
}  // namespace sumac
