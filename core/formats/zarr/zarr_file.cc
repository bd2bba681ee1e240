#include "core/formats/zarr/zarr_file.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/formats/format.h"
#include "core/formats/tensor_names.h"
#include "core/formats/zarr/chunks.h"
#include "core/storage/messages.h"
#include "core/storage/waiting.h"

namespace sumac {
namespace zarr {
namespace {

// What parsing makes of a document takes some ten times as much.
constexpr int64_t kMostDocumentBytes = 8 << 20;
constexpr size_t kMostNodes = 100'000;
// A link may lead back up.
constexpr int64_t kMostGroupDepth = 32;
constexpr size_t kNodesAtOnce = 8;

struct Document {
  std::string text;
  // Empty if it would not tell of a change.
  std::string version;
};

absl::StatusOr<Document> ReadDocument(const Storage& storage, const std::string& path,
                                      Hurry* hurry) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, storage.OpenFile(path));
  if (file->size() > kMostDocumentBytes) {
    return Unreadable(FileLabel(path), "has ", file->size(),
                      " bytes; the most for Zarr's metadata is ", kMostDocumentBytes);
  }
  if (hurry != nullptr) {
    ABSL_RETURN_IF_ERROR(hurry->Allow(/*quick=*/file->size() <= kQuickBytes / 4));
  }
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadString(*file, 0, file->size()));
  return Document{std::move(text), file->settled() ? file->version() : ""};
}

// The documents of one folder, which may be an array or a group of either version.
struct Node {
  enum Key : uint8_t { kNode, kArray, kAttributes, kGroup };
  static constexpr std::array kKeys = {"zarr.json", ".zarray", ".zattrs", ".zgroup"};

  // NotFound if it is neither. S3 may refuse what is absent, so only what is needed must be there.
  absl::Status status() const {
    if (documents[kNode].ok()) return absl::OkStatus();
    absl::Status status = documents[kNode].status();
    const bool absent = absl::IsNotFound(status) || absl::IsPermissionDenied(status);
    if (absent && (documents[kArray].ok() || documents[kGroup].ok())) return absl::OkStatus();
    for (const Key key : {kArray, kGroup}) {
      if (absl::IsNotFound(status)) status = documents[key].status();
    }
    return status;
  }

  std::string name;
  std::array<absl::StatusOr<Document>, kKeys.size()> documents;
};

// Whether it stays within its store.
bool IsName(std::string_view name) {
  const auto names = absl::StrSplit(name, '/');
  return IsUtf8(name) && std::none_of(names.begin(), names.end(), [](std::string_view each) {
           return each.empty() || each == "." || each == "..";
         });
}

class ZarrFile final : public TensorFile {
 public:
  ZarrFile(const OpenOptions& options, std::string path)
      : storage_(options.storage),
        hurry_(storage_->remote() ? nullptr : options.hurry),
        path_(std::move(path)) {
    std::vector<std::string> names = {""};
    if (storage_->remote() && IsName(options.wanted)) names.emplace_back(options.wanted);
    first_nodes_ = ReadNodes(names);
  }

  const Node& top() const { return first_nodes_.front(); }

  bool Visit(Visitor visit) override {
    const absl::StatusOr<std::optional<FileTensor>> array = ArrayOf(top());
    if (!array.ok()) return visit("", array.status());
    if (*array) return visit("", **array);
    const absl::StatusOr<bool> whole = Walk(visit);
    return whole.ok() ? *whole : visit("", whole.status());
  }

  absl::StatusOr<FileTensor> Find(std::string_view name) override {
    name = absl::StripPrefix(name, "/");
    if (name.empty() || IsName(name)) {
      const auto known = std::ranges::find(first_nodes_, name, &Node::name);
      const Node node =
          known != first_nodes_.end() ? *known : ReadNodes({std::string(name)}).front();
      if (!absl::IsNotFound(node.status())) {
        ABSL_ASSIGN_OR_RETURN(std::optional<FileTensor> array, ArrayOf(node));
        if (array) return *std::move(array);
      }
    }
    Strings names;
    std::optional<absl::StatusOr<FileTensor>> last;
    Visit([&](std::string_view each, const absl::StatusOr<FileTensor>& tensor) {
      if (tensor.ok() || !each.empty()) names.Add(each);
      last = tensor;
      return true;
    });
    // The arrays could not be listed.
    if (names.size() == 0 && last) {
      if (name.empty()) return *last;
      return absl::NotFoundError(
          absl::StrCat(FileLabel(path_), " has no tensor named ", Quoted(name)));
    }
    ABSL_RETURN_IF_ERROR(TensorNames(path_, std::move(names)).Resolve(name).status());
    return name.empty() ? *last
                        : Unreadable(TensorLabel(path_, name), "is listed, but has no metadata");
  }

 private:
  std::string PathOf(std::string_view name, std::string_view key = "") const {
    return JoinPath(JoinPath(path_, name), key);
  }

  // From a remote storage all at once, so that it takes one round trip.
  std::vector<Node> ReadNodes(const std::vector<std::string>& names) const {
    constexpr size_t kKeys = Node::kKeys.size();
    std::vector<Node> nodes(names.size());
    const size_t count = names.size() * kKeys;
    ForEachAtOnce(count, storage_->remote() ? count : 1, [&](size_t i) {
      nodes[i / kKeys].documents[i % kKeys] =
          ReadDocument(*storage_, PathOf(names[i / kKeys], Node::kKeys[i % kKeys]), hurry_);
    });
    for (size_t i = 0; i < names.size(); ++i) nodes[i].name = names[i];
    return nodes;
  }

  // Nothing for a group.
  absl::StatusOr<std::optional<FileTensor>> ArrayOf(const Node& node) const {
    ABSL_RETURN_IF_ERROR(node.status());
    const std::string label = TensorLabel(path_, node.name);
    const auto& [node_json, array, attributes, group] = node.documents;
    std::optional<ArrayMetadata> metadata;
    if (node_json.ok()) {
      ABSL_ASSIGN_OR_RETURN(metadata, ParseVersion3(node_json->text, label));
    } else if (array.ok()) {
      if (!attributes.ok() && !absl::IsNotFound(attributes.status())) return attributes.status();
      ABSL_ASSIGN_OR_RETURN(
          metadata, ParseVersion2(array->text, attributes.ok() ? attributes->text : "{}", label));
    }
    if (!metadata) return std::nullopt;
    // An array that is deleted or written anew would else be taken for fill.
    const Node::Key key = node_json.ok() ? Node::kNode : Node::kArray;
    const auto verify = [storage = storage_, path = PathOf(node.name, Node::kKeys[key]),
                         version = node.documents[key]->version,
                         hash = std::hash<std::string>()(node.documents[key]->text)] {
      const absl::StatusOr<Document> now = ReadDocument(*storage, path, nullptr);
      if (!now.ok() && !absl::IsNotFound(now.status())) return now.status();
      const bool same = now.ok() && (version.empty() || now->version == version) &&
                        std::hash<std::string>()(now->text) == hash;
      return same ? absl::OkStatus() : ChangedError(path);
    };
    return TensorOf(*std::move(metadata), storage_, PathOf(node.name), verify);
  }

  // Of what may be arrays or groups.
  absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& group) const {
    ABSL_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries,
                          storage_->List(PathOf(group), kMostNodes + 1));
    std::vector<std::string> names;
    for (const auto& [name, kind] : entries) {
      if (kind != FolderEntry::kFile && IsName(name)) names.push_back(JoinPath(group, name));
    }
    if (entries.size() > kMostNodes) return TooManyError();
    std::ranges::sort(names);
    return names;
  }

  absl::StatusOr<std::vector<std::string>> ConsolidatedNames(const absl::Status& unlisted) const {
    const auto& inline_json = top().documents[Node::kNode];
    const absl::StatusOr<Document> document =
        inline_json.ok() ? inline_json : ReadDocument(*storage_, PathOf(".zmetadata"), hurry_);
    std::optional<std::vector<std::string>> names;
    if (document.ok()) {
      ABSL_ASSIGN_OR_RETURN(names, ParseConsolidated(document->text, FileLabel(path_)));
    } else if (!absl::IsNotFound(document.status())) {
      return document.status();
    }
    if (!names) {
      return absl::Status(
          unlisted.code(),
          absl::StrCat(unlisted.message(), "; consolidate the store's metadata, or name an array"));
    }
    std::erase_if(*names, [](const std::string& name) { return !IsName(name); });
    return *std::move(names);
  }

  absl::Status TooManyError() const {
    return Unreadable(FileLabel(path_), "has over ", kMostNodes,
                      " arrays and groups, or groups over ", kMostGroupDepth,
                      " deep; name one of them");
  }

  // Visits the arrays under the top group, the shallower first. Gives false if `visit` does.
  absl::StatusOr<bool> Walk(Visitor visit) const {
    absl::StatusOr<std::vector<std::string>> first = NamesIn("");
    const bool listed = first.ok();
    if (absl::IsFailedPrecondition(first.status()) || absl::IsPermissionDenied(first.status()))
      first = ConsolidatedNames(first.status());
    ABSL_ASSIGN_OR_RETURN(std::vector<std::string> names, std::move(first));
    for (size_t done = 0; done < names.size();) {
      ABSL_RETURN_IF_ERROR(hurry_ == nullptr ? StopScope::Check() : hurry_->Allow(/*quick=*/true));
      const size_t end = std::min(done + kNodesAtOnce, names.size());
      for (const Node& node :
           ReadNodes({names.data() + std::exchange(done, end), names.data() + end})) {
        if (absl::IsNotFound(node.status())) continue;
        const absl::StatusOr<std::optional<FileTensor>> array = ArrayOf(node);
        if (!array.ok() || *array) {
          if (!visit(node.name, array.ok() ? absl::StatusOr<FileTensor>(**array) : array.status()))
            return false;
        } else if (listed) {
          ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> more, NamesIn(node.name));
          names.insert(names.end(), more.begin(), more.end());
          if (names.size() > kMostNodes || std::ranges::count(node.name, '/') >= kMostGroupDepth)
            return TooManyError();
        }
      }
    }
    return true;
  }

  const std::shared_ptr<const Storage> storage_;
  Hurry* const hurry_;
  const std::string path_;
  // The top one, and perhaps the one that is wanted.
  std::vector<Node> first_nodes_;
};

}  // namespace
}  // namespace zarr

absl::StatusOr<std::unique_ptr<TensorFile>> OpenZarr(const OpenOptions& options,
                                                     const std::string& path) {
  auto file = std::make_unique<zarr::ZarrFile>(options, path);
  ABSL_RETURN_IF_ERROR(file->top().status());
  return file;
}

}  // namespace sumac
