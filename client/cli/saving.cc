#include "client/cli/saving.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/words.h"
#include "core/formats/npy_writer.h"
#include "core/storage/output_file.h"

namespace sumac::cli {
namespace {

std::string OutPath(const std::string& out, std::span<const Op> ops, Op op) {
  if (out.empty() || ops.size() == 1) return out;
  return absl::StrCat(absl::StripSuffix(out, ".npy"), ".", OpName(op), ".npy");
}

absl::Status Save(std::span<const OpResult> results) {
  std::vector<OutputFile> files;
  for (const OpResult& result : results) {
    if (result.path.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(result.path));
    ABSL_RETURN_IF_ERROR(WriteNpy(result.tensor, file));
    // A pipe's reader waits for its end before it opens the next.
    ABSL_RETURN_IF_ERROR(file.Close());
    files.push_back(std::move(file));
  }
  return OutputFile::Commit(files);
}

}  // namespace

absl::Status CheckOutput(std::string_view flag, const std::string& path, std::string_view format,
                         std::initializer_list<std::string_view> suffixes) {
  ABSL_RETURN_IF_ERROR(OutputFile::Check(path)).SetPrepend() << "cannot write " << flag << " to ";
  const std::string suffix = std::filesystem::path(path).extension();
  if (!suffix.empty() && std::ranges::count(suffixes, absl::AsciiStrToLower(suffix)) == 0) {
    Warnings().Add(absl::StrCat(flag, " ", path, " is written as ", format, ", not as ", suffix,
                                "; end its name in ", *suffixes.begin()));
  }
  return absl::OkStatus();
}

absl::Status CheckOut(const std::string& out, std::span<const Op> ops) {
  if (out.empty()) return absl::OkStatus();
  if (out == "-" || out.ends_with(".npz") || out.ends_with(".safetensors") ||
      out.ends_with(".json")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--out is ", out, ", but results are saved as .npy; for text use --json"));
  }
  if (std::error_code ignored; std::filesystem::is_directory(out, ignored)) {
    return absl::InvalidArgumentError(absl::StrCat("--out is the folder ", out, "; name a file"));
  }
  for (const Op op : ops) {
    ABSL_RETURN_IF_ERROR(CheckOutput("--out", OutPath(out, ops, op), "NumPy's .npy", {".npy"}));
  }
  return absl::OkStatus();
}

absl::Status CheckOut(const std::string& out) {
  ABSL_RETURN_IF_ERROR(CheckOut(out, {}));
  return out.empty() ? absl::OkStatus() : CheckOutput("--out", out, "NumPy's .npy", {".npy"});
}

absl::Status Save(const Tensor& tensor, const std::string& out) {
  if (out.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(out));
  ABSL_RETURN_IF_ERROR(WriteNpy(tensor, file));
  return OutputFile::Commit({&file, 1});
}

absl::Status SaveAndShow(const std::string& out, std::span<const Op> ops,
                         std::vector<Tensor> tensors, Output& output) {
  std::vector<OpResult> results;
  for (size_t i = 0; i < ops.size(); ++i) {
    results.push_back({ops[i], std::move(tensors[i]), OutPath(out, ops, ops[i])});
  }
  ABSL_RETURN_IF_ERROR(Save(results));
  output.Results(results);
  return absl::OkStatus();
}

}  // namespace sumac::cli
