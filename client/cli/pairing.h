// Chooses the tensors that `sumac stats` shows, and finds what --against compares each with.

#ifndef SUMAC_CLIENT_CLI_PAIRING_H_
#define SUMAC_CLIENT_CLI_PAIRING_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/inputs.h"

namespace sumac::cli {

// At least one of the two is set.
struct TensorPair {
  std::optional<FileEntry> own;
  std::optional<FileEntry> other;

  const FileEntry& either() const { return own ? *own : *other; }
};

// The tensors of `input` in their order, and then those that only `other` has, which may be null.
// Keeps those that --match names, and fails with NotFound if that leaves none.
absl::StatusOr<std::vector<TensorPair>> PairTensors(const Client& client, const Input& input,
                                                    const Input* other, const Options& options);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_PAIRING_H_
