#include "tests/core/run_in_parts.h"

#include <algorithm>
#include <cstring>

#include "absl/status/status_macros.h"
#include "core/engine/await.h"
#include "core/states/state_merger.h"

namespace sumac::reference {
namespace {

struct Part {
  Shape origin;
  Shape shape;
};

std::vector<Part> Cut(const Shape& whole, std::bitset<kMaxRank> axes, Random& random) {
  std::vector<Part> parts = {{Shape(whole.size(), 0), whole}};
  for (int64_t cuts = Between(random, 0, 8); cuts > 0 && axes.any(); --cuts) {
    const int64_t axis = Between(random, 0, std::ssize(whole) - 1);
    if (!axes[axis]) continue;
    Part& before = parts[Between(random, 0, std::ssize(parts) - 1)];
    Part after = before;
    before.shape[axis] = Between(random, 0, before.shape[axis]);
    after.origin[axis] += before.shape[axis];
    after.shape[axis] -= before.shape[axis];
    parts.push_back(after);
  }
  std::ranges::shuffle(parts, random);
  return parts;
}

Block CopyOut(const Case& whole, const Part& part, bool fortran_order) {
  const TensorSpec spec = {whole.spec.dtype, part.shape, whole.spec.quantization};
  const int64_t size = SizeOf(spec.dtype);
  const auto rank = std::ssize(part.shape);
  Buffer elements = Buffer::Allocate(spec.bytes()).value();
  Shape index(rank, 0);
  for (int64_t i = 0; i < spec.elements(); ++i) {
    int64_t from = 0;
    for (int64_t axis = 0; axis < rank; ++axis) {
      from = from * whole.spec.shape[axis] + part.origin[axis] + index[axis];
    }
    std::memcpy(elements.data() + i * size, &whole.data[from * size], size);
    for (int64_t step = 0; step < rank; ++step) {
      const int64_t axis = fortran_order ? step : rank - 1 - step;
      if (++index[axis] < part.shape[axis]) break;
      index[axis] = 0;
    }
  }
  return {spec, std::make_shared<MemorySource>(std::move(elements)), fortran_order};
}

absl::Status Feed(StateMerger& merger, std::span<const SavedState> states, Random& random) {
  for (const SavedState& state : states) {
    for (absl::Cord bytes = RandomlyCut(random, state); !bytes.empty();) {
      ABSL_RETURN_IF_ERROR(merger.Take(bytes));
    }
    ABSL_RETURN_IF_ERROR(merger.EndState());
  }
  return absl::OkStatus();
}

SavedState BytesOf(const std::vector<Tensor>& results) {
  const std::span<const std::byte> bytes = results.at(0).data.span();
  return {bytes.begin(), bytes.end()};
}

}  // namespace

absl::StatusOr<SavedState> StateOf(Engine& engine, const Block& block, const Reduction& reduction,
                                   const PartialOptions& partial, Device device) {
  ABSL_ASSIGN_OR_RETURN(ResolvedQuery query, Resolve(block, {{}, reduction, partial}));
  ABSL_ASSIGN_OR_RETURN(const Outcome outcome, Await<Outcome>([&](Done done) {
                          engine.Submit(std::move(query), {device}, std::move(done));
                        }));
  if (outcome.device != device) return absl::InternalError("the part ran on another device");
  return BytesOf(outcome.results);
}

absl::StatusOr<SavedState> MergeStates(std::span<const SavedState> states, Random& random) {
  StateMerger merger;
  ABSL_RETURN_IF_ERROR(Feed(merger, states, random));
  while (merger.accumulator().Save()) {
  }
  return BytesOf(merger.accumulator().TakeResults());
}

absl::StatusOr<Outcome> FinishStates(std::span<const SavedState> states, Random& random) {
  StateMerger merger;
  ABSL_RETURN_IF_ERROR(Feed(merger, states, random));
  for (bool more = true; more;) {
    ABSL_ASSIGN_OR_RETURN(more, merger.accumulator().Finish());
  }
  return Outcome{merger.accumulator().TakeResults()};
}

absl::StatusOr<Outcome> RunInParts(Engine& engine, const Case& problem,
                                   std::span<const Device> devices, Random& random) {
  const Shape& whole = problem.spec.shape;
  ABSL_ASSIGN_OR_RETURN(const auto axes,
                        ReducedAxes(static_cast<int>(whole.size()), problem.reduction));
  std::vector<SavedState> states;
  for (const Part& part : Cut(whole, axes, random)) {
    const Block block = CopyOut(problem, part, Between(random, 0, 2) == 0);
    const Device device = devices[Between(random, 0, std::ssize(devices) - 1)];
    ABSL_ASSIGN_OR_RETURN(states.emplace_back(), StateOf(engine, block, problem.reduction,
                                                         {Place{part.origin, whole}}, device));
    if (Between(random, 0, 2) > 0) continue;
    const int64_t kept = Between(random, 0, std::ssize(states) - 1);
    ABSL_ASSIGN_OR_RETURN(states[kept], MergeStates(std::span(states).subspan(kept), random));
    states.resize(kept + 1);
  }
  return FinishStates(states, random);
}

}  // namespace sumac::reference
