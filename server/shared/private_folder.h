// The folder of a server that belongs to one program: its socket and its shared memory.

#ifndef SUMAC_SERVER_SHARED_PRIVATE_FOLDER_H_
#define SUMAC_SERVER_SHARED_PRIVATE_FOLDER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/storage/file.h"

namespace sumac::server {

// Only its owner may enter it. It is deleted with all that it holds when this is destroyed.
class PrivateFolder {
 public:
  // Makes one in `parent`, and deletes those that killed servers have left there. Fails with
  // InvalidArgument.
  static absl::StatusOr<std::unique_ptr<PrivateFolder>> In(const std::string& parent);
  ~PrivateFolder();

  const std::string& path() const { return path_; }

 private:
  PrivateFolder(std::string path, Descriptor lock);

  std::string path_;
  Descriptor lock_;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_SHARED_PRIVATE_FOLDER_H_
