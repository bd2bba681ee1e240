#include "core/formats/model_folder.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/formats/directory.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

namespace fs = std::filesystem;

std::string FolderLabel(std::string_view path) { return absl::StrCat("folder ", Quoted(path)); }

// Finds what lies under a folder.
class Search {
 public:
  Search(fs::path top, const OpenOptions& options) : top_(std::move(top)), options_(options) {}

  absl::Status Run() {
    ABSL_ASSIGN_OR_RETURN(const auto entries, List(top_));
    ABSL_RETURN_IF_ERROR(Add(entries, ""));
    while (!maybe_folders_.empty()) {
      auto [name, is_folder] = std::move(maybe_folders_.back());
      maybe_folders_.pop_back();
      if (const auto inner = List(top_ / name); inner.ok()) {
        ABSL_RETURN_IF_ERROR(Add(*inner, name));
      } else if (is_folder) {
        warnings.push_back(absl::StrCat("a folder is unread: ", inner.status().message()));
      } else {
        files.push_back(name);
      }
    }
    std::ranges::sort(files);
    return absl::OkStatus();
  }

  // Relative to the top, and sorted.
  std::vector<std::string> files;
  std::vector<std::string> warnings;

 private:
  absl::StatusOr<std::vector<FolderEntry>> List(const fs::path& folder) const {
    return options_.storage->List(folder, kMaxFolderEntries - entries_ + 1);
  }

  absl::Status Add(const std::vector<FolderEntry>& entries, const fs::path& folder) {
    for (const auto& [name, kind] : entries) {
      if (++entries_ > kMaxFolderEntries) {
        return Unreadable(FolderLabel(top_.native()), "has over ", kMaxFolderEntries,
                          " entries under it; name one model's folder, or a file");
      }
      if (kind == FolderEntry::kFile) {
        files.push_back(folder / name);
      } else {
        maybe_folders_.emplace_back(folder / name, kind == FolderEntry::kFolder);
      }
    }
    return absl::OkStatus();
  }

  fs::path top_;
  const OpenOptions& options_;
  // Each with whether it is known to be one, which a link is not.
  std::vector<std::pair<fs::path, bool>> maybe_folders_;
  int entries_ = 0;
};

std::vector<std::string> WeightsAmong(const std::vector<std::string>& files, const fs::path& top,
                                      const OpenOptions& options) {
  std::vector<std::string> weights;
  std::set<fs::path> shards;
  for (const std::string& file : files) {
    // Diffusers puts a variant, such as fp16, before the last suffix.
    if (!absl::StrContains(file, ".safetensors.index.") || !file.ends_with(".json")) continue;
    weights.push_back(file);
    const auto index = ReadDirectory(options, top / file).value_or(Directory()).index;
    for (size_t shard = 0; index != nullptr && shard < index->shards.size(); ++shard) {
      shards.insert(fs::path(index->PathOf(shard)).lexically_normal());
    }
  }
  std::ranges::copy_if(files, std::back_inserter(weights), [&](const std::string& file) {
    return file.ends_with(".safetensors") && !shards.contains((top / file).lexically_normal());
  });
  if (!weights.empty()) return weights;
  std::ranges::copy_if(files, std::back_inserter(weights), [](const std::string& file) {
    return file.ends_with(".npz") || file.ends_with(".npy");
  });
  return weights;
}

absl::StatusOr<std::unique_ptr<TensorFile>> OpenFile(const OpenOptions& options,
                                                     const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const Directory directory, ReadDirectory(options, path));
  return FileOf(directory, options);
}

// Keeps one of its files open at a time.
class SeveralFiles final : public TensorFile {
 public:
  SeveralFiles(fs::path folder, std::vector<std::string> files, const OpenOptions& options)
      : folder_(std::move(folder)), files_(std::move(files)), options_(options) {}

  bool Visit(Visitor visit) override {
    return std::ranges::all_of(files_, [&](const std::string& file) {
      const std::string prefix = Escaped(file);
      if (!Open(file).ok()) return visit(prefix, open_.status());
      const bool whole = (*open_)->Visit([&](std::string_view name, const auto& tensor) {
        return visit(name.empty() ? prefix : absl::StrCat(prefix, ":", name), tensor);
      });
      Warn((*open_)->warnings());
      return whole;
    });
  }

  absl::StatusOr<FileTensor> Find(std::string_view name) override {
    for (const std::string& file : files_) {
      std::string_view rest = name;
      if (!absl::ConsumePrefix(&rest, Escaped(file))) continue;
      if (!rest.empty() && !absl::ConsumePrefix(&rest, ":")) continue;
      ABSL_RETURN_IF_ERROR(Open(file));
      absl::StatusOr<FileTensor> tensor = (*open_)->Find(rest);
      Warn((*open_)->warnings());
      return tensor;
    }
    return absl::Status(
        name.empty() ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kNotFound,
        absl::StrCat(FolderLabel(folder_.native()), " has no tensor named ", Quoted(name),
                     "; it holds ", files_.size(), " files, so a name is FILE:NAME, where FILE is ",
                     Quoted(files_.front()), " or another"));
  }

 private:
  const absl::Status& Open(const std::string& file) {
    if (std::exchange(open_name_, &file) != &file) open_ = OpenFile(options_, folder_ / file);
    return open_.status();
  }

  fs::path folder_;
  std::vector<std::string> files_;
  OpenOptions options_;
  const std::string* open_name_ = nullptr;
  absl::StatusOr<std::unique_ptr<TensorFile>> open_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TensorFile>> OpenModelFolder(const OpenOptions& options,
                                                            const std::string& path) {
  const fs::path folder = path;
  Search search(folder, options);
  ABSL_RETURN_IF_ERROR(search.Run());
  std::vector<std::string> weights = WeightsAmong(search.files, folder, options);
  if (weights.empty()) {
    return Unreadable(FolderLabel(path),
                      "holds no .safetensors, .npz or .npy file, and is no Zarr store; ",
                      "save the model as .safetensors, or name a file in that directory");
  }
  std::unique_ptr<TensorFile> file;
  if (weights.size() == 1) {
    ABSL_ASSIGN_OR_RETURN(file, OpenFile(options, folder / weights.front()));
  } else {
    file = std::make_unique<SeveralFiles>(folder, std::move(weights), options);
  }
  file->Warn(search.warnings);
  return file;
}

}  // namespace sumac
