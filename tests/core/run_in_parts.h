// Runs a reference case as states: cuts it into parts, saves each part's state, and merges those.

#ifndef SUMAC_TESTS_CORE_RUN_IN_PARTS_H_
#define SUMAC_TESTS_CORE_RUN_IN_PARTS_H_

#include <cstddef>
#include <span>
#include <vector>

#include "core/engine/engine.h"
#include "tests/reference/random_case.h"

namespace sumac::reference {

using SavedState = std::vector<std::byte>;

absl::StatusOr<SavedState> StateOf(Engine& engine, const Block& block, const Reduction& reduction,
                                   const PartialOptions& partial, Device device = Device::kCpu,
                                   const Operands<OperandQuery>& operands = {});

// These give each state to a merger in fragments that are cut at any byte.
absl::StatusOr<SavedState> MergeStates(std::span<const SavedState> states, Random& random);
absl::StatusOr<Outcome> FinishStates(std::span<const SavedState> states, Random& random);

// Cuts the reduced and windowed axes at random, also into empty parts. Each part lies in either
// order and runs on one of `devices`, and the states are merged in a random order and tree.
absl::StatusOr<Outcome> RunInParts(Engine& engine, const Case& problem,
                                   std::span<const Device> devices, Random& random);

}  // namespace sumac::reference

#endif  // SUMAC_TESTS_CORE_RUN_IN_PARTS_H_
