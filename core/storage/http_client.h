// GET requests to one mount, through libcurl, with their retries.

#ifndef SUMAC_CORE_STORAGE_HTTP_CLIENT_H_
#define SUMAC_CORE_STORAGE_HTTP_CLIENT_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/storage/s3_keys.h"

namespace sumac {

// What a mount has been asked, for the metrics. Each attempt counts.
struct Traffic {
  enum Outcome : uint8_t { kOk, kNotFound, kRetried, kFailed };
  static constexpr std::array kOutcomeNames = {"ok", "not_found", "retried", "failed"};

  std::array<std::atomic<int64_t>, kOutcomeNames.size()> requests{};
  std::atomic<int64_t> bytes = 0;
};

struct HttpRequest {
  std::string url;
  // What messages call the object.
  std::string_view path;
  // Where the body goes.
  std::span<std::byte> room;
  // If set, the bytes from here on are asked for, as many as fit. Else a larger body is an error.
  std::optional<int64_t> offset;
  // If set, the object must still have this tag.
  std::string_view etag;
};

struct HttpReply {
  // The bytes that are in the room, and in the whole object.
  int64_t size = 0;
  int64_t object_size = 0;
  // Either may be empty.
  std::string etag;
  std::string last_modified;
};

// Thread-safe. Requests wait on the calling thread, and heed its StopScope.
class HttpClient {
 public:
  // Redirects are followed only to URLs that begin with `base`. With `keys`, requests are signed
  // for S3 in `region`.
  HttpClient(std::string mount, std::string base, std::unique_ptr<S3Keys> keys, std::string region);

  // Fails with NotFound only for a 404; with PermissionDenied for a refusal; with
  // FailedPrecondition for an object that has changed or a server that cannot serve us; and with
  // Unavailable once trying again has not helped.
  absl::StatusOr<HttpReply> Get(const HttpRequest& request) const;

  const std::string& base() const { return base_; }
  const Traffic& traffic() const { return traffic_; }
  // Words an error of the object at `path`.
  absl::Status Error(absl::StatusCode code, std::string_view path, std::string_view what) const;

 private:
  class Transfer;

  std::string mount_;
  std::string base_;
  std::unique_ptr<S3Keys> keys_;
  std::string region_;
  // The file of the authorities to trust; empty for libcurl's own.
  std::string authorities_;
  mutable Traffic traffic_;
};

// `text` with all but letters, digits and "-._~" percent-encoded.
std::string UrlEncoded(std::string_view text);

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_HTTP_CLIENT_H_
