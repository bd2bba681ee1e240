// The tensors in a file of any format, in a Zarr store, in the shards that an index.json names, or
// in a model's folder.
//
//   ABSL_ASSIGN_OR_RETURN(auto file, TensorFile::Open({.storage = root}, "model.safetensors"));
//   ABSL_ASSIGN_OR_RETURN(FileTensor tensor, file->Find("wte.weight"));
//   ABSL_ASSIGN_OR_RETURN(ResolvedQuery resolved, Resolve(BlockOf(tensor), query));

#ifndef SUMAC_CORE_FORMATS_TENSOR_FILE_H_
#define SUMAC_CORE_FORMATS_TENSOR_FILE_H_

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/formats/file_tensor.h"
#include "core/storage/storage.h"

namespace sumac {

struct TensorEntry {
  // Valid UTF-8. Empty for the tensor of a .npy file.
  std::string name;
  // Or why this tensor cannot be read.
  absl::StatusOr<TensorSpec> spec;
};

class DirectoryCache;

// A limit on the time that opening files may take on a thread that has other work.
struct Hurry {
  std::chrono::steady_clock::time_point until;
  // Else a large directory is not even begun.
  bool slow_is_fine = false;
  // Set when something was left unopened for lack of time. Nothing that was found counts then.
  bool gave_up = false;

  // Sets `gave_up` if the time has passed, and returns that.
  bool IsOver() { return gave_up = gave_up || std::chrono::steady_clock::now() > until; }
  // Whether to begin on a directory. If not, sets `gave_up` and fails with Aborted.
  absl::Status Allow(bool quick) {
    gave_up = IsOver() || !(quick || slow_is_fine);
    return gave_up ? absl::AbortedError("the file takes long to open") : absl::OkStatus();
  }
};

// Where files are, and how to open them. What it points to must outlive the files.
struct OpenOptions {
  std::shared_ptr<const Storage> storage = LocalStorage();
  DirectoryCache* cache = nullptr;
  Hurry* hurry = nullptr;
  // The tensor that is about to be asked for, if that is known. It may spare a round trip.
  std::string wanted;
};

// One user's way to a file's tensors. Not thread-safe, and every call may wait for the disk. The
// sources that it gives outlive it.
class TensorFile {
 public:
  // Tells the format by content, and reads only headers. Fails as Storage::OpenFile does, and with
  // InvalidArgument, naming the cause, for a damaged file or one of another format. Messages name
  // `path` as it was given.
  static absl::StatusOr<std::unique_ptr<TensorFile>> Open(const OpenOptions& options,
                                                          const std::string& path);

  virtual ~TensorFile() = default;

  // Shows every tensor, or why it cannot be read: in the file's order, shard by shard. Stops once
  // `visit` returns false, and then returns false too.
  using Visitor = absl::FunctionRef<bool(std::string_view name, const absl::StatusOr<FileTensor>&)>;
  virtual bool Visit(Visitor visit) = 0;
  std::vector<TensorEntry> List();

  // `name` may be empty if the file holds one tensor, and is InvalidArgument if it holds more.
  // Fails with NotFound, naming some that exist, or with the reason that List gives.
  virtual absl::StatusOr<FileTensor> Find(std::string_view name) = 0;

  // Each tells of data that a reader would miss, such as bytes that belong to no tensor. They are
  // few and short. A shard's appear when it is opened, so they are complete only after List.
  const std::vector<std::string>& warnings() const { return warnings_; }

  void Warn(std::string warning);
  void Warn(std::span<const std::string> warnings);

 private:
  std::vector<std::string> warnings_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_TENSOR_FILE_H_
