#include "core/formats/tensor_table.h"

#include "absl/status/status_macros.h"

namespace sumac {
namespace {

class OneTensor final : public TensorTable {
 public:
  OneTensor(TensorNames names, FileTensor tensor)
      : TensorTable(std::move(names)), tensor_(std::move(tensor)) {}

  absl::StatusOr<FileTensor> At(size_t /*index*/) const override { return tensor_; }

 private:
  FileTensor tensor_;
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

std::shared_ptr<TensorTable> TableOfOne(std::string path, FileTensor tensor) {
  Strings names;
  names.Add("");
  return std::make_shared<OneTensor>(TensorNames(std::move(path), std::move(names)),
                                     std::move(tensor));
}

std::unique_ptr<TensorFile> FileOf(std::shared_ptr<const TensorTable> table) {
  return std::make_unique<PlainFile>(std::move(table));
}

}  // namespace sumac
