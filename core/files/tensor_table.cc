#include "core/files/tensor_table.h"

#include <algorithm>
#include <numeric>

#include "core/files/messages.h"

namespace sumac {

TensorTable::TensorTable(std::string path, std::vector<std::string> names)
    : path_(std::move(path)), names_(std::move(names)), sorted_(names_.size()) {
  std::iota(sorted_.rbegin(), sorted_.rend(), 0);
  const auto name_of = [this](size_t index) -> std::string_view { return names_[index]; };
  std::ranges::stable_sort(sorted_, {}, name_of);
  if (const auto twice = std::ranges::adjacent_find(sorted_, {}, name_of); twice != sorted_.end()) {
    Warn(absl::StrCat(FileLabel(path_), " has several tensors of one name, such as ",
                      Quoted(names_[*twice]), "; only the last of them is read"));
  }
  sorted_.erase(std::ranges::unique(sorted_, {}, name_of).begin(), sorted_.end());
}

std::vector<TensorEntry> TensorTable::List() {
  std::vector<TensorEntry> entries;
  entries.reserve(sorted_.size());
  for (size_t index = 0; index < names_.size(); ++index) {
    if (IndexOf(names_[index]) == index) entries.push_back(EntryOf(names_[index], At(index)));
  }
  return entries;
}

absl::StatusOr<FileTensor> TensorTable::Find(std::string_view name) {
  if (const auto index = IndexOf(name)) return At(*index);
  if (name.empty() && sorted_.size() == 1) return At(sorted_[0]);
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

TensorEntry TensorTable::EntryOf(std::string name, absl::StatusOr<FileTensor> tensor) {
  if (!tensor.ok()) return {std::move(name), tensor.status()};
  return {std::move(name), std::move(tensor->spec)};
}

std::string TensorTable::Label(size_t index) const {
  return absl::StrCat("tensor ", Quoted(names_[index]), " of ", FileLabel(path_));
}

std::optional<size_t> TensorTable::IndexOf(std::string_view name) const {
  const auto found =
      std::ranges::partition_point(sorted_, [&](size_t index) { return names_[index] < name; });
  if (found == sorted_.end() || names_[*found] != name) return std::nullopt;
  return *found;
}

std::string TensorTable::SomeNames() const {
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
