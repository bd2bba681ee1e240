// Keeps the server's certificates and tokens equal to their files.

#ifndef SUMAC_SERVER_ACCESS_ACCESS_H_
#define SUMAC_SERVER_ACCESS_ACCESS_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "grpcpp/security/server_credentials.h"
#include "proto/credentials.h"
#include "server/runtime.h"

namespace sumac::server {

// For one thread.
class Access {
 public:
  // Reads the files that the flags of `runtime` name, and fills its tokens. It must outlive the
  // result. Fails, naming the flag and the file, if one cannot be read or used.
  static absl::StatusOr<Access> Load(Runtime& runtime);

  // For the gRPC port.
  const std::shared_ptr<grpc::ServerCredentials>& credentials() const { return credentials_; }

  // Takes up files that have changed, once two calls in a row have found them the same, so that a
  // half-written one is never used. Logs those that it cannot use, and keeps what it had.
  void Reload();

 private:
  struct Path {
    std::string_view flag;
    std::string path;
  };
  using Files = std::vector<CredentialFile>;
  using Apply = std::function<absl::Status(const Files&)>;

  // Files that are checked and replaced together.
  struct Group {
    std::vector<Path> paths;
    Apply apply;
    absl::StatusOr<Files> last_read;
    absl::StatusOr<Files> last_tried;
    bool failed = false;
  };

  explicit Access(Runtime& runtime) : runtime_(&runtime) {}

  static absl::StatusOr<Files> Read(const std::vector<Path>& paths);
  absl::Status Watch(std::vector<Path> paths, Apply apply);
  absl::Status LoadTls();

  Runtime* runtime_;
  std::shared_ptr<grpc::ServerCredentials> credentials_ = grpc::InsecureServerCredentials();
  std::vector<Group> groups_;
};

// Logs a warning if other machines can reach the server, and either anyone may call it or its
// tokens travel unencrypted. Logs another if its shared memory is that of all programs.
void WarnIfExposed(const Runtime& runtime);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ACCESS_ACCESS_H_
