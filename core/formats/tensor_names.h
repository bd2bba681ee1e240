// The names of a file's tensors, in little more memory than their letters take.

#ifndef SUMAC_CORE_FORMATS_TENSOR_NAMES_H_
#define SUMAC_CORE_FORMATS_TENSOR_NAMES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sumac {

// A list of strings, of under 4 GiB in all.
class Strings {
 public:
  void Add(std::string_view text) {
    letters_ += text;
    ends_.push_back(letters_.size());
  }

  std::string_view operator[](size_t index) const {
    const size_t begin = index == 0 ? 0 : ends_[index - 1];
    return std::string_view(letters_).substr(begin, ends_[index] - begin);
  }
  size_t size() const { return ends_.size(); }
  int64_t memory_bytes() const { return std::ssize(letters_) + 4 * std::ssize(ends_); }

 private:
  std::string letters_;
  std::vector<uint32_t> ends_;
};

// In the file's order. Of equal names only the last counts, as in Python. Thread-safe.
class TensorNames {
 public:
  TensorNames(std::string path, Strings names);

  const std::string& path() const { return path_; }
  size_t size() const { return names_.size(); }
  std::string_view operator[](size_t index) const { return names_[index]; }
  // Whether no later tensor has the same name.
  bool Counts(size_t index) const { return !shadowed_[index]; }

  std::optional<size_t> IndexOf(std::string_view name) const;
  // The same for a caller's name, with the rules and the errors of TensorFile::Find.
  absl::StatusOr<size_t> Resolve(std::string_view name) const;

  // What messages call that tensor.
  std::string Label(size_t index) const;
  // One, if several tensors share a name.
  std::vector<std::string> Warnings() const;

  int64_t memory_bytes() const { return names_.memory_bytes() + 4 * std::ssize(sorted_); }

 private:
  std::string SomeNames() const;

  std::string path_;
  Strings names_;
  // The indices that count, sorted by name.
  std::vector<uint32_t> sorted_;
  std::vector<bool> shadowed_;
};

// What messages call a tensor. One without a name is called as its file is.
std::string TensorLabel(std::string_view path, std::string_view name);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_TENSOR_NAMES_H_
