// The tensors in a .npy, .npz or .safetensors file, in the shards that an index.json names, or in a
// model's folder.
//
//   ABSL_ASSIGN_OR_RETURN(auto file, TensorFile::Open(root, "model.safetensors"));
//   ABSL_ASSIGN_OR_RETURN(FileTensor tensor, file->Find("wte.weight"));
//   ABSL_ASSIGN_OR_RETURN(FileReduction job, PrepareReduction(tensor, slices, reduction));

#ifndef SUMAC_CORE_FILES_TENSOR_FILE_H_
#define SUMAC_CORE_FILES_TENSOR_FILE_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/files/data_root.h"
#include "core/files/file_tensor.h"

namespace sumac {

struct TensorEntry {
  // Valid UTF-8. Empty for the tensor of a .npy file.
  std::string name;
  // Or why this tensor cannot be read.
  absl::StatusOr<TensorSpec> spec;
};

// Not thread-safe, and every call may wait for the disk. The sources that it gives outlive it.
class TensorFile {
 public:
  // Tells the format by content, and reads only headers. Fails as DataRoot::OpenFile does, and with
  // InvalidArgument, naming the cause, for a damaged file or one of another format. Messages name
  // `path` as it was given. `root` must outlive the result.
  static absl::StatusOr<std::unique_ptr<TensorFile>> Open(const DataRoot& root,
                                                          const std::string& path);
  // The same for any path of this machine.
  static absl::StatusOr<std::unique_ptr<TensorFile>> OpenLocal(const std::string& path);

  virtual ~TensorFile() = default;

  // Every tensor, in the file's order, shard by shard.
  virtual std::vector<TensorEntry> List() = 0;

  // `name` may be empty if the file holds one tensor, and is InvalidArgument if it holds more.
  // Fails with NotFound, naming some that exist, or with the reason that List gives.
  virtual absl::StatusOr<FileTensor> Find(std::string_view name) = 0;

  // The paths of the other files that this one names.
  virtual std::vector<std::string> Shards() const { return {}; }

  // Each tells of data that a reader would miss, such as bytes that belong to no tensor. They are
  // few and short. A shard's appear when it is opened, so they are complete only after List.
  const std::vector<std::string>& warnings() const { return warnings_; }

  void Warn(std::string warning);

 private:
  std::vector<std::string> warnings_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_FILES_TENSOR_FILE_H_
