// Resolves a query that needs a sweep: finds where each of its tensors lies, and plans it.

#ifndef SUMAC_CORE_QUERY_SWEEP_QUERY_H_
#define SUMAC_CORE_QUERY_SWEEP_QUERY_H_

#include <array>
#include <cstddef>
#include <memory>
#include <optional>

#include "core/query/pipe.h"
#include "core/query/query.h"

namespace sumac {

// The input, or an operand, once it is sliced.
struct SweepSource {
  std::shared_ptr<const ChunkSelection> selection;
  // What is still to be applied to the selection's elements, or null.
  std::shared_ptr<const Decoder> decoder;
  // For each of the selection's axes, the sweep's; or -1 for an operand's axis of size 1.
  Shape axes;

  // Set if it is one row-major tensor that can be read at any place, without a network.
  std::optional<TensorView> flat;
  // Set if that can be read where it lies, with these strides in elements.
  const std::byte* data = nullptr;
  Shape strides;

  // The rest decide how the sweep is cut, and so depend on nothing that may change between calls.
  enum Kind : uint8_t { kInMemory, kSent, kSequential, kOther } kind = kOther;
};

struct SweepQuery {
  // The operands by their Role, and then the input. All are absent if the input has no elements.
  std::array<std::optional<SweepSource>, kRoles.size() + 1> sources;
  // Set if the input is still to come.
  std::shared_ptr<Pipe> pipe;
};

// For Resolve. The plan's axes include the dropped ones.
absl::Status ResolveSweep(const Block& block, const Query& query, ResolvedQuery& resolved);

// A query with groups but no `group_count` first needs the highest label. These ask for it, and
// make the count of the answer. The second fails with InvalidArgument if there would be too many
// groups.
absl::StatusOr<ResolvedQuery> ResolveHighestLabel(const OperandQuery& groups);
absl::StatusOr<int64_t> GroupCountOf(const Outcome& highest_label);

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_SWEEP_QUERY_H_
