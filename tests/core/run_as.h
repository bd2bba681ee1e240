// Runs a reference case as a query, with its input and its operands in any form.

#ifndef SUMAC_TESTS_CORE_RUN_AS_H_
#define SUMAC_TESTS_CORE_RUN_AS_H_

#include <cstdint>
#include <optional>

#include "core/engine/engine.h"
#include "tests/reference/random_case.h"

namespace sumac::reference {

enum Form : uint8_t {
  kStored,
  kSent,
  kChunked,
  kJoined,
  kFortran,
  kSequential,
  kStreamed,
  kRemote,
  // A slice of a larger tensor, or all of one.
  kOnGpu,
};

// The seed decides the chunks, and the forms of the operands. Fails if it ran on another device
// than one that is named.
absl::StatusOr<Outcome> RunAs(Engine& engine, const Case& problem, Form form, uint64_t seed,
                              Device device = Device::kAny);

// A random sweep whose quantiles, if it has any, can be merged. Absent if those would take long.
std::optional<Case> RandomSweepWithState(Random& random, DType dtype, int64_t most_elements = 400);

}  // namespace sumac::reference

#endif  // SUMAC_TESTS_CORE_RUN_AS_H_
