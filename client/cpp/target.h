// Internal. What a target's text, and the environment, say of the way to it.

#ifndef SUMAC_CLIENT_CPP_TARGET_H_
#define SUMAC_CLIENT_CPP_TARGET_H_

#include <string>
#include <string_view>

namespace sumac {

// Whether it is an address, and not a name or a list that may stand for several.
bool IsOneServer(std::string_view target);

// Whether it can only be on this machine, which no proxy could reach.
bool IsLoopback(std::string_view target);

// The environment variable with the proxy through which gRPC connects to it, or empty.
std::string ProxyVariable(std::string_view target);

}  // namespace sumac

#endif  // SUMAC_CLIENT_CPP_TARGET_H_
