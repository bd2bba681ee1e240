#include "core/storage/data_root.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <thread>

#include "absl/status/status_macros.h"
#include "core/formats/format.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

class DataRootTest : public FolderTest {
 protected:
  DataRootTest() {
    Write("root/sub/file", "inside");
    Write("root-sibling/file", "outside");
  }

  void Link(const std::string& name, const std::filesystem::path& target) const {
    std::filesystem::create_symlink(target, folder_ / name);
  }

  absl::StatusOr<std::string> Read(const std::string& path, const std::string& root = "root") {
    ABSL_ASSIGN_OR_RETURN(const auto data_root, DataRoot::At(folder_ / root));
    ABSL_ASSIGN_OR_RETURN(const auto file, data_root->OpenFile(path));
    return ReadString(*file, 0, file->size());
  }
};

TEST_F(DataRootTest, FollowsPathsAndLinksThatStayUnderIt) {
  Link("root/sub/up", "../sub/file");
  Link("root/folder", "sub");
  Link("root/absolute", folder_ / "root/folder/up");
  for (const char* path : {"sub/file", "./sub//file", "sub/../sub/file", "sub/up", "folder/file",
                           "folder/../absolute"}) {
    EXPECT_EQ(Read(path).value_or(""), "inside") << path;
  }
}

TEST_F(DataRootTest, MayItselfBeNamedThroughALink) {
  Link("alias", "root");
  Link("root/by-alias", folder_ / "alias/sub/file");
  Link("root/by-name", folder_ / "root/sub/file");
  EXPECT_EQ(Read("by-alias", "alias").value_or(""), "inside");
  EXPECT_EQ(Read("by-name", "alias/").value_or(""), "inside");
}

TEST_F(DataRootTest, RefusesWhatLeadsOutWhetherItExistsOrNot) {
  Link("root/relative", "../root-sibling/file");
  Link("root/absolute", folder_ / "root-sibling/file");
  Link("root/folder", "../root-sibling");
  Link("root/dangling", "../nothing");
  Link("root-sibling/back", "../root/sub/file");
  const std::vector<std::string> paths = {"..",
                                          "../root-sibling/file",
                                          "sub/../../root-sibling/file",
                                          "../nothing",
                                          "relative",
                                          "absolute",
                                          "dangling",
                                          "folder/file",
                                          "folder/back",
                                          folder_,
                                          folder_ / "root-sibling/file",
                                          folder_ / "root/../root-sibling/file"};
  for (const std::string& path : paths) {
    EXPECT_THAT(Read(path), Fails(kDenied, "leads out of the data root")) << path;
  }
}

TEST_F(DataRootTest, SaysWhyAPathIsNoFile) {
  Link("root/loop", "loop");
  ASSERT_EQ(mkfifo((folder_ / "root/pipe").c_str(), 0600), 0);
  EXPECT_THAT(Read("sub/absent"), Fails(kNotFound, "\"sub/absent\""));
  EXPECT_THAT(Read("sub/file/deeper"), Fails(kNotFound, "Not a directory"));
  EXPECT_THAT(Read("sub"), Fails(kInvalid, "directory"));
  EXPECT_THAT(Read("."), Fails(kInvalid, "directory"));
  EXPECT_THAT(Read("pipe"), Fails(kInvalid, "not a regular file"));
  EXPECT_THAT(Read("loop"), Fails(kInvalid, "links"));
  EXPECT_THAT(Read(""), Fails(kInvalid, "path is empty"));
  EXPECT_THAT(Read(std::string("sub/file\0x", 10)), Fails(kInvalid, "NUL"));
  EXPECT_THAT(Read(std::string(5000, 'a')), Fails(kInvalid, "too long"));
}

TEST_F(DataRootTest, MustBeAFolder) {
  EXPECT_THAT(DataRoot::At(folder_ / "absent"), Fails(kInvalid, "No such file"));
  EXPECT_THAT(DataRoot::At(folder_ / "root/sub/file"), Fails(kInvalid, "Not a directory"));
}

TEST_F(DataRootTest, HoldsWhileAFolderIsSwappedForALink) {
  Link("root/other", "../root-sibling");
  const std::string sub = folder_ / "root/sub";
  const std::string other = folder_ / "root/other";
  const auto exchange = [&] {
    return renameat2(AT_FDCWD, sub.c_str(), AT_FDCWD, other.c_str(), RENAME_EXCHANGE) == 0;
  };
  if (!exchange()) GTEST_SKIP() << "this file system cannot exchange two names";
  const std::jthread swapper([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) exchange();
  });
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(Read("sub/file").value_or("inside"), "inside");
}

}  // namespace
}  // namespace sumac
