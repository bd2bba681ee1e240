// The one way to write a user's files. They appear whole and together, or the old ones stay.
//
//   ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create("a.txt"));
//   ABSL_RETURN_IF_ERROR(file.Write("text"));
//   ABSL_RETURN_IF_ERROR(OutputFile::Commit({&file, 1}));

#ifndef SUMAC_CORE_STORAGE_OUTPUT_FILE_H_
#define SUMAC_CORE_STORAGE_OUTPUT_FILE_H_

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "core/storage/file.h"

namespace sumac {

// Bytes go to a draft beside the file, which takes its place and its permissions. A link is
// followed, and stays a link. A pipe, a device or a descriptor such as /dev/stdout is written in
// place.
class OutputFile {
 public:
  // Fails, naming the path and the cause, if it cannot be written.
  static absl::StatusOr<OutputFile> Create(const std::string& path);
  // Fails as Create would, but changes nothing and opens no pipe.
  static absl::Status Check(const std::string& path);

  // Puts every file in its place. If one fails, those before it are put back.
  static absl::Status Commit(std::span<OutputFile> files);

  OutputFile(OutputFile&& other) noexcept;
  // Removes the draft, or after Commit the old file.
  ~OutputFile();

  absl::Status Write(std::string_view bytes);
  // Ends the writing. Commit does that if nobody has.
  absl::Status Close();

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}

  static absl::StatusOr<OutputFile> Prepare(const std::string& path);
  absl::Status Replace();
  void PutBack();

  std::string path_;
  // Where the links lead, and the draft beside it. Both are empty for what is written in place.
  std::filesystem::path target_;
  std::filesystem::path draft_;
  Descriptor descriptor_{-1};
  bool existed_ = false;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_OUTPUT_FILE_H_
