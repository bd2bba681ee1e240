#include "core/formats/tensor_names.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/storage/messages.h"

namespace sumac {

TensorNames::TensorNames(std::string path, Strings names)
    : path_(std::move(path)),
      names_(std::move(names)),
      sorted_(names_.size()),
      shadowed_(names_.size(), true) {
  std::iota(sorted_.rbegin(), sorted_.rend(), 0);
  const auto name_of = [this](uint32_t index) { return names_[index]; };
  std::ranges::stable_sort(sorted_, {}, name_of);
  sorted_.erase(std::ranges::unique(sorted_, {}, name_of).begin(), sorted_.end());
  for (const uint32_t index : sorted_) shadowed_[index] = false;
}

std::optional<size_t> TensorNames::IndexOf(std::string_view name) const {
  const auto found =
      std::ranges::partition_point(sorted_, [&](uint32_t index) { return names_[index] < name; });
  if (found == sorted_.end() || names_[*found] != name) return std::nullopt;
  return *found;
}

absl::StatusOr<size_t> TensorNames::Resolve(std::string_view name) const {
  if (const auto index = IndexOf(name)) return *index;
  if (name.empty() && sorted_.size() == 1) return sorted_[0];
  const std::string label = FileLabel(path_);
  if (sorted_.empty()) return absl::NotFoundError(absl::StrCat(label, " holds no tensors"));
  if (name.empty()) {
    return Unreadable(label, "holds ", sorted_.size(),
                      " tensors, and name is empty; name one of them: ", SomeNames());
  }
  const bool unnamed = sorted_.size() == 1 && IndexOf("");
  return absl::NotFoundError(
      absl::StrCat(label, " has no tensor named ", Quoted(name), "; ",
                   unnamed ? "its one tensor needs no name" : "it has " + SomeNames()));
}

std::string TensorNames::Label(size_t index) const {
  return absl::StrCat("tensor ", Quoted(names_[index]), " of ", FileLabel(path_));
}

std::string TensorLabel(std::string_view path, std::string_view name) {
  return name.empty() ? FileLabel(path)
                      : absl::StrCat("tensor ", Quoted(name), " of ", FileLabel(path));
}

std::vector<std::string> TensorNames::Warnings() const {
  if (sorted_.size() == names_.size()) return {};
  const size_t first = std::find(shadowed_.begin(), shadowed_.end(), true) - shadowed_.begin();
  return {absl::StrCat(FileLabel(path_), " has several tensors of one name, such as ",
                       Quoted(names_[first]), "; only the last of them is read")};
}

std::string TensorNames::SomeNames() const {
  constexpr size_t kEnough = 200;
  std::string text;
  size_t shown = 0;
  for (; shown < sorted_.size() && text.size() < kEnough; ++shown) {
    absl::StrAppend(&text, shown == 0 ? "" : ", ", Quoted(names_[sorted_[shown]]));
  }
  if (shown < sorted_.size()) absl::StrAppend(&text, " and ", sorted_.size() - shown, " more");
  return text;
}

}  // namespace sumac
