// Reads the tensors that --weights, --where, --minus and --groups name, and fits them to the input.

#ifndef SUMAC_CLIENT_CLI_OPERANDS_H_
#define SUMAC_CLIENT_CLI_OPERANDS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/inputs.h"

namespace sumac::cli {

struct Alignment {
  // Cut the operand as the input is cut.
  std::vector<Slice> slices;
  // Of what they leave, with an axis for each of the selected part's.
  Shape shape;
};

// If both tensors name their dimensions, those are matched by name. Otherwise they are matched from
// the last, with the axes that `selection` leaves, or with all if the operand has more than those.
// Along each, the operand has the size 1, that of the selected part, or that of the whole input.
// Both specs must be ok. Fails with InvalidArgument if the two do not line up.
absl::StatusOr<Alignment> LineUp(const FileEntry& operand, const FileEntry& input,
                                 const Selection& selection);

// Gives `request`, which is of `input`, the operands that `options` name.
absl::Status AddOperands(const Client& client, const Input& input, const Options& options,
                         Request& request);

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_OPERANDS_H_
