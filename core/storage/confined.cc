#include "core/storage/confined.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "core/storage/data_root.h"

namespace sumac {
namespace {

// For a storage without links, where a path's text says where it leads.
class ConfinedByName final : public Storage {
 public:
  ConfinedByName(std::shared_ptr<const Storage> inner, AllowedPaths allowed)
      : inner_(std::move(inner)), allowed_(std::move(allowed)) {}

  absl::StatusOr<int64_t> ReadAll(const std::string& path,
                                  std::span<std::byte> room) const override {
    ABSL_RETURN_IF_ERROR(Check(path));
    return inner_->ReadAll(path, room);
  }
  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                size_t most) const override {
    ABSL_RETURN_IF_ERROR(Check(path));
    return inner_->List(path, most);
  }
  bool remote() const override { return inner_->remote(); }

 private:
  absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path,
                                                   Head head) const override {
    ABSL_RETURN_IF_ERROR(Check(path));
    return inner_->OpenFile(path, head);
  }

  absl::Status Check(const std::string& path) const {
    const std::vector<std::string> names = AllowedPaths::NamesIn(path);
    // Web servers differ in what they take for a step up: "..", "..;" and "a\..".
    const auto may_ascend = [](const std::string& name) {
      return name.starts_with("..") || absl::StrContains(name, "\\..");
    };
    return allowed_.Hold(names) && std::ranges::none_of(names, may_ascend)
               ? absl::OkStatus()
               : AllowedPaths::Refusal(path);
  }

  std::shared_ptr<const Storage> inner_;
  AllowedPaths allowed_;
};

}  // namespace

std::shared_ptr<const Storage> Confine(std::shared_ptr<const Storage> storage,
                                       AllowedPaths allowed) {
  if (const auto* const folder = dynamic_cast<const DataRoot*>(storage.get())) {
    return folder->Within(std::move(allowed));
  }
  return std::make_shared<ConfinedByName>(std::move(storage), std::move(allowed));
}

}  // namespace sumac
