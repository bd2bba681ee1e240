// Small pieces of text for people.

#ifndef SUMAC_CLIENT_CLI_WORDS_H_
#define SUMAC_CLIENT_CLI_WORDS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace sumac::cli {

// "12 B", "1.5 MiB".
std::string SizeText(int64_t bytes);

// The message, then the name of the code.
std::string FailureText(const absl::Status& status);

// Writes the one line of a failure to standard error.
void Complain(std::string_view message);

// Writes each different warning to standard error, once.
class Warnings {
 public:
  void Add(std::string_view warning);
  const std::vector<std::string>& all() const { return all_; }

 private:
  std::vector<std::string> all_;
};

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_WORDS_H_
