#include "absl/strings/str_cat.h"
#include "core/storage/data_root.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

using SafetensorsTest = FolderTest;

std::string Entry(std::string_view name, std::string_view dtype, std::string_view shape,
                  std::string_view offsets) {
  return absl::StrCat("\"", name, R"(":{"dtype":")", dtype, R"(","shape":[)", shape,
                      R"(],"data_offsets":[)", offsets, "]}");
}

// A file of one uint8 tensor.
std::string Single(std::string_view name, std::string_view elements) {
  const std::string size = absl::StrCat(elements.size());
  return Safetensors("{" + Entry(name, "U8", size, "0," + size) + "}", elements);
}

TEST_F(SafetensorsTest, ListsEachTensorWithItsSpecOrTheReason) {
  const std::string bytes = Safetensors(
      absl::StrCat(R"({"__metadata__":{"shape":"pt"},)", Entry("b", "BF16", "1,2", "1,5"), ",",
                   Entry("\\u00e9", "F8_E4M3", "", "0,1"), ",", Entry("new", "F4", "2", "5,6"), ",",
                   Entry("short", "F32", "1", "6,7"), ",", Entry("none", "C64", "0", "5,5"), "}  "),
      "0123456");
  const auto entries = TensorFile::Open({}, Write("model", bytes)).value()->List();
  ASSERT_EQ(entries.size(), 5);
  EXPECT_EQ(entries[0].spec.value(), (TensorSpec{DType::kBfloat16, {1, 2}}));
  EXPECT_EQ(entries[1].name, "é");
  EXPECT_EQ(entries[1].spec.value(), (TensorSpec{DType::kFloat8E4m3fn, {}}));
  EXPECT_THAT(entries[2].spec, Fails(kInvalid, "dtype \"F4\""));
  EXPECT_THAT(entries[3].spec, Fails(kInvalid, "too few bytes"));
  EXPECT_EQ(entries[4].spec.value(), (TensorSpec{DType::kComplex64, {0}}));
  EXPECT_EQ(Elements(Find(bytes, "b")).value(), "1234");
  EXPECT_THAT(Find(bytes, "new"), Fails(kInvalid, "dtype \"F4\""));
}

TEST_F(SafetensorsTest, IsKnownWhateverItsFirstBytesSpell) {
  // "{", a pickle's "\x80\x02", gzip's "\x1f\x8b" and "PK".
  for (const size_t length : {0x7b, 0x0280, 0x8b1f, 0x4b50}) {
    std::string header = "{" + Entry("w", "U8", "1", "0,1") + "}";
    header.resize(length, ' ');
    EXPECT_EQ(Elements(Find(Safetensors(header, "x"))).value_or(""), "x") << length;
  }
}

TEST_F(SafetensorsTest, IsCutShortWhereverItIsCut) {
  const std::string whole = Single("w", "abc");
  for (size_t size = 2; size < whole.size(); ++size) {
    EXPECT_THAT(Find(whole.substr(0, size)), Fails(kInvalid, "cut short")) << size;
  }
}

TEST_F(SafetensorsTest, NamesWhatIsWrongWithAHeader) {
  const auto open = [&](const std::string& entries) {
    return Find(Safetensors("{" + entries + "}", "ab"), "w");
  };
  EXPECT_THAT(open("\"w\""), Fails(kInvalid, "not valid JSON"));
  EXPECT_THAT(open(R"("w":1)"), Fails(kInvalid, "lacks dtype"));
  EXPECT_THAT(open(R"("w":{"dtype":"U8","shape":[2]})"), Fails(kInvalid, "lacks"));
  EXPECT_THAT(open(R"("w":{"dtype":8})"), Fails(kInvalid, "one dtype"));
  EXPECT_THAT(open(R"("w":{"shape":[1],"shape":[2]})"), Fails(kInvalid, "one shape"));
  for (const char* shape : {"-2", "2.5", "[2]", "\"2\"", "9223372036854775808"}) {
    EXPECT_THAT(open(Entry("w", "U8", shape, "0,2")), Fails(kInvalid, "one shape")) << shape;
  }
  EXPECT_THAT(open(Entry("w", "U8", "4294967296,4294967296", "0,2")), Fails(kInvalid, "overflows"));
  EXPECT_THAT(open(Entry("w", "U8", "2", "2,0")), Fails(kInvalid, "rising order"));
  EXPECT_THAT(open(Entry("w", "U8", "2", "2")), Fails(kInvalid, "two data_offsets"));
  EXPECT_THAT(open(Entry("w", "U8", "1", "0,1")), Fails(kInvalid, "need 1 bytes"));
  EXPECT_THAT(open(Entry("w", "U8", "2", "0,2") + "," + Entry("v", "U8", "1", "1,2")),
              Fails(kInvalid, "overlap"));
  EXPECT_THAT(open(R"("__metadata__":)" + std::string(100'000, '[')), Fails(kInvalid, "nests"));
  EXPECT_THAT(Find(Safetensors("[1]", "")), Fails(kInvalid, "no object"));
  EXPECT_THAT(Find(Safetensors("{}", "")), Fails(kNotFound, "holds no tensors"));
}

TEST_F(SafetensorsTest, DoesNotLoadAHugeHeader) {
  EXPECT_THAT(Find(std::string(8, '\xff') + "{}"), Fails(kInvalid, "header claims"));
  const std::string path = Write("sparse", std::string("\0\0\0\x40\0\0\0\0{", 9));
  std::filesystem::resize_file(path, int64_t{2} << 30);
  EXPECT_THAT(TensorFile::Open({}, path), Fails(kInvalid, "header of 1073741824 bytes"));
}

TEST_F(SafetensorsTest, FindsShardsBesideALinkToTheIndex) {
  Write("blobs/1", R"({"metadata":{"total_size":2},"weight_map":{"b":"two","a":"one"}})");
  Write("blobs/2", Single("a", "x"));
  Write("snapshot/two", Single("b", "y"));
  std::filesystem::create_symlink("../blobs/1", folder_ / "snapshot/index.json");
  std::filesystem::create_symlink("../blobs/2", folder_ / "snapshot/one");
  const auto root = DataRoot::At(folder_).value();
  const auto file = TensorFile::Open({.storage = root}, "snapshot/index.json").value();
  const auto a = file->Find("a");
  EXPECT_EQ(Elements(file->Find("b")).value(), "y");
  EXPECT_EQ(Elements(a).value(), "x");
  EXPECT_EQ(file->List().size(), 2);
}

TEST_F(SafetensorsTest, ABadShardFailsOnlyItsOwnTensors) {
  Write("outside", Single("out", "x"));
  Write("root/shard", Single("good", "x"));
  Write("root/index", R"({"weight_map":{"good":"shard","stray":"shard","lost":"absent",
                                        "out":"../outside","loop":"index"}})");
  const auto root = DataRoot::At(folder_ / "root").value();
  const auto file = TensorFile::Open({.storage = root}, "index").value();
  EXPECT_THAT(file->Find("stray"), Fails(kInvalid, "missing from its shard"));
  EXPECT_THAT(file->Find("lost"), Fails(kNotFound, "\"absent\""));
  EXPECT_THAT(file->Find("out"), Fails(kDenied, "leads out"));
  EXPECT_THAT(file->Find("loop"), Fails(kInvalid, "not .safetensors"));
  EXPECT_OK(file->Find("good"));
}

TEST_F(SafetensorsTest, NamesWhatIsWrongWithAnIndex) {
  EXPECT_THAT(Find(R"({"weight_map":{"a":"one")"), Fails(kInvalid, "not valid JSON"));
  EXPECT_THAT(Find(R"({"weight_map":[]})"), Fails(kInvalid, "no object"));
  EXPECT_THAT(Find(R"({"weight_map":{"a":{}}})"), Fails(kInvalid, "no file for tensor \"a\""));
}

}  // namespace
}  // namespace sumac
