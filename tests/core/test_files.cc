#include "tests/core/test_files.h"

#include <zip.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/formats/format.h"

namespace sumac {
namespace {

std::string WithLength(std::string_view text, size_t length_bytes) {
  const uint64_t length = text.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&length), length_bytes), text);
}

}  // namespace

FolderTest::FolderTest() {
  std::string path = testing::TempDir() + "sumac-files-XXXXXX";
  EXPECT_NE(mkdtemp(path.data()), nullptr);
  folder_ = std::filesystem::canonical(path);
}

FolderTest::~FolderTest() { std::filesystem::remove_all(folder_); }

std::string FolderTest::Write(const std::string& name, std::string_view bytes) const {
  const std::filesystem::path path = folder_ / name;
  std::filesystem::create_directories(path.parent_path());
  // A new file, so that a tensor that is still open keeps the old one.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

absl::StatusOr<FileTensor> FolderTest::Find(std::string_view bytes, std::string_view name) const {
  ABSL_ASSIGN_OR_RETURN(const auto file, TensorFile::Open({}, Write("file", bytes)));
  return file->Find(name);
}

std::string FolderTest::Zip(const std::vector<Member>& members) const {
  const std::string path = folder_ / "draft.zip";
  zip_t* zip = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const Member& member : members) {
    zip_source_t* source = zip_source_buffer(zip, member.content.data(), member.content.size(), 0);
    const zip_int64_t index = zip_file_add(zip, member.name.c_str(), source, 0);
    EXPECT_EQ(zip_set_file_compression(zip, index, member.method, 1), 0);
  }
  EXPECT_EQ(zip_close(zip), 0);
  return Contents(path);
}

std::string Npy(std::string_view header, std::string_view elements, int version) {
  return absl::StrCat("\x93NUMPY", std::string({static_cast<char>(version), 0}),
                      WithLength(header, version == 1 ? 2 : 4), elements);
}

std::string Npy(std::string_view descr, const Shape& shape, bool fortran_order,
                std::string_view elements) {
  return Npy(absl::StrCat("{'descr': '", descr,
                          "', 'fortran_order': ", fortran_order ? "True" : "False", ", 'shape': (",
                          absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }  \n"),
             elements);
}

std::string Safetensors(std::string_view header, std::string_view elements) {
  return absl::StrCat(WithLength(header, 8), elements);
}

std::string RandomBytes(int64_t size) {
  std::mt19937_64 random(size);
  std::string bytes(size + 7, '\0');
  for (int64_t at = 0; at < size; at += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

std::string Contents(const std::string& path) {
  const auto file = File::Open(path).value();
  return ReadString(*file, 0, file->size()).value();
}

absl::StatusOr<std::string> Elements(const absl::StatusOr<FileTensor>& tensor,
                                     const std::vector<Slice>& slices) {
  ABSL_RETURN_IF_ERROR(tensor.status());
  ABSL_ASSIGN_OR_RETURN(const TensorView view, RowMajorView(BlockOf(*tensor), slices));
  return ReadString(*view.source, 0, view.spec.bytes());
}

}  // namespace sumac
