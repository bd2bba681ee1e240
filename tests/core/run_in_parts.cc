#include "tests/core/run_in_parts.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/engine/await.h"
#include "core/states/state_merger.h"
#include "core/tensor/box.h"
#include "tests/core/run_case.h"

namespace sumac::reference {
namespace {

std::vector<Box> Cut(const Shape& whole, std::bitset<kMaxRank> axes, Random& random) {
  std::vector<Box> parts = {{Shape(whole.size(), 0), whole}};
  for (int64_t cuts = Between(random, 0, 8); cuts > 0 && axes.any(); --cuts) {
    const int64_t axis = Between(random, 0, std::ssize(whole) - 1);
    if (!axes[axis]) continue;
    Box& before = parts[Between(random, 0, std::ssize(parts) - 1)];
    Box after = before;
    before.shape[axis] = Between(random, 0, before.shape[axis]);
    after.origin[axis] += before.shape[axis];
    after.shape[axis] -= before.shape[axis];
    parts.push_back(after);
  }
  std::ranges::shuffle(parts, random);
  return parts;
}

// What an operand has for that part of the input.
Box PartOfOperand(const Shape& shape, const Box& part) {
  Box own = {Shape(shape.size(), 0), shape};
  for (size_t axis = 0, in_input = part.shape.size() - shape.size(); axis < shape.size();
       ++axis, ++in_input) {
    if (shape[axis] == 1) continue;
    own.origin[axis] = part.origin[in_input];
    own.shape[axis] = part.shape[in_input];
  }
  return own;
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
                                   const PartialOptions& partial, Device device,
                                   const Operands<OperandQuery>& operands) {
  ABSL_ASSIGN_OR_RETURN(ResolvedQuery query,
                        Resolve(block, {{}, reduction, partial, {}, operands}));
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
  ABSL_ASSIGN_OR_RETURN(auto axes, ReducedAxes(static_cast<int>(whole.size()), problem.reduction));
  for (const Window& window : problem.reduction.windows)
    axes.set((window.axis + whole.size()) % whole.size());
  std::vector<SavedState> states;
  for (const Box& part : Cut(whole, axes, random)) {
    const Block block = CopyOut(problem.spec, problem.data, part, Between(random, 0, 2) == 0);
    Operands<OperandQuery> operands;
    for (const Role role : kRoles) {
      const std::optional<Case::Operand>& operand = problem.operands[role];
      if (operand)
        operands[role] = {
            CopyOut(operand->spec, operand->data, PartOfOperand(operand->spec.shape, part), false)};
    }
    const Device device = devices[Between(random, 0, std::ssize(devices) - 1)];
    ABSL_ASSIGN_OR_RETURN(
        states.emplace_back(),
        StateOf(engine, block, problem.reduction, {Place{part.origin, whole}}, device, operands));
    if (Between(random, 0, 2) > 0) continue;
    const int64_t kept = Between(random, 0, std::ssize(states) - 1);
    ABSL_ASSIGN_OR_RETURN(states[kept], MergeStates(std::span(states).subspan(kept), random));
    states.resize(kept + 1);
  }
  return FinishStates(states, random);
}

}  // namespace sumac::reference
