#include "core/formats/zarr/zipped.h"

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

// A shard cannot be read in ranges once it is deflated, so a small one is kept whole.
constexpr int64_t kMostInflatedBytes = 8 << 20;

// The folder, with its slash, of a member that makes it an array or a group.
std::optional<std::string_view> NodeOf(std::string_view name) {
  const size_t base = name.rfind('/') + 1;
  const std::string_view key = name.substr(base);
  if (key != "zarr.json" && key != ".zarray" && key != ".zgroup") return std::nullopt;
  return name.substr(0, base);
}

Strings NamesIn(ZipArchive& archive) {
  Strings names;
  for (size_t i = 0; i < archive.size(); ++i) names.Add(archive.NameOf(i));
  return names;
}

class MemberFile final : public File {
 public:
  // `whole` has the content, or else the member is stored and is read where it lies.
  MemberFile(const std::string& path, std::shared_ptr<const File> archive, const ZipMember& member,
             std::optional<Buffer> whole)
      : File(path, member.size, archive->version(), archive->settled()),
        archive_(std::move(archive)),
        start_(member.start),
        whole_(std::move(whole)) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    return whole_ ? MemorySource(whole_->span()).Read(offset, out)
                  : archive_->ReadOnce(start_ + offset, out);
  }
  absl::Status CheckUnchanged() const override { return archive_->CheckUnchanged(); }

 private:
  std::shared_ptr<const File> archive_;
  int64_t start_;
  std::optional<Buffer> whole_;
};

}  // namespace

std::optional<std::string> ZippedZarr::FindTop(ZipArchive& archive) {
  std::optional<std::string> top;
  bool several = false;
  for (size_t i = 0; i < archive.size(); ++i) {
    const std::optional<std::string_view> node = NodeOf(archive.NameOf(i));
    if (node == "") return "";
    if (!node || std::ranges::count(*node, '/') > 1) continue;
    several |= top && top != node;
    top = node;
  }
  return several ? std::nullopt : top;
}

ZippedZarr::ZippedZarr(std::unique_ptr<ZipArchive> archive, std::string top)
    : archive_(std::move(archive)), top_(std::move(top)), names_(path(), NamesIn(*archive_)) {
  for (size_t i = 0; i < names_.size(); ++i) {
    if (const auto node = NodeOf(names_[i])) nodes_.emplace_back(*node);
  }
  std::ranges::sort(nodes_);
  nodes_.erase(std::ranges::unique(nodes_).begin(), nodes_.end());
}

std::string ZippedZarr::NameOf(const std::string& inner) const {
  return absl::StrCat(top_, absl::StripPrefix(absl::StripPrefix(inner, path()), "/"));
}

absl::StatusOr<ZipMember> ZippedZarr::Locate(const std::string& path) const {
  const std::optional<size_t> index = names_.IndexOf(NameOf(path));
  if (!index) return FileError(ENOENT, path);
  return archive_->Locate(*index, FileLabel(path));
}

absl::StatusOr<int64_t> ZippedZarr::ReadAll(const std::string& path,
                                            std::span<std::byte> room) const {
  ABSL_ASSIGN_OR_RETURN(const ZipMember member, Locate(path));
  if (member.size > std::ssize(room)) return TooLargeError(path, room.size());
  ABSL_RETURN_IF_ERROR(OpenZipMember(archive_->file(), member)->Read(0, room.first(member.size)));
  return member.size;
}

absl::StatusOr<std::shared_ptr<const File>> ZippedZarr::Open(const std::string& path,
                                                             Head head) const {
  ABSL_ASSIGN_OR_RETURN(const ZipMember member, Locate(path));
  std::optional<Buffer> whole;
  if (member.size <= kMostInflatedBytes && (member.deflated || head == Head::kWanted)) {
    ABSL_ASSIGN_OR_RETURN(whole, Buffer::Allocate(member.size));
    ABSL_RETURN_IF_ERROR(OpenZipMember(archive_->file(), member)->Read(0, whole->span()));
  } else if (member.deflated) {
    return Unreadable(member.label, "is deflated and has over ", kMostInflatedBytes,
                      " bytes; zip the store without compression");
  }
  return std::make_shared<MemberFile>(path, archive_->file(), member, std::move(whole));
}

absl::StatusOr<std::vector<FolderEntry>> ZippedZarr::List(const std::string& path,
                                                          size_t most) const {
  std::string folder = NameOf(path);
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  std::vector<FolderEntry> entries;
  for (auto node = std::ranges::upper_bound(nodes_, folder);
       node != nodes_.end() && node->starts_with(folder) && entries.size() < most; ++node) {
    const std::string name = node->substr(folder.size(), node->size() - folder.size() - 1);
    if (name.find('/') == name.npos) entries.push_back({name, FolderEntry::kFolder});
  }
  return entries;
}

}  // namespace sumac
