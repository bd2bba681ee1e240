#include "core/formats/shard_index.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/formats/directory.h"
#include "core/formats/format.h"
#include "core/formats/json_headers.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

class ShardedFile final : public TensorFile {
 public:
  ShardedFile(std::shared_ptr<const ShardIndex> index, const OpenOptions& options)
      : index_(std::move(index)), options_(options), compared_(index_->shards.size()) {
    Warn(names().Warnings());
  }

  bool Visit(Visitor visit) override {
    // By shard, so that each is opened once.
    std::vector<uint32_t> order(names().size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [this](uint32_t i) { return ShardName(index_->shard_of[i]); });
    for (const uint32_t i : order) {
      if (names().Counts(i) && !visit(names()[i], At(i))) return false;
    }
    std::vector<std::pair<uint32_t, std::string_view>> rest;
    rest.reserve(unlisted_.size());
    for (const auto& [name, shard] : unlisted_) rest.emplace_back(shard, name);
    std::ranges::sort(rest);
    return std::ranges::all_of(rest, [&](const auto& each) {
      return visit(each.second, FindIn(each.first, each.second));
    });
  }

  absl::StatusOr<FileTensor> Find(std::string_view name) override {
    const absl::StatusOr<size_t> index = names().Resolve(name);
    if (index.ok()) return At(*index);
    if (name.empty()) return index.status();
    // In the order of Visit, so that the same copy is found if there are several.
    std::vector<uint32_t> shards(unlisted_.contains(name) ? 0 : compared_.size());
    std::iota(shards.begin(), shards.end(), 0);
    std::ranges::sort(shards, {}, [this](uint32_t shard) { return ShardName(shard); });
    for (const uint32_t shard : shards) {
      if (!compared_[shard] && !unlisted_.contains(name)) Open(shard).IgnoreError();
    }
    const auto found = unlisted_.find(name);
    return found == unlisted_.end() ? index.status() : FindIn(found->second, name);
  }

 private:
  const TensorNames& names() const { return index_->names; }
  std::string_view ShardName(uint32_t shard) const { return index_->shards[shard]; }

  absl::StatusOr<FileTensor> At(size_t index) {
    const uint32_t shard = index_->shard_of[index];
    ABSL_RETURN_IF_ERROR(Open(shard));
    absl::StatusOr<FileTensor> tensor = FindIn(shard, names()[index]);
    if (!absl::IsNotFound(tensor.status())) return tensor;
    return Unreadable(names().Label(index), "is missing from its shard, ",
                      Quoted(ShardName(shard)));
  }

  absl::StatusOr<FileTensor> FindIn(uint32_t shard, std::string_view name) {
    ABSL_RETURN_IF_ERROR(Open(shard));
    ABSL_ASSIGN_OR_RETURN(const size_t index, (*table_)->names().Resolve(name));
    return (*table_)->At(index);
  }

  absl::Status Open(uint32_t shard) {
    if (std::exchange(open_shard_, shard) == shard) return table_.status();
    table_ = ReadShard(index_->PathOf(shard));
    if (table_.ok() && !compared_[shard]) {
      compared_[shard] = true;
      Warn((*table_)->warnings());
      CompareWithIndex(shard, (*table_)->names());
    }
    return table_.status();
  }

  absl::StatusOr<std::shared_ptr<const TensorTable>> ReadShard(const std::string& path) const {
    ABSL_ASSIGN_OR_RETURN(const Directory directory, ReadDirectory(options_, path));
    if (directory.format == Format::kSafetensors ||
        (directory.format == Format::kZip && directory.table != nullptr))
      return directory.table;
    return Unreadable(FileLabel(path), "is named as a shard, but is not .safetensors");
  }

  void CompareWithIndex(uint32_t shard, const TensorNames& held) {
    std::optional<std::string_view> left_out;
    std::optional<std::string_view> unread;
    for (size_t i = 0; i < held.size(); ++i) {
      const std::string_view name = held[i];
      const std::optional<size_t> index = names().IndexOf(name);
      if (!index && (name.empty() || unlisted_.size() >= kMaxTensorsInFile)) {
        unread = name;
        continue;
      }
      const uint32_t home =
          index ? index_->shard_of[*index] : unlisted_.emplace(name, shard).first->second;
      if (home != shard) unread = name;
      if (home == shard && !index) left_out = name;
    }
    const std::string label = FileLabel(names().path());
    if (left_out) {
      Warn(absl::StrCat(label, " leaves out tensors of its shard ", Quoted(ShardName(shard)),
                        ", such as ", Quoted(*left_out), "; they are listed after the others"));
    }
    if (unread) {
      Warn(absl::StrCat(label, " does not lead to all the tensors of its shard ",
                        Quoted(ShardName(shard)), ", so ", Quoted(*unread),
                        " is unread there; name that shard itself"));
    }
  }

  std::shared_ptr<const ShardIndex> index_;
  OpenOptions options_;
  std::optional<uint32_t> open_shard_;
  absl::StatusOr<std::shared_ptr<const TensorTable>> table_;
  // Which shards have been compared with the index, and the shard of each tensor that it leaves
  // out.
  std::vector<bool> compared_;
  std::map<std::string, uint32_t, std::less<>> unlisted_;
};

}  // namespace

std::string ShardIndex::PathOf(size_t shard) const {
  return std::filesystem::path(names.path()).parent_path() / shards[shard];
}

absl::StatusOr<std::shared_ptr<const ShardIndex>> ReadShardIndex(const File& file) {
  const std::string label = FileLabel(file.path());
  if (file.size() > kMaxDirectoryBytes) {
    return Unreadable(label, "is JSON of ", file.size(),
                      " bytes; the most for an index of shards is ", kMaxDirectoryBytes);
  }
  ABSL_ASSIGN_OR_RETURN(std::string json, ReadString(file, 0, file.size()));
  ABSL_ASSIGN_OR_RETURN(ShardMap map, ParseShardIndex(std::move(json), label));
  return std::make_shared<const ShardIndex>(
      ShardIndex{TensorNames(file.path(), std::move(map.names)), std::move(map.shard_of),
                 std::move(map.shards)});
}

std::unique_ptr<TensorFile> FileOf(std::shared_ptr<const ShardIndex> index,
                                   const OpenOptions& options) {
  return std::make_unique<ShardedFile>(std::move(index), options);
}

}  // namespace sumac
