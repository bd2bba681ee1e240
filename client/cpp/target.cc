#include "client/cpp/target.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace sumac {
namespace {

bool IsSocket(std::string_view target) {
  return target.starts_with("unix:") || target.starts_with("unix-abstract:");
}

// "dns:///a:1" has "a", and "ipv6:[::1]:1,[::2]:1" has "::1" and "::2".
std::vector<std::string> HostsOf(std::string_view target) {
  for (const std::string_view scheme : {"dns:", "ipv4:", "ipv6:"}) {
    absl::ConsumePrefix(&target, scheme);
  }
  target.remove_prefix(target.rfind('/') + 1);
  std::vector<std::string> hosts;
  for (std::string_view address : absl::StrSplit(target, ',')) {
    const char end = absl::ConsumePrefix(&address, "[") ? ']' : ':';
    hosts.push_back(absl::AsciiStrToLower(address.substr(0, address.find(end))));
  }
  return hosts;
}

// A server that listens on every interface prints an address of zeros, and that leads to it too.
bool IsLoopbackHost(const std::string& host) {
  if (in_addr four{}; inet_pton(AF_INET, host.c_str(), &four) == 1) {
    return ntohl(four.s_addr) >> 24 == 127 || four.s_addr == 0;
  }
  if (in6_addr six{}; inet_pton(AF_INET6, host.c_str(), &six) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&six) || IN6_IS_ADDR_UNSPECIFIED(&six);
  }
  const std::string_view name = absl::StripSuffix(host, ".");
  return name == "localhost" || name.ends_with(".localhost");
}

// gRPC also takes ranges of addresses there. We only explain its failures, and can do without.
bool IsExempt(std::string_view host) {
  const char* list = std::getenv("no_grpc_proxy");
  if (list == nullptr) list = std::getenv("no_proxy");
  const std::vector<std::string_view> suffixes =
      absl::StrSplit(absl::NullSafeStringView(list), ',', absl::SkipWhitespace());
  return std::ranges::any_of(suffixes, [host](std::string_view suffix) {
    return absl::EndsWithIgnoreCase(host, absl::StripAsciiWhitespace(suffix));
  });
}

}  // namespace

bool IsOneServer(std::string_view target) {
  if (IsSocket(target)) return true;
  const std::string_view host = target.substr(0, target.rfind(':'));
  return host == "localhost" || host.starts_with('[') ||
         host.find_first_not_of("0123456789.") == std::string_view::npos;
}

bool IsLoopback(std::string_view target) {
  return IsSocket(target) || std::ranges::all_of(HostsOf(target), IsLoopbackHost);
}

std::string ProxyVariable(std::string_view target) {
  if (IsLoopback(target) || IsExempt(HostsOf(target).front())) return "";
  for (const char* variable : {"grpc_proxy", "https_proxy", "http_proxy"}) {
    if (const char* proxy = std::getenv(variable)) return *proxy == '\0' ? "" : variable;
  }
  return "";
}

}  // namespace sumac
