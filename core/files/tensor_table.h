// A TensorFile that knows its tensors' names once it is open.

#ifndef SUMAC_CORE_FILES_TENSOR_TABLE_H_
#define SUMAC_CORE_FILES_TENSOR_TABLE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/files/tensor_file.h"

namespace sumac {

class TensorTable : public TensorFile {
 public:
  std::vector<TensorEntry> List() override;
  absl::StatusOr<FileTensor> Find(std::string_view name) override;

  // In the file's order. Of equal names only the last counts, as in Python, with a warning.
  const std::vector<std::string>& names() const { return names_; }

 protected:
  TensorTable(std::string path, std::vector<std::string> names);

  const std::string& path() const { return path_; }
  std::optional<size_t> IndexOf(std::string_view name) const;
  // What messages call the tensor `names()[index]`.
  std::string Label(size_t index) const;

  static TensorEntry EntryOf(std::string name, absl::StatusOr<FileTensor> tensor);

 private:
  // The tensor called `names()[index]`.
  virtual absl::StatusOr<FileTensor> At(size_t index) = 0;

  std::string SomeNames() const;

  std::string path_;
  std::vector<std::string> names_;
  // The indices into `names_` that count, sorted by name.
  std::vector<size_t> sorted_;
};

using FileOpener =
    std::function<absl::StatusOr<std::unique_ptr<TensorTable>>(const std::string& path)>;

// A file of one tensor, which has no name.
class SingleTensor final : public TensorTable {
 public:
  SingleTensor(std::string path, FileTensor tensor)
      : TensorTable(std::move(path), {""}), tensor_(std::move(tensor)) {}

 private:
  absl::StatusOr<FileTensor> At(size_t /*index*/) override { return tensor_; }

  FileTensor tensor_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_TENSOR_TABLE_H_
