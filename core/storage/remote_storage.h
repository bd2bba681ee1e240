// The objects under one URL, in S3 or on a web server.

#ifndef SUMAC_CORE_STORAGE_REMOTE_STORAGE_H_
#define SUMAC_CORE_STORAGE_REMOTE_STORAGE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/http_client.h"
#include "core/storage/storage.h"

namespace sumac {

// A path that leads out of that URL is PermissionDenied. Only S3 can list.
class RemoteStorage final : public Storage {
 public:
  // `url` is s3://BUCKET/PREFIX or http(s)://HOST/PREFIX. S3 takes its endpoint, region and keys
  // from the environment. Asks no server. Fails with InvalidArgument.
  static absl::StatusOr<std::shared_ptr<const RemoteStorage>> At(const std::string& mount,
                                                                 const std::string& url);

  absl::StatusOr<int64_t> ReadAll(const std::string& path,
                                  std::span<std::byte> room) const override;
  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                size_t most) const override;
  bool remote() const override { return true; }

  const Traffic& traffic() const { return client_->traffic(); }

 private:
  absl::StatusOr<std::shared_ptr<const File>> Open(const std::string& path,
                                                   Head head) const override;
  absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& path) const;
  absl::StatusOr<std::string> UrlOf(const std::string& path) const;

  std::shared_ptr<const HttpClient> client_;
  // For S3: the bucket's URL, and what the keys begin with, which is empty or ends with a slash.
  std::string bucket_url_;
  std::string prefix_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_REMOTE_STORAGE_H_
