#include <zip.h>

#include <thread>

#include "core/formats/format.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

constexpr int64_t kCount = 300'000;

// The parameter is the zip method.
class NpzTest : public FolderTest, public testing::WithParamInterface<int> {
 protected:
  std::string Npz(const std::string& elements) const {
    return Zip({{"first.npy", Npy("|u1", {1}, false, "x"), GetParam()},
                {"w.npy", Npy("|u1", {std::ssize(elements)}, false, elements), GetParam()}});
  }

  const std::string elements_ = RandomBytes(kCount);
};

INSTANTIATE_TEST_SUITE_P(StoredAndDeflated, NpzTest, testing::Values(ZIP_CM_STORE, ZIP_CM_DEFLATE));

TEST_P(NpzTest, ReadsAMemberWholeSlicedAndAgain) {
  const auto tensor = Find(Npz(elements_), "w");
  EXPECT_EQ(tensor.value().source->sequential(), GetParam() == ZIP_CM_DEFLATE);
  EXPECT_EQ(Elements(tensor, {{200'000, 200'005}}).value(), elements_.substr(200'000, 5));
  EXPECT_TRUE(Elements(tensor).value() == elements_);
  EXPECT_TRUE(Elements(tensor).value() == elements_);
}

TEST_P(NpzTest, ListsEachMemberWithItsSpecOrTheReason) {
  const std::string path = Write("file", Zip({{"z.npy", Npy("<f4", {0, 2}, false, ""), GetParam()},
                                              {"objects.npy", Npy("|O", {}, false, ""), GetParam()},
                                              {"notes.txt", "some words", GetParam()},
                                              {"nothing", "", GetParam()}}));
  const auto entries = TensorFile::Open({}, path).value()->List();
  ASSERT_EQ(entries.size(), 4);
  EXPECT_EQ(entries[0].name, "z");
  EXPECT_EQ(entries[0].spec.value(), (TensorSpec{DType::kFloat32, {0, 2}}));
  EXPECT_THAT(entries[1].spec, Fails(kInvalid, "pickled"));
  EXPECT_THAT(entries[2].spec, Fails(kInvalid, "not a .npy"));
  EXPECT_THAT(entries[3].spec, Fails(kInvalid, "not a .npy"));
}

TEST_P(NpzTest, NeedsANameOnlyAmongSeveral) {
  EXPECT_THAT(Find(Npz("y")), Fails(kInvalid, R"(name one of them: "first", "w")"));
  EXPECT_THAT(Find(Npz("y"), "v"), Fails(kNotFound, R"(no tensor named "v"; it has "first", "w")"));
  EXPECT_EQ(Elements(Find(Zip({{"w.npy", Npy("|u1", {1}, false, "y"), GetParam()}}))).value(), "y");
}

TEST_P(NpzTest, IsRefusedWhereverItIsCut) {
  const std::string whole = Npz("abc");
  for (size_t size = 4; size < whole.size(); ++size) {
    EXPECT_THAT(Find(whole.substr(0, size), "w"), Fails(kInvalid, "cut short")) << size;
  }
}

TEST_P(NpzTest, NoChangedByteGivesWrongElements) {
  const std::string elements = RandomBytes(40);
  const std::string whole = Npz(elements);
  for (size_t at = 0; at < whole.size(); ++at) {
    for (const char flip : {'\x01', '\x04', '\x80'}) {
      std::string damaged = whole;
      damaged[at] ^= flip;
      ASSERT_EQ(Elements(Find(damaged, "w")).value_or(elements), elements) << at;
    }
  }
}

TEST_P(NpzTest, DamageToOneMemberSparesTheOthers) {
  std::string bytes = Npz(elements_);
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_THAT(Elements(Find(bytes, "w")), Fails(kInvalid, "is damaged"));
  EXPECT_EQ(Elements(Find(bytes, "first")).value(), "x");
}

TEST_P(NpzTest, SaysThatAnArchiveShrankWhileItWasRead) {
  const auto tensor = Find(Npz(elements_), "w");
  std::filesystem::resize_file(folder_ / "file", kCount / 2);
  EXPECT_THAT(Elements(tensor), Fails(kInvalid, "shrank"));
}

using ZipTest = FolderTest;

TEST_F(ZipTest, ChecksAStoredMemberThatThreadsReadInAnyOrder) {
  constexpr int64_t kPiece = 1000;
  std::string bytes = Zip({{"w.npy", Npy("|u1", {kCount}, false, RandomBytes(kCount))}});
  for (const bool damaged : {false, true}) {
    if (damaged) bytes[kCount / 3] ^= 1;
    const FileTensor tensor = Find(bytes).value();
    std::array<absl::Status, 3> statuses;
    {
      std::vector<std::jthread> threads;
      for (int64_t t = 0; t < std::ssize(statuses); ++t) {
        threads.emplace_back([&, t] {
          for (int64_t at = kCount - (t + 1) * kPiece; at >= 0; at -= 3 * kPiece) {
            statuses[t].Update(ReadString(*tensor.source, at, kPiece).status());
          }
        });
      }
    }
    EXPECT_EQ(statuses[0].ok() && statuses[1].ok() && statuses[2].ok(), !damaged);
  }
}

TEST_F(ZipTest, RefusesAMemberThatClaimsMoreThanTheArchiveHolds) {
  std::string bytes = Zip({{"w.npy", Npy("|u1", {1}, false, "x"), ZIP_CM_DEFLATE}});
  constexpr size_t kTopByteOfSize = 27;
  bytes[bytes.find("PK\1\2") + kTopByteOfSize] = 0x7f;
  EXPECT_THAT(Find(bytes), Fails(kInvalid, "it claims"));
}

TEST_F(ZipTest, NamesAPyTorchCheckpoint) {
  EXPECT_THAT(Find(Zip({{"archive/data.pkl", "x"}, {"archive/data/0", "y"}})),
              Fails(kInvalid, "PyTorch"));
}

}  // namespace
}  // namespace sumac
