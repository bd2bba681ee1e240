// What the header of one file says of its tensors. Calls that use the file share it.

#ifndef SUMAC_CORE_FORMATS_TENSOR_TABLE_H_
#define SUMAC_CORE_FORMATS_TENSOR_TABLE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/file_tensor.h"
#include "core/formats/tensor_file.h"
#include "core/formats/tensor_names.h"

namespace sumac {

// Thread-safe, once it is const.
class TensorTable {
 public:
  virtual ~TensorTable() = default;

  const TensorNames& names() const { return names_; }
  // The tensor called `names()[index]`, with a source of its own.
  virtual absl::StatusOr<FileTensor> At(size_t index) const = 0;

  // As TensorFile's.
  const std::vector<std::string>& warnings() const { return warnings_; }
  void Warn(std::string warning) { warnings_.push_back(std::move(warning)); }

  // About what it holds.
  virtual int64_t memory_bytes() const { return names_.memory_bytes(); }

 protected:
  explicit TensorTable(TensorNames names)
      : names_(std::move(names)), warnings_(names_.Warnings()) {}

 private:
  TensorNames names_;
  std::vector<std::string> warnings_;
};

// The table of a file that holds one tensor, which has no name. Its source must be thread-safe.
std::shared_ptr<TensorTable> TableOfOne(std::string path, FileTensor tensor);

// A table of tensors that are all made beforehand. Their sources must be thread-safe.
class TensorList {
 public:
  // Fails with InvalidArgument once the list takes more memory than a file's directory may.
  absl::Status Add(const std::string& path, std::string_view name,
                   absl::StatusOr<FileTensor> tensor);
  std::shared_ptr<TensorTable> Finish(std::string path) &&;

 private:
  Strings names_;
  std::vector<absl::StatusOr<FileTensor>> tensors_;
  int64_t bytes_ = 0;
};

// The tensors of one table.
std::unique_ptr<TensorFile> FileOf(std::shared_ptr<const TensorTable> table);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_TENSOR_TABLE_H_
