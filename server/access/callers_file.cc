#include "server/access/callers_file.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/storage/messages.h"
#include "nlohmann/json.hpp"
#include "server/flags.h"

namespace sumac::server {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestName = 64;
constexpr size_t kLongestToken = 4096;

template <class... Parts>
absl::Status Fault(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::string TextOf(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

// A space's name is also that of a folder.
absl::StatusOr<std::string> NameIn(std::string_view key, const Json& value) {
  const std::string name = TextOf(value);
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.' || c == '@';
  };
  if (!name.empty() && name.size() <= kLongestName && !name.starts_with('.') &&
      std::ranges::all_of(name, allowed)) {
    return name;
  }
  return Fault(key, " must be text of 1 to ", kLongestName,
               " letters, digits, '-', '_', '@' and '.', with no '.' first");
}

absl::StatusOr<std::string> TokenIn(const Json& value) {
  const std::string token(absl::StripAsciiWhitespace(TextOf(value)));
  if (!token.empty() && token.size() <= kLongestToken &&
      std::ranges::all_of(token, absl::ascii_isprint)) {
    return token;
  }
  return Fault("token must be text of 1 to ", kLongestToken, " printable ASCII characters");
}

absl::StatusOr<std::vector<std::string>> PathsIn(const Json& value) {
  std::vector<std::string> paths;
  for (const Json& entry : value) paths.push_back(TextOf(entry));
  const auto is_bad = [](const std::string& path) {
    const std::vector<std::string_view> names = absl::StrSplit(path, absl::ByAnyChar("/:"));
    return path.empty() || path.starts_with('/') || std::ranges::count(names, "..") > 0;
  };
  if (value.is_array() && std::ranges::none_of(paths, is_bad)) return paths;
  return Fault(
      "paths must be a list of paths under the data root or a mount, without '..', such as ",
      R"(["models/a", "archive:era5.zarr"]; "." is the whole root)");
}

absl::StatusOr<TokenHolder> HolderIn(const Json& entry) {
  if (!entry.is_object()) return Fault("it must be an object");
  Caller caller = {.paths = std::vector<std::string>()};
  ABSL_ASSIGN_OR_RETURN(caller.name, NameIn("name", entry.value("name", Json())));
  ABSL_ASSIGN_OR_RETURN(caller.space, NameIn("space", entry.value("space", Json(caller.name))));
  ABSL_ASSIGN_OR_RETURN(std::string token, TokenIn(entry.value("token", Json())));
  for (const auto& [key, value] : entry.items()) {
    if (key == "store_limit") {
      ABSL_ASSIGN_OR_RETURN(caller.store_limit,
                            ParseSize(value.is_number() ? value.dump() : TextOf(value)),
                            _.SetPrepend() << "store_limit: ");
    } else if (key == "paths") {
      ABSL_ASSIGN_OR_RETURN(caller.paths, PathsIn(value));
    } else if (key == "contribute_only") {
      if (!value.is_boolean()) return Fault("contribute_only must be true or false");
      caller.contribute_only = value.get<bool>();
    } else if (key != "name" && key != "space" && key != "token") {
      return Fault("it has the key ", Quoted(key),
                   "; there are name, token, space, store_limit, paths and contribute_only");
    }
  }
  if (caller.contribute_only && !caller.paths->empty()) {
    return Fault("it has paths, but contribute_only lets it read no file");
  }
  return TokenHolder{std::move(token), std::make_shared<const Caller>(std::move(caller))};
}

}  // namespace

absl::StatusOr<std::vector<TokenHolder>> ParseCallers(std::string_view text) {
  Json file;
  try {
    file = Json::parse(text);
  } catch (const Json::parse_error& error) {
    // Its own message quotes the text.
    return Fault("it is not JSON, in line ",
                 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'),
                 "; comments, and a comma after the last entry, are not allowed");
  } catch (const Json::out_of_range&) {
    return Fault("it has a number that is too large");
  }
  if (!file.is_object() || file.size() != 1 || !file["callers"].is_array() ||
      file["callers"].empty()) {
    return Fault(
        R"(it must be {"callers": [{"name": ..., "token": ...}, ...]}, with at least one)");
  }
  std::vector<TokenHolder> holders;
  std::set<std::string> tokens;
  for (const Json& entry : file["callers"]) {
    const size_t number = holders.size() + 1;
    ABSL_ASSIGN_OR_RETURN(holders.emplace_back(), HolderIn(entry),
                          _.SetPrepend() << "caller " << number << ": ");
    if (!tokens.insert(holders.back().token).second) {
      return Fault("caller ", number, " has the token of an earlier one; give each its own");
    }
  }
  return holders;
}

}  // namespace sumac::server
