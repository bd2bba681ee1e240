#include "core/formats/tensor_table.h"

#include "absl/status/status_macros.h"
#include "core/formats/attributes.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

class ListedTable final : public TensorTable {
 public:
  ListedTable(TensorNames names, std::vector<absl::StatusOr<FileTensor>> tensors, int64_t bytes)
      : TensorTable(std::move(names)), tensors_(std::move(tensors)), bytes_(bytes) {}

  absl::StatusOr<FileTensor> At(size_t index) const override { return tensors_[index]; }
  int64_t memory_bytes() const override { return bytes_; }

 private:
  std::vector<absl::StatusOr<FileTensor>> tensors_;
  int64_t bytes_;
};

class PlainFile final : public TensorFile {
 public:
  explicit PlainFile(std::shared_ptr<const TensorTable> table) : table_(std::move(table)) {
    Warn(table_->warnings());
  }

  bool Visit(Visitor visit) override {
    const TensorNames& names = table_->names();
    for (size_t i = 0; i < names.size(); ++i) {
      if (names.Counts(i) && !visit(names[i], table_->At(i))) return false;
    }
    return true;
  }

  absl::StatusOr<FileTensor> Find(std::string_view name) override {
    ABSL_ASSIGN_OR_RETURN(const size_t index, table_->names().Resolve(name));
    return table_->At(index);
  }

 private:
  std::shared_ptr<const TensorTable> table_;
};

}  // namespace

absl::Status TensorList::Add(const std::string& path, std::string_view name,
                             absl::StatusOr<FileTensor> tensor) {
  constexpr int64_t kTensorBytes = 1024;
  bytes_ += kTensorBytes + 3 * std::ssize(name);
  if (tensor.ok() && tensor->description != nullptr) bytes_ += MemoryOf(*tensor->description);
  names_.Add(AsUtf8(name));
  tensors_.push_back(std::move(tensor));
  return bytes_ <= kMaxDescriptionBytes ? absl::OkStatus() : TooMuchToDescribeError(path);
}

std::shared_ptr<TensorTable> TensorList::Finish(std::string path) && {
  return std::make_shared<ListedTable>(TensorNames(std::move(path), std::move(names_)),
                                       std::move(tensors_), bytes_);
}

std::shared_ptr<TensorTable> TableOfOne(std::string path, FileTensor tensor) {
  TensorList list;
  list.Add(path, "", std::move(tensor)).IgnoreError();
  return std::move(list).Finish(std::move(path));
}

std::unique_ptr<TensorFile> FileOf(std::shared_ptr<const TensorTable> table) {
  return std::make_unique<PlainFile>(std::move(table));
}

}  // namespace sumac
