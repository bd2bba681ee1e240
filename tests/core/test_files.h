// Makes the files, sound or damaged, that the readers are tested on.

#ifndef SUMAC_TESTS_CORE_TEST_FILES_H_
#define SUMAC_TESTS_CORE_TEST_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/tensor_file.h"
#include "gtest/gtest.h"
#include "tests/status_matchers.h"

namespace sumac {

inline constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
inline constexpr auto kNotFound = absl::StatusCode::kNotFound;
inline constexpr auto kDenied = absl::StatusCode::kPermissionDenied;

struct Member {
  std::string name;
  std::string content;
  // A ZIP_CM_ constant.
  int method = 0;
};

// Gives each test a folder of its own.
class FolderTest : public testing::Test {
 protected:
  FolderTest();
  ~FolderTest() override;

  // Returns the file's path.
  std::string Write(const std::string& name, std::string_view bytes) const;
  // Writes `bytes` under a name that does not betray their format, and looks `name` up in them.
  absl::StatusOr<FileTensor> Find(std::string_view bytes, std::string_view name = "") const;
  std::string Zip(const std::vector<Member>& members) const;

  std::filesystem::path folder_;
};

std::string Npy(std::string_view header, std::string_view elements, int version = 1);
// With a header as NumPy writes it.
std::string Npy(std::string_view descr, const Shape& shape, bool fortran_order,
                std::string_view elements);
std::string Safetensors(std::string_view header, std::string_view elements);

// The same for the same size.
std::string RandomBytes(int64_t size);
std::string Contents(const std::string& path);

// The elements in row-major order.
absl::StatusOr<std::string> Elements(const absl::StatusOr<FileTensor>& tensor,
                                     const std::vector<Slice>& slices = {});

}  // namespace sumac

#endif  // SUMAC_TESTS_CORE_TEST_FILES_H_
