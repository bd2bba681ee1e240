#include "server/handlers/file_access.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac::server {

absl::StatusOr<TensorFile*> FileAccess::Open(const std::string& path) {
  if (file_ != nullptr && path == path_) return file_.get();
  Close();
  Runtime& runtime = call_.runtime();
  if (!runtime.data_root) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the file '", path, "' was asked for, but the server has no data root; start it with ",
        "--data-root, or send the tensor"));
  }
  ABSL_ASSIGN_OR_RETURN(
      file_, TensorFile::Open({&*runtime.data_root, &runtime.directories, &hurry_}, path));
  path_ = path;
  return file_.get();
}

}  // namespace sumac::server
