// Reads the file of --callers.

#ifndef SUMAC_SERVER_ACCESS_CALLERS_FILE_H_
#define SUMAC_SERVER_ACCESS_CALLERS_FILE_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/caller.h"

namespace sumac::server {

// Fails with InvalidArgument, naming the entry and the key. It never quotes a token.
absl::StatusOr<std::vector<TokenHolder>> ParseCallers(std::string_view text);

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ACCESS_CALLERS_FILE_H_
