// A request as plain data, and the one way from it to a plan. The server gives what Resolve makes
// to its engine, and the command line sends it to a server.

#ifndef SUMAC_CORE_QUERY_QUERY_H_
#define SUMAC_CORE_QUERY_QUERY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/chunks/slab_grid.h"
#include "core/plan/operands.h"
#include "core/plan/plan.h"
#include "core/query/block.h"
#include "core/states/block_states.h"

namespace sumac {

struct SweepQuery;

struct OperandQuery {
  Block block;
  std::vector<Slice> slices = {};
  // Takes the place of the block's own.
  std::optional<Decoding> decoding = {};
  // Unless it is empty, the sliced elements get this shape. Only axes of size 1 may differ.
  Shape shape = {};
};

struct Query {
  // Applied first.
  std::vector<Slice> slices;
  Reduction reduction;
  // If set, the one result is the saved state.
  std::optional<PartialOptions> partial;
  // Axes of size 1 that are dropped once the input is sliced, as an index drops them in NumPy.
  // Everything else then counts without them.
  std::vector<int64_t> dropped_axes = {};
  Operands<OperandQuery> operands = {};
};

// What is left to do once the plan has run, in this order. Any of it may be absent.
struct Completion {
  // The block's.
  std::function<absl::Status()> verify;
  // Makes the plan's results those that the caller asked for.
  std::function<absl::Status(std::vector<Tensor>&)> restore;
  // The plan's results are these, and are to be saved.
  std::optional<BlockStates> states;

  bool changes_results() const { return restore != nullptr || states; }
};

// An input that is read ahead, chunk by chunk, and what becomes of its slabs.
struct SlabInput {
  enum Use : uint8_t {
    // Each is folded by itself, and their states are merged.
    kFold,
    // They are the pieces of a stream, which gives the bits of a flat tensor.
    kStream,
    // They are the one result, and there is no plan.
    kCopy,
  };

  std::shared_ptr<const SlabGrid> grid;
  Use use = kFold;
};

struct ResolvedQuery {
  // What to run in place of the query: a row-major input, a reduction of it, and their plan.
  TensorView input;
  Reduction reduction;
  Plan plan;
  // If its grid is set, it takes the place of the input's source.
  SlabInput slabs;
  // The same for a plan that is a sweep.
  std::shared_ptr<const SweepQuery> sweep;
  Completion completion;
  // What the caller gets in the end.
  absl::InlinedVector<TensorSpec, 1> results;
  // The most that reading the input and the completion allocate.
  int64_t memory_bytes = 0;

  int64_t result_bytes() const;
};

// Reads no elements. Fails as ApplySlices, MakePlan and StateQuery::Of do, in terms of the caller's
// shape and axes.
absl::StatusOr<ResolvedQuery> Resolve(const Block& block, Query query);

// Two of its steps. The first fails with InvalidArgument for an axis whose size is not 1.
absl::Status DropAxes(std::span<const int64_t> axes, Shape& shape);
void AskForState(StateQuery query, const Shape& part, const PartialOptions& partial,
                 bool fortran_order, ResolvedQuery& resolved);

// Asks for the sliced and decoded elements themselves, as the one result, without the axes that are
// to be dropped. The reduction's `decoding` then finds the missing among them, and the rest of it
// is empty. Fails as Select and Selected::CheckMarks do.
absl::StatusOr<ResolvedQuery> ResolveCopy(const Block& block, std::span<const Slice> slices,
                                          const std::optional<Decoding>& decoding,
                                          std::span<const int64_t> dropped_axes);

}  // namespace sumac

#endif  // SUMAC_CORE_QUERY_QUERY_H_
