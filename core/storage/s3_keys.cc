#include "core/storage/s3_keys.h"

#include <cstdlib>
#include <fstream>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"

namespace sumac {

std::string Environment(const char* name) {
  return std::string(absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv(name))));
}

absl::Status S3Keys::Load() {
  const std::lock_guard lock(mutex_);
  keys_ = {Environment("AWS_ACCESS_KEY_ID"), Environment("AWS_SECRET_ACCESS_KEY"),
           Environment("AWS_SESSION_TOKEN")};
  if (keys_.id.empty() != keys_.secret.empty()) {
    return absl::InvalidArgumentError(
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together; set both or neither");
  }
  if (!keys_.id.empty()) return absl::OkStatus();
  path_ = Environment("AWS_SHARED_CREDENTIALS_FILE");
  profile_ = Environment("AWS_PROFILE");
  required_ = !path_.empty() || !profile_.empty();
  if (path_.empty()) path_ = Environment("HOME") + "/.aws/credentials";
  if (profile_.empty()) profile_ = "default";
  ABSL_ASSIGN_OR_RETURN(keys_, ReadFile());
  read_at_ = Clock::now();
  return absl::OkStatus();
}

S3Keys::Keys S3Keys::Get() {
  const std::lock_guard lock(mutex_);
  if (!path_.empty() && Clock::now() - read_at_ >= std::chrono::seconds(1)) {
    read_at_ = Clock::now();
    if (absl::StatusOr<Keys> keys = ReadFile(); keys.ok() && !keys->id.empty())
      keys_ = *std::move(keys);
  }
  return keys_;
}

absl::StatusOr<S3Keys::Keys> S3Keys::ReadFile() const {
  Keys keys;
  std::ifstream file(path_);
  bool in_profile = false;
  for (std::string text; std::getline(file, text);) {
    std::string_view line = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
    if (absl::ConsumePrefix(&line, "[")) {
      in_profile = absl::StripAsciiWhitespace(line.substr(0, line.find(']'))) == profile_;
    } else if (in_profile) {
      const std::pair<std::string_view, std::string_view> entry =
          absl::StrSplit(line, absl::MaxSplits('=', 1));
      const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(entry.first));
      const std::string_view value = absl::StripAsciiWhitespace(entry.second);
      if (name == "aws_access_key_id") keys.id = value;
      if (name == "aws_secret_access_key") keys.secret = value;
      if (name == "aws_session_token") keys.session_token = value;
    }
  }
  if (keys.id.empty() == keys.secret.empty() && !(required_ && keys.id.empty())) return keys;
  return Unreadable(
      absl::StrCat("the credentials ", FileLabel(path_)),
      file.is_open()
          ? absl::StrCat("lacks aws_access_key_id or aws_secret_access_key under [", profile_, "]")
          : "cannot be opened");
}

}  // namespace sumac
