#include "core/files/shard_index.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/files/format.h"
#include "core/files/json_headers.h"
#include "core/files/messages.h"

namespace sumac {
namespace {

class ShardedFile final : public TensorTable {
 public:
  // `entries` are sorted by shard.
  ShardedFile(const std::string& path, std::vector<ShardEntry> entries, FileOpener open_shard)
      : TensorTable(path, TakeNames(entries)),
        folder_(std::filesystem::path(path).parent_path()),
        entries_(std::move(entries)),
        open_shard_(std::move(open_shard)) {}

  std::vector<TensorEntry> List() override {
    std::vector<TensorEntry> listed = TensorTable::List();
    std::vector<std::pair<std::string, std::string>> by_shard;
    for (const auto& [name, shard] : unlisted_) by_shard.emplace_back(shard, name);
    std::ranges::sort(by_shard);
    for (const auto& [shard, name] : by_shard) listed.push_back(EntryOf(name, FindIn(shard, name)));
    return listed;
  }

  absl::StatusOr<FileTensor> Find(std::string_view name) override {
    if (name.empty() || IndexOf(name)) return TensorTable::Find(name);
    for (size_t i = 0; i < entries_.size() && !unlisted_.contains(name); ++i) {
      Open(entries_[i].shard);
    }
    const auto found = unlisted_.find(name);
    return found == unlisted_.end() ? TensorTable::Find(name) : FindIn(found->second, name);
  }

  std::vector<std::string> Shards() const override {
    std::vector<std::string> paths;
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (i > 0 && entries_[i].shard == entries_[i - 1].shard) continue;
      paths.push_back(folder_ / entries_[i].shard);
    }
    return paths;
  }

 private:
  absl::StatusOr<FileTensor> At(size_t index) override {
    absl::StatusOr<FileTensor> tensor = FindIn(entries_[index].shard, names()[index]);
    if (!shard_.ok() || !absl::IsNotFound(tensor.status())) return tensor;
    return Unreadable(Label(index), "is missing from its shard, ", Quoted(*shard_name_));
  }

  absl::StatusOr<FileTensor> FindIn(const std::string& shard, std::string_view name) {
    Open(shard);
    ABSL_RETURN_IF_ERROR(shard_.status());
    return (*shard_)->Find(name);
  }

  void Open(const std::string& shard) {
    if (shard_name_ == shard) return;
    shard_ = open_shard_(folder_ / shard);
    shard_name_ = shard;
    if (!shard_.ok()) return;
    for (const std::string& warning : (*shard_)->warnings()) Warn(warning);
    CompareWithIndex(shard, (*shard_)->names());
  }

  void CompareWithIndex(const std::string& shard, const std::vector<std::string>& held) {
    const std::string* left_out = nullptr;
    const std::string* unread = nullptr;
    for (const std::string& name : held) {
      const std::optional<size_t> index = IndexOf(name);
      if (!index && (name.empty() || unlisted_.size() >= kMaxTensorsInFile)) {
        unread = &name;
        continue;
      }
      const std::string& home =
          index ? entries_[*index].shard : unlisted_.try_emplace(name, shard).first->second;
      if (home != shard) unread = &name;
      if (home == shard && !index) left_out = &name;
    }
    if (left_out != nullptr) {
      Warn(absl::StrCat(FileLabel(path()), " leaves out tensors of its shard ", Quoted(shard),
                        ", such as ", Quoted(*left_out), "; they are listed after the others"));
    }
    if (unread != nullptr) {
      Warn(absl::StrCat(FileLabel(path()), " does not lead to all the tensors of its shard ",
                        Quoted(shard), ", so ", Quoted(*unread),
                        " is unread there; name that shard itself"));
    }
  }

  std::filesystem::path folder_;
  std::vector<ShardEntry> entries_;
  FileOpener open_shard_;
  std::optional<std::string> shard_name_;
  absl::StatusOr<std::unique_ptr<TensorTable>> shard_;
  // The shard of each tensor that the index leaves out, among the shards opened so far.
  std::map<std::string, std::string, std::less<>> unlisted_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TensorTable>> OpenShardIndex(const File& index,
                                                            FileOpener open_shard) {
  const std::string label = FileLabel(index.path());
  if (index.size() > kMaxDirectoryBytes) {
    return Unreadable(label, "is JSON of ", index.size(),
                      " bytes; the most for an index of shards is ", kMaxDirectoryBytes);
  }
  ABSL_ASSIGN_OR_RETURN(std::string json, ReadString(index, 0, index.size()));
  ABSL_ASSIGN_OR_RETURN(auto entries, ParseShardIndex(std::move(json), label));
  // So that a listing opens each shard once.
  std::ranges::stable_sort(entries, {}, &ShardEntry::shard);
  return std::make_unique<ShardedFile>(index.path(), std::move(entries), std::move(open_shard));
}

}  // namespace sumac
