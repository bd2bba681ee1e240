#include "core/files/model_folder.h"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <iterator>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/files/messages.h"

namespace sumac {
namespace {

namespace fs = std::filesystem;

std::string FolderLabel(std::string_view path) { return absl::StrCat("folder ", Quoted(path)); }

// Finds what lies under a folder.
class Search {
 public:
  Search(fs::path top, const FolderOpener& open_folder)
      : top_(std::move(top)), open_folder_(open_folder) {}

  absl::Status Run() {
    ABSL_ASSIGN_OR_RETURN(Descriptor folder, open_folder_(top_));
    ABSL_RETURN_IF_ERROR(Read(std::move(folder), ""));
    while (!maybe_folders_.empty()) {
      auto [name, is_folder] = std::move(maybe_folders_.back());
      maybe_folders_.pop_back();
      if (absl::StatusOr<Descriptor> inner = open_folder_(top_ / name); inner.ok()) {
        ABSL_RETURN_IF_ERROR(Read(*std::move(inner), name));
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
  absl::Status Read(Descriptor folder, const fs::path& name) {
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(folder.get()), &closedir);
    if (listing == nullptr) return FileError(errno, (top_ / name).native());
    folder.Release();
    while (true) {
      errno = 0;
      const dirent* entry = readdir(listing.get());
      if (entry == nullptr) {
        return errno == 0 ? absl::OkStatus() : FileError(errno, (top_ / name).native());
      }
      if (entry->d_name[0] == '.') continue;
      if (++entries_ > kMaxFolderEntries) {
        return Unreadable(FolderLabel(top_.native()), "has over ", kMaxFolderEntries,
                          " entries under it; name one model's folder, or a file");
      }
      if (entry->d_type == DT_REG) {
        files.push_back(name / entry->d_name);
      } else {
        maybe_folders_.emplace_back(name / entry->d_name, entry->d_type == DT_DIR);
      }
    }
  }

  fs::path top_;
  const FolderOpener& open_folder_;
  // Each with whether it is known to be one, which a link is not.
  std::vector<std::pair<fs::path, bool>> maybe_folders_;
  int entries_ = 0;
};

std::vector<std::string> WeightsAmong(const std::vector<std::string>& files, const fs::path& top,
                                      const FileOpener& open_file) {
  std::vector<std::string> weights;
  std::set<fs::path> shards;
  for (const std::string& file : files) {
    // Diffusers puts a variant, such as fp16, before the last suffix.
    if (!absl::StrContains(file, ".safetensors.index.") || !file.ends_with(".json")) continue;
    weights.push_back(file);
    if (const auto index = open_file(top / file); index.ok()) {
      for (const fs::path shard : (*index)->Shards()) shards.insert(shard.lexically_normal());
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

// Keeps one of its files open at a time.
class SeveralFiles final : public TensorFile {
 public:
  SeveralFiles(fs::path folder, std::vector<std::string> files, FileOpener open_file)
      : folder_(std::move(folder)), files_(std::move(files)), open_file_(std::move(open_file)) {}

  std::vector<TensorEntry> List() override {
    std::vector<TensorEntry> listed;
    for (const std::string& file : files_) {
      const std::string prefix = Escaped(file);
      if (!Open(file).ok()) {
        listed.push_back({prefix, open_.status()});
        continue;
      }
      for (auto& [name, spec] : (*open_)->List()) {
        listed.push_back(
            {name.empty() ? prefix : absl::StrCat(prefix, ":", name), std::move(spec)});
      }
      TakeWarnings();
    }
    return listed;
  }

  absl::StatusOr<FileTensor> Find(std::string_view name) override {
    for (const std::string& file : files_) {
      std::string_view rest = name;
      if (!absl::ConsumePrefix(&rest, Escaped(file))) continue;
      if (!rest.empty() && !absl::ConsumePrefix(&rest, ":")) continue;
      ABSL_RETURN_IF_ERROR(Open(file));
      absl::StatusOr<FileTensor> tensor = (*open_)->Find(rest);
      TakeWarnings();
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
    if (std::exchange(open_name_, &file) != &file) open_ = open_file_(folder_ / file);
    return open_.status();
  }

  void TakeWarnings() {
    for (const std::string& warning : (*open_)->warnings()) Warn(warning);
  }

  fs::path folder_;
  std::vector<std::string> files_;
  FileOpener open_file_;
  const std::string* open_name_ = nullptr;
  absl::StatusOr<std::unique_ptr<TensorTable>> open_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TensorFile>> OpenModelFolder(const std::string& path,
                                                            const FolderOpener& open_folder,
                                                            FileOpener open_file) {
  const fs::path folder = path;
  Search search(folder, open_folder);
  ABSL_RETURN_IF_ERROR(search.Run());
  std::vector<std::string> weights = WeightsAmong(search.files, folder, open_file);
  if (weights.empty()) {
    return Unreadable(FolderLabel(path), "holds no .safetensors, .npz or .npy file; ",
                      "save the model as .safetensors, or name a file in that directory");
  }
  std::unique_ptr<TensorFile> file;
  if (weights.size() == 1) {
    ABSL_ASSIGN_OR_RETURN(file, open_file(folder / weights.front()));
  } else {
    file = std::make_unique<SeveralFiles>(folder, std::move(weights), std::move(open_file));
  }
  for (std::string& warning : search.warnings) file->Warn(std::move(warning));
  return file;
}

}  // namespace sumac
