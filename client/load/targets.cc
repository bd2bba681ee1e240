#include "client/load/targets.h"

#include <arpa/inet.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace sumac::load {
namespace {

Target ParseTarget(std::string_view text) {
  for (const std::string_view scheme : {"dns:///", "ipv4:///", "ipv6:///", "ipv4:", "ipv6:"}) {
    absl::ConsumePrefix(&text, scheme);
  }
  std::string name_server;
  if (const size_t slash = text.find('/', 6); text.starts_with("dns://") && slash != text.npos) {
    name_server = text.substr(6, slash - 6);
    text.remove_prefix(slash + 1);
  } else if (std::ranges::count(text, ':') > 1) {
    absl::ConsumePrefix(&text, "dns:");
  }
  Target target = {.name = std::string(text), .name_server = name_server};
  const std::pair<std::string, std::string> split = absl::StrSplit(text, absl::MaxSplits(':', 1));
  const auto& [host, port] = split;
  in_addr number;
  if (!port.empty() && std::ranges::all_of(port, absl::ascii_isdigit) && host != "unix" &&
      host != "unix-abstract" && inet_pton(AF_INET, host.c_str(), &number) != 1) {
    target.host = host;
    target.port = port;
  } else if (!name_server.empty()) {
    target.name = absl::StrCat("dns://", name_server, "/", text);
  }
  return target;
}

}  // namespace

absl::StatusOr<std::vector<Target>> ParseTargets(std::string_view list) {
  std::vector<Target> targets;
  for (const std::string_view item : absl::StrSplit(list, ',')) {
    Target target = ParseTarget(absl::StripAsciiWhitespace(item));
    if (target.name.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("--target '", list, "' has an empty entry; write HOST:PORT[,HOST:PORT...]"));
    }
    if (std::ranges::count(targets, target.name, &Target::name) == 0) {
      targets.push_back(std::move(target));
    }
  }
  return targets;
}

}  // namespace sumac::load
