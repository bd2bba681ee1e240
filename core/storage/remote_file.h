// An object that is read in ranges over HTTP.

#ifndef SUMAC_CORE_STORAGE_REMOTE_FILE_H_
#define SUMAC_CORE_STORAGE_REMOTE_FILE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/storage/http_client.h"
#include "core/storage/storage.h"

namespace sumac {

// Takes one request. Every later read fails with FailedPrecondition if the object is no longer the
// one that was opened. Small reads, such as those of headers, share a cache of 32 MiB.
absl::StatusOr<std::shared_ptr<const File>> OpenRemoteFile(std::shared_ptr<const HttpClient> client,
                                                           const std::string& url,
                                                           const std::string& path,
                                                           Storage::Head head);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_REMOTE_FILE_H_
