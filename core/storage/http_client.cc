#include "core/storage/http_client.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"
#include "core/storage/storage.h"
#include "core/storage/waiting.h"
#include "pugixml.hpp"

namespace sumac {
namespace {

using absl::StatusCode;

// The pauses between them double from the first, and add up to about three seconds.
constexpr int kAttempts = 7;
constexpr std::chrono::milliseconds kFirstPause(50);
constexpr int kMostRedirects = 5;
constexpr long kConnectSeconds = 10;
constexpr long kSilentSeconds = 30;
constexpr size_t kMostErrorBytes = 4096;
// A server that ignores ranges sends all that lies before each. This much of it is put up with.
constexpr int64_t kMostSkippedBytes = 64 << 20;

std::string FindAuthorities() {
  for (const char* variable : {"AWS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string path = Environment(variable); !path.empty()) return path;
  }
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

// Each thread keeps its connections.
struct Handles {
  ~Handles() {
    curl_easy_cleanup(easy);
    curl_multi_cleanup(multi);
  }

  CURLM* multi = curl_multi_init();
  CURL* easy = curl_easy_init();
};

}  // namespace

// One attempt.
class HttpClient::Transfer {
 public:
  Transfer(const HttpClient& client, const HttpRequest& request, const std::string& url)
      : client_(client), request_(request) {
    curl_easy_reset(easy_);
    Set(CURLOPT_URL, url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_USERAGENT, "sumac");
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
    Set(CURLOPT_BUFFERSIZE, 128L << 10);
    Set(CURLOPT_WRITEFUNCTION, &OnBody);
    Set(CURLOPT_WRITEDATA, this);
    if (!client.authorities_.empty()) Set(CURLOPT_CAINFO, client.authorities_.c_str());
    if (request.offset) {
      AddHeader(absl::StrCat("Range: bytes=", *request.offset, "-",
                             *request.offset + std::ssize(request.room) - 1));
    }
    // A weak tag never matches.
    if (request.etag.starts_with('"')) AddHeader(absl::StrCat("If-Match: ", request.etag));
    if (const auto keys = client.keys_ == nullptr ? S3Keys::Keys() : client.keys_->Get();
        !keys.id.empty()) {
      Set(CURLOPT_AWS_SIGV4, absl::StrCat("aws:amz:", client.region_, ":s3").c_str());
      Set(CURLOPT_USERNAME, keys.id.c_str());
      Set(CURLOPT_PASSWORD, keys.secret.c_str());
      if (!keys.session_token.empty()) AddHeader("x-amz-security-token: " + keys.session_token);
    }
    Set(CURLOPT_HTTPHEADER, headers_);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl_slist_free_all(headers_); }

  // Unavailable means that another attempt may help.
  absl::StatusOr<HttpReply> Run() {
    ABSL_ASSIGN_OR_RETURN(const CURLcode ended, Perform());
    ABSL_RETURN_IF_ERROR(refusal_);
    if (ended != CURLE_OK && !had_enough_) {
      const bool lasting =
          ended == CURLE_PEER_FAILED_VERIFICATION || ended == CURLE_SSL_CACERT_BADFILE;
      return Error(lasting ? StatusCode::kFailedPrecondition : StatusCode::kUnavailable,
                   "could not be read: ", curl_easy_strerror(ended));
    }
    if (!begun_) {
      ABSL_RETURN_IF_ERROR(Begin());
    }
    // No range fits an empty object.
    if (code_ == 416 && request_.offset == 0 && request_.etag.empty()) return HttpReply();
    if (code_ != 200 && code_ != 206) return Refusal();
    if (!request_.offset) reply_.object_size = reply_.size;
    const int64_t due =
        std::min(std::ssize(request_.room), reply_.object_size - request_.offset.value_or(0));
    if (reply_.size < due) return Error(StatusCode::kUnavailable, "came with too few bytes");
    return reply_;
  }

  // Empty unless the server has sent us elsewhere.
  std::string_view redirect() const {
    char* url = nullptr;
    if (code_ / 100 == 3) curl_easy_getinfo(easy_, CURLINFO_REDIRECT_URL, &url);
    return absl::NullSafeStringView(url);
  }

 private:
  static Handles& ThreadHandles() {
    thread_local Handles handles;
    return handles;
  }

  template <class Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(easy_, option, value);
  }

  void AddHeader(const std::string& line) { headers_ = curl_slist_append(headers_, line.c_str()); }

  std::string_view Header(const char* name) const {
    curl_header* header = nullptr;
    return curl_easy_header(easy_, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                    : "";
  }

  template <class... Parts>
  absl::Status Error(StatusCode code, const Parts&... what) const {
    return client_.Error(code, request_.path, absl::StrCat(what...));
  }

  // curl_easy_perform would look at the stop signal only once a second.
  absl::StatusOr<CURLcode> Perform() {
    constexpr int kPollMilliseconds = 20;
    CURLM* const multi = ThreadHandles().multi;
    curl_multi_add_handle(multi, easy_);
    absl::Status stopped;
    for (int running = 0; curl_multi_perform(multi, &running) == CURLM_OK && running > 0 &&
                          (stopped = StopScope::Check()).ok();) {
      curl_multi_poll(multi, nullptr, 0, kPollMilliseconds, nullptr);
    }
    int left = 0;
    const CURLMsg* message = curl_multi_info_read(multi, &left);
    const CURLcode ended = message == nullptr ? CURLE_FAILED_INIT : message->data.result;
    curl_multi_remove_handle(multi, easy_);
    ABSL_RETURN_IF_ERROR(stopped);
    return ended;
  }

  // Judges the headers.
  absl::Status Begin() {
    begun_ = true;
    curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &code_);
    if (code_ != 200 && code_ != 206) return absl::OkStatus();
    reply_.etag = Header("ETag");
    reply_.last_modified = Header("Last-Modified");
    if (const std::string_view coding = Header("Content-Encoding");
        !coding.empty() && coding != "identity") {
      return Error(StatusCode::kFailedPrecondition, "is served with the Content-Encoding ",
                   Quoted(coding), "; serve it as it is");
    }
    if (code_ == 206) {
      const std::string_view range = Header("Content-Range");
      const std::vector<std::string_view> numbers =
          absl::StrSplit(absl::StripPrefix(range, "bytes "), absl::ByAnyChar("-/"));
      int64_t first = -1;
      if (numbers.size() == 3 && absl::SimpleAtoi(numbers[0], &first) && first == request_.offset &&
          absl::SimpleAtoi(numbers[2], &reply_.object_size) && reply_.object_size > first) {
        return absl::OkStatus();
      }
      return Error(StatusCode::kFailedPrecondition, "is served with the Content-Range ",
                   Quoted(range), ", which is not what was asked for");
    }
    to_skip_ = request_.offset.value_or(0);
    if (!request_.offset || (absl::SimpleAtoi(Header("Content-Length"), &reply_.object_size) &&
                             reply_.object_size >= 0 && to_skip_ <= kMostSkippedBytes)) {
      return absl::OkStatus();
    }
    return Error(StatusCode::kFailedPrecondition,
                 "is on a server that ignores Range; use one that serves ranges");
  }

  // Gives whether more is wanted.
  bool Take(std::string_view bytes) {
    client_.traffic_.bytes += std::ssize(bytes);
    if (!begun_) refusal_ = Begin();
    if (!refusal_.ok()) return false;
    if (code_ != 200 && code_ != 206) {
      had_enough_ = error_body_.append(bytes).size() > kMostErrorBytes;
      return !had_enough_;
    }
    const int64_t skipped = std::min(to_skip_, std::ssize(bytes));
    to_skip_ -= skipped;
    bytes.remove_prefix(skipped);
    const auto taken = std::as_bytes(std::span(bytes))
                           .first(std::min(bytes.size(), request_.room.size() - reply_.size));
    std::ranges::copy(taken, request_.room.begin() + reply_.size);
    reply_.size += std::ssize(taken);
    had_enough_ = taken.size() < bytes.size();
    if (had_enough_ && !request_.offset)
      refusal_ = TooLargeError(request_.path, request_.room.size());
    return !had_enough_;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t size, void* self) {
    return static_cast<Transfer*>(self)->Take({data, size}) ? size : CURL_WRITEFUNC_ERROR;
  }

  absl::Status Refusal() const {
    pugi::xml_document body;
    body.load_buffer(error_body_.data(), error_body_.size());
    const std::string_view cause = body.child("Error").child_value("Code");
    const std::string answer =
        absl::StrCat("HTTP ", code_, cause.empty() ? "" : " ", Escaped(cause.substr(0, 64)));
    if (code_ == 404 && cause != "NoSuchBucket")
      return Error(StatusCode::kNotFound, "does not exist (", answer, ")");
    if (code_ == 412 || code_ == 416) return ChangedError(request_.path);
    if (code_ == 401 || code_ == 403) {
      return Error(
          StatusCode::kPermissionDenied, "was refused (", answer,
          "); check the keys. Without the right to list a bucket, S3 refuses absent objects too");
    }
    const bool passing = code_ == 408 || code_ == 429 || code_ >= 500 || cause == "RequestTimeout";
    const std::string_view region = Header("x-amz-bucket-region");
    return Error(passing ? StatusCode::kUnavailable : StatusCode::kFailedPrecondition,
                 "could not be read (", answer, ")",
                 region.empty() || region == client_.region_
                     ? ""
                     : absl::StrCat("; set AWS_REGION to ", Quoted(region)));
  }

  const HttpClient& client_;
  const HttpRequest& request_;
  CURL* const easy_ = ThreadHandles().easy;
  curl_slist* headers_ = nullptr;
  bool begun_ = false;
  long code_ = 0;
  int64_t to_skip_ = 0;
  // Why we broke the transfer off, if we did.
  bool had_enough_ = false;
  absl::Status refusal_;
  HttpReply reply_;
  std::string error_body_;
};

HttpClient::HttpClient(std::string mount, std::string base, std::unique_ptr<S3Keys> keys,
                       std::string region)
    : mount_(std::move(mount)),
      base_(std::move(base)),
      keys_(std::move(keys)),
      region_(std::move(region)),
      authorities_(FindAuthorities()) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

absl::StatusOr<HttpReply> HttpClient::Get(const HttpRequest& request) const {
  thread_local std::minstd_rand random(std::random_device{}());
  std::string url = request.url;
  for (int attempt = 1, redirects = 0;;) {
    Transfer transfer(*this, request, url);
    absl::StatusOr<HttpReply> reply = transfer.Run();
    const std::string_view redirect = reply.ok() ? "" : transfer.redirect();
    const bool follow = redirect.starts_with(base_) && !absl::StrContains(redirect, "..") &&
                        !absl::StrContainsIgnoreCase(redirect, "%2e") &&
                        ++redirects <= kMostRedirects;
    const bool again = absl::IsUnavailable(reply.status()) && attempt < kAttempts;
    ++traffic_.requests[reply.ok()                         ? Traffic::kOk
                        : absl::IsNotFound(reply.status()) ? Traffic::kNotFound
                        : follow || again                  ? Traffic::kRetried
                                                           : Traffic::kFailed];
    if (follow) {
      url = redirect;
    } else if (!redirect.empty()) {
      return Error(StatusCode::kFailedPrecondition, request.path,
                   "is redirected out of the mount, or in a loop; mount the place where it lies");
    } else if (again) {
      const int percent = std::uniform_int_distribution(70, 130)(random);
      ABSL_RETURN_IF_ERROR(Pause(kFirstPause * (1 << (attempt++ - 1)) * percent / 100));
    } else {
      return reply;
    }
  }
}

absl::Status HttpClient::Error(StatusCode code, std::string_view path,
                               std::string_view what) const {
  return {code, absl::StrCat(FileLabel(absl::StrCat(mount_, ":", path)), " ", what)};
}

std::string UrlEncoded(std::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, void (*)(void*)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), &curl_free);
  return encoded.get();
}

}  // namespace sumac
