// Saves what a command has made in the files that its flags name.

#ifndef SUMAC_CLIENT_CLI_SAVING_H_
#define SUMAC_CLIENT_CLI_SAVING_H_

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/output.h"

namespace sumac::cli {

// Fails before the work, rather than after it, if `path` cannot be written. Warns if it has a
// suffix that is none of `suffixes`, and so promises another format.
absl::Status CheckOutput(std::string_view flag, const std::string& path, std::string_view format,
                         std::initializer_list<std::string_view> suffixes);

// The same for each file of --out, if that is given. With no ops, checks only its form.
absl::Status CheckOut(const std::string& out, std::span<const Op> ops);

// The same for one tensor.
absl::Status CheckOut(const std::string& out);

// Does nothing if `out` is empty.
absl::Status Save(const Tensor& tensor, const std::string& out);

// Saves all the results as --out says, or none of them, and then shows them.
absl::Status SaveAndShow(const std::string& out, std::span<const Op> ops,
                         std::vector<Tensor> tensors, Output& output);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_SAVING_H_
