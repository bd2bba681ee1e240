// Works out what the reduction of a server's file must give.

#ifndef SUMAC_CLIENT_LOAD_FILE_WORK_H_
#define SUMAC_CLIENT_LOAD_FILE_WORK_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "client/load/options.h"
#include "core/reference/reference.h"

namespace sumac::load {

// Fetches the elements and solves them. Of a large or a decoded tensor it takes the server's first
// answer instead, and adds a warning. Sets the work's `input`.
absl::StatusOr<reference::Expected> ExpectedOfFile(const Client& client, Work& work,
                                                   std::vector<std::string>& warnings);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_FILE_WORK_H_
