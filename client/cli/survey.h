// Asks a question of each of many tensors, in few round trips and under one progress bar.

#ifndef SUMAC_CLIENT_CLI_SURVEY_H_
#define SUMAC_CLIENT_CLI_SURVEY_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/inputs.h"

namespace sumac::cli {

struct Question {
  // Of the elements that it reads.
  int64_t bytes = 0;
  // Is called only when the question's turn comes, since a request may hold a reader's memory.
  std::function<absl::StatusOr<PreparedRequest>()> prepare;
  // Gets the results, or why there are none. Its own failure ends the survey.
  std::function<absl::Status(absl::StatusOr<std::vector<Tensor>>)> take;
};

// `verb` is a literal for the progress bar.
absl::Status Survey(const Client& client, const CallOptions& call, std::string_view verb,
                    std::span<const Question> questions);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_SURVEY_H_
