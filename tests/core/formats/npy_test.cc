#include <cstdio>
#include <iterator>

#include "absl/status/status_macros.h"
#include "core/formats/npy_writer.h"
#include "core/storage/messages.h"
#include "tests/core/test_files.h"

namespace sumac {
namespace {

using std::string_literals::operator""s;
using NpyTest = FolderTest;

TEST_F(NpyTest, ReadsEachVersionAndAnySpellingOfTheHeader) {
  for (const int version : {1, 2, 3}) {
    for (const char* header : {"{'descr': '<i2', 'fortran_order': False, 'shape': (2, 1), }  \n",
                               R"({"shape":(2L,1L,),"fortran_order":False,"descr":"=i2"})"}) {
      const auto tensor = Find(Npy(header, "abcd", version));
      ASSERT_OK(tensor);
      EXPECT_EQ(tensor->spec, (TensorSpec{DType::kInt16, {2, 1}}));
      EXPECT_EQ(Elements(tensor).value(), "abcd");
    }
  }
}

TEST_F(NpyTest, SwapsEachBigEndianNumber) {
  const auto swapped = [&](const char* descr, int64_t count) {
    return Elements(Find(Npy(descr, {count}, false, "0123456789abcdef"))).value();
  };
  EXPECT_EQ(swapped(">u1", 16), "0123456789abcdef");
  EXPECT_EQ(swapped(">f2", 8), "1032547698badcfe");
  EXPECT_EQ(swapped(">i4", 4), "32107654ba98fedc");
  EXPECT_EQ(swapped(">c8", 2), "32107654ba98fedc");
  EXPECT_EQ(swapped(">c16", 1), "76543210fedcba98");
}

TEST_F(NpyTest, ReadsScalarsAndEmptyArrays) {
  EXPECT_EQ(Elements(Find(Npy("|b1", {}, false, "x"))).value(), "x");
  EXPECT_EQ(Elements(Find(Npy("<f8", {3, 0, 2}, true, ""))).value(), "");
}

TEST_F(NpyTest, ReadsBeyond4GiB) {
  constexpr int64_t kCount = int64_t{5} << 30;
  const std::string head = Npy("|u1", {kCount}, false, "");
  const std::string path = Write("sparse", head);
  std::filesystem::resize_file(path, head.size() + kCount - 3);
  std::FILE* file = std::fopen(path.c_str(), "a");
  std::fputs("end", file);
  std::fclose(file);
  EXPECT_EQ(Elements(TensorFile::Open({}, path).value()->Find(""), {{.start = -4}}).value(),
            "\0end"s);
}

TEST_F(NpyTest, ItsTensorHasNoName) {
  EXPECT_THAT(Find(Npy("|u1", {1}, false, "x"), "w"), Fails(kNotFound, "needs no name"));
}

TEST_F(NpyTest, IsCutShortWhereverItIsCut) {
  const std::string whole = Npy("<f4", {2}, false, "01234567");
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(Find(whole.substr(0, size)), Fails(kInvalid, "cut short")) << size;
  }
}

TEST_F(NpyTest, NamesTheDTypesThatItLacks) {
  EXPECT_THAT(Find(Npy("|O", {1}, false, "x")), Fails(kInvalid, "pickled"));
  EXPECT_THAT(Find(Npy("<U3", {0}, false, "")), Fails(kInvalid, "strings"));
  EXPECT_THAT(Find(Npy("<M8[s]", {0}, false, "")), Fails(kInvalid, "dates"));
  EXPECT_THAT(Find(Npy("<V2", {0}, false, "")), Fails(kInvalid, "bfloat16"));
  EXPECT_THAT(Find(Npy("<f16", {0}, false, "")), Fails(kInvalid, "\"<f16\""));
  EXPECT_THAT(Find(Npy("", {0}, false, "")), Fails(kInvalid, "dtype"));
  EXPECT_THAT(Find(Npy("{'descr': [('x', '<i4')], 'shape': ()}", "")),
              Fails(kInvalid, "structured"));
}

TEST_F(NpyTest, NamesWhatIsWrongWithAHeader) {
  EXPECT_THAT(Find(Npy("[]", "")), Fails(kInvalid, "expected a dictionary"));
  EXPECT_THAT(Find(Npy("{'descr': '<f4'}", "")), Fails(kInvalid, "lacks"));
  EXPECT_THAT(Find(Npy("{'descr': '<f4' 'shape': ()}", "")), Fails(kInvalid, "a comma"));
  EXPECT_THAT(Find(Npy("{'size': 1}", "")), Fails(kInvalid, "unknown key \"size\""));
  EXPECT_THAT(Find(Npy("{'fortran_order': 1}", "")), Fails(kInvalid, "True or False"));
  EXPECT_THAT(Find(Npy("{'shape': (99999999999999999999,)}", "")), Fails(kInvalid, "64-bit"));
  EXPECT_THAT(Find(Npy("{}", "", 4)), Fails(kInvalid, "version 4.0"));
  EXPECT_THAT(Find("\x93NUMPY\2\0\xff\xff\xff\xff{"s), Fails(kInvalid, "4294967295 bytes"));
  EXPECT_THAT(Find(Npy("<f4", {-1}, false, "")), Fails(kInvalid, "negative"));
  EXPECT_THAT(Find(Npy("<f4", {1L << 32, 1L << 32}, false, "")), Fails(kInvalid, "overflows"));
  EXPECT_THAT(Find(Npy("|u1", Shape(33, 1), false, "x")), Fails(kInvalid, "rank 33"));
}

TEST_F(NpyTest, SaysThatAFileShrankWhileItWasRead) {
  const auto tensor = Find(Npy("|u1", {5000}, false, RandomBytes(5000)));
  std::filesystem::resize_file(folder_ / "file", 4000);
  EXPECT_THAT(Elements(tensor), Fails(kInvalid, "shrank while it was read"));
}

TEST_F(NpyTest, SaysWhatOtherFilesSeemToBe) {
  EXPECT_THAT(Find(""), Fails(kInvalid, "is empty"));
  EXPECT_THAT(Find("day,rain\n1,2.5\n"), Fails(kInvalid, "CSV"));
  EXPECT_THAT(Find("abcdefg,{x}\n"), Fails(kInvalid, "CSV"));
  EXPECT_THAT(Find("\x80\4\x95\5\0\0\0\0\0\0\0]\x94K\1a."s), Fails(kInvalid, "pickle"));
  EXPECT_THAT(Find("\x89HDF\r\n\x1a\n\0\0"s), Fails(kInvalid, "HDF5"));
  EXPECT_THAT(Find("version https://git-lfs.github.com/spec/v1\n"), Fails(kInvalid, "Git LFS"));
  EXPECT_THAT(Find(R"({"hidden_size": 384})"), Fails(kInvalid, "weight_map"));
  EXPECT_THAT(Find(std::string(100, '\1')), Fails(kInvalid, "unknown format"));
}

TEST(QuotedTest, GivesOneShortLineOfUtf8) {
  EXPECT_EQ(Quoted("poids é\n"), "\"poids é\\n\"");
  EXPECT_EQ(Quoted("\xff\xc3"), R"("\xff\xc3")");
  EXPECT_LT(Quoted(std::string(100'000, '\1')).size(), 1000);
  for (const char* bad : {"\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\x80", "\xe2\x82"}) {
    EXPECT_FALSE(IsUtf8(bad));
  }
  EXPECT_TRUE(IsUtf8("aé€😀"));
}

TEST(EscapedTest, SpellsOutWhatActsAndLeavesTheRest) {
  EXPECT_EQ(Escaped("é\n\x1b[2J \xff\\"), R"(é\n\x1b[2J \xff\)");
  EXPECT_EQ(Escaped("\x7f\u009b\u202e\u202c\u2066\u2069\u2028\ufeff\U000e0041"),
            R"(\u007f\u009b\u202e\u202c\u2066\u2069\u2028\ufeff\udb40\udc41)");
  EXPECT_EQ(Escaped("重み وزن 👩\u200d🔬"), "重み وزن 👩\u200d🔬");
  EXPECT_EQ(Quoted("a\u009b\""), R"("a\u009b\"")");
}

Tensor TensorOf(TensorSpec spec, std::string_view bytes) {
  return {std::move(spec), Buffer::CopyOf(std::as_bytes(std::span(bytes))).value()};
}

absl::Status WriteNpy(const std::string& path, const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  ABSL_RETURN_IF_ERROR(WriteNpy(tensor, file));
  return OutputFile::Commit({&file, 1});
}

TEST_F(NpyTest, WritesWhatNumPyWould) {
  const std::string path = Write("out", "older and longer than what replaces it");
  ASSERT_OK(WriteNpy(path, TensorOf({DType::kInt16, {2}}, "abcd")));
  std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(Contents(path), Npy(header + "\n", "abcd"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(NpyTest, WritesBfloat16AsFloat32) {
  ASSERT_OK(WriteNpy(folder_ / "out", TensorOf({DType::kBfloat16, {2}}, "\xc0\x3f\x80\xff")));
  const auto tensor = Find(Contents(folder_ / "out"));
  EXPECT_EQ(tensor.value().spec, (TensorSpec{DType::kFloat32, {2}}));
  EXPECT_EQ(Elements(tensor).value(), "\0\0\xc0\x3f\0\0\x80\xff"s);
}

TEST_F(NpyTest, SaysWhyItCannotWrite) {
  const Tensor tensor = TensorOf({DType::kBool, {}}, "\1");
  EXPECT_THAT(WriteNpy(folder_ / "absent/out", tensor), Fails(kNotFound, "absent/out"));
  EXPECT_THAT(WriteNpy(folder_, tensor), Fails(kInvalid, "directory"));
}

}  // namespace
}  // namespace sumac
