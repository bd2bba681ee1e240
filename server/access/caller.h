// Who makes a call, and what they may do. docs/access.md gives the meaning of each field.

#ifndef SUMAC_SERVER_ACCESS_CALLER_H_
#define SUMAC_SERVER_ACCESS_CALLER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sumac::server {

struct Caller {
  // Of a server without --callers, who may do everything.
  static const std::shared_ptr<const Caller>& Anonymous() {
    static const auto* const anyone = new std::shared_ptr(std::make_shared<const Caller>());
    return *anyone;
  }

  // Both are empty only for that one.
  std::string name;
  std::string space;
  int64_t store_limit = INT64_MAX;
  // Not set for all.
  std::optional<std::vector<std::string>> paths;
  bool contribute_only = false;
};

struct TokenHolder {
  std::string token;
  std::shared_ptr<const Caller> caller;
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ACCESS_CALLER_H_
