#include "core/storage/remote_storage.h"

#include <curl/curl.h>

#include <climits>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"
#include "core/storage/remote_file.h"
#include "pugixml.hpp"

namespace sumac {
namespace {

// A page of a listing has up to 1,000 keys of 1 KiB.
constexpr int64_t kMostPageBytes = 2 << 20;
constexpr int kMostPages = 1000;

template <class Names>
std::string EncodedPath(const Names& names) {
  return absl::StrJoin(names, "/",
                       [](std::string* out, std::string_view name) { *out += UrlEncoded(name); });
}

// `url` in the form that redirects have, with a slash at its end.
absl::StatusOr<std::string> BaseOf(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), &curl_url_cleanup);
  char* text = nullptr;
  if (!(url.starts_with("http://") || url.starts_with("https://")) ||
      url.find_first_of("?#") != url.npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl_url_get(parsed.get(), CURLUPART_URL, &text, 0) != CURLUE_OK) {
    return absl::InvalidArgumentError(
        "it must be s3://BUCKET/PREFIX, or http(s)://HOST/PREFIX with no query or space");
  }
  const std::unique_ptr<char, void (*)(void*)> owner(text, &curl_free);
  return absl::StrCat(absl::StripSuffix(text, "/"), "/");
}

std::string FirstSet(const char* variable, const char* other) {
  std::string value = Environment(variable);
  return value.empty() ? Environment(other) : value;
}

absl::StatusOr<std::string> BucketUrl(std::string_view bucket, std::string_view region) {
  if (bucket.empty() || UrlEncoded(bucket) != bucket) {
    return absl::InvalidArgumentError("it must name a bucket, as in s3://BUCKET/PREFIX");
  }
  if (const std::string endpoint = FirstSet("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
      !endpoint.empty()) {
    const absl::StatusOr<std::string> base = BaseOf(endpoint);
    if (base.ok()) return absl::StrCat(*base, bucket, "/");
    return absl::InvalidArgumentError("AWS_ENDPOINT_URL must be http(s)://HOST");
  }
  // Amazon's certificates do not cover a host name with further dots.
  if (absl::StrContains(bucket, '.'))
    return absl::StrCat("https://s3.", region, ".amazonaws.com/", bucket, "/");
  return absl::StrCat("https://", bucket, ".s3.", region, ".amazonaws.com/");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const RemoteStorage>> RemoteStorage::At(const std::string& mount,
                                                                       const std::string& url) {
  auto storage = std::make_shared<RemoteStorage>();
  std::string_view rest = url;
  if (!absl::ConsumePrefix(&rest, "s3://")) {
    ABSL_ASSIGN_OR_RETURN(std::string base, BaseOf(url));
    storage->client_ = std::make_shared<HttpClient>(mount, std::move(base), nullptr, "");
    return storage;
  }
  std::string region = FirstSet("AWS_REGION", "AWS_DEFAULT_REGION");
  if (region.empty()) region = "us-east-1";
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(rest, absl::MaxSplits('/', 1));
  ABSL_ASSIGN_OR_RETURN(storage->bucket_url_, BucketUrl(parts.first, region));
  std::string base = storage->bucket_url_;
  for (const std::string_view name : absl::StrSplit(parts.second, '/', absl::SkipEmpty())) {
    absl::StrAppend(&storage->prefix_, name, "/");
    absl::StrAppend(&base, UrlEncoded(name), "/");
  }
  auto keys = std::make_unique<S3Keys>();
  ABSL_RETURN_IF_ERROR(keys->Load());
  storage->client_ = std::make_shared<HttpClient>(mount, std::move(base), std::move(keys), region);
  return storage;
}

absl::StatusOr<std::vector<std::string>> RemoteStorage::NamesIn(const std::string& path) const {
  if (path.size() >= PATH_MAX || absl::StrContains(path, '\0')) {
    return client_->Error(absl::StatusCode::kInvalidArgument, path,
                          "has a path that is too long, or a NUL byte");
  }
  std::vector<std::string> names;
  for (const std::string_view name : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    // Some servers take a backslash for a slash.
    if ((name == ".." && names.empty()) ||
        (absl::StrContains(name, '\\') && absl::StrContains(name, ".."))) {
      return client_->Error(absl::StatusCode::kPermissionDenied, path, "leads out of the mount");
    }
    if (name == "..") {
      names.pop_back();
    } else if (name != ".") {
      names.emplace_back(name);
    }
  }
  return names;
}

absl::StatusOr<std::string> RemoteStorage::UrlOf(const std::string& path) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(path));
  if (names.empty())
    return client_->Error(absl::StatusCode::kNotFound, path,
                          "is the mount itself; name a file in it");
  return client_->base() + EncodedPath(names);
}

absl::StatusOr<std::shared_ptr<const File>> RemoteStorage::Open(const std::string& path,
                                                                Head head) const {
  ABSL_ASSIGN_OR_RETURN(const std::string url, UrlOf(path));
  return OpenRemoteFile(client_, url, path, head);
}

absl::StatusOr<int64_t> RemoteStorage::ReadAll(const std::string& path,
                                               std::span<std::byte> room) const {
  ABSL_ASSIGN_OR_RETURN(std::string url, UrlOf(path));
  ABSL_ASSIGN_OR_RETURN(const HttpReply reply, client_->Get({std::move(url), path, room}));
  return reply.size;
}

absl::StatusOr<std::vector<FolderEntry>> RemoteStorage::List(const std::string& path,
                                                             size_t most) const {
  const auto failure = [&](std::string_view what) {
    return client_->Error(absl::StatusCode::kFailedPrecondition, path, what);
  };
  if (bucket_url_.empty()) return failure("is on a web server, which cannot list a folder");
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(path));
  const std::string prefix =
      absl::StrCat(prefix_, absl::StrJoin(names, "/"), names.empty() ? "" : "/");
  ABSL_ASSIGN_OR_RETURN(Buffer body, Buffer::Allocate(kMostPageBytes));
  std::vector<FolderEntry> entries;
  bool exists = names.empty();
  const auto add = [&](std::string_view key, FolderEntry::Kind kind) {
    exists = true;
    if (!absl::ConsumePrefix(&key, prefix)) return;
    absl::ConsumeSuffix(&key, "/");
    if (!key.empty() && key[0] != '.' && entries.size() < most)
      entries.push_back({std::string(key), kind});
  };
  std::string token;
  for (int pages = 0; pages < kMostPages; ++pages) {
    const std::string url = absl::StrCat(
        bucket_url_, "?", token.empty() ? "" : "continuation-token=" + UrlEncoded(token) + "&",
        "delimiter=%2F&list-type=2&prefix=", UrlEncoded(prefix));
    ABSL_ASSIGN_OR_RETURN(const HttpReply reply, client_->Get({url, path, body.span()}));
    pugi::xml_document document;
    const bool parsed = document.load_buffer_inplace(body.data(), reply.size);
    const pugi::xml_node page = document.child("ListBucketResult");
    if (!parsed || !page) return failure("cannot be listed: the answer is not a listing");
    for (const pugi::xml_node file : page.children("Contents"))
      add(file.child_value("Key"), FolderEntry::kFile);
    for (const pugi::xml_node folder : page.children("CommonPrefixes"))
      add(folder.child_value("Prefix"), FolderEntry::kFolder);
    if (entries.size() == most || !page.child("IsTruncated").text().as_bool()) {
      if (exists) return entries;
      return client_->Error(absl::StatusCode::kNotFound, path, "does not exist");
    }
    token = page.child_value("NextContinuationToken");
    if (token.empty()) break;
  }
  return failure("cannot be listed: its pages do not come to an end");
}

}  // namespace sumac
