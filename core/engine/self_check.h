// The test that a GPU must pass before it is used.

#ifndef SUMAC_CORE_ENGINE_SELF_CHECK_H_
#define SUMAC_CORE_ENGINE_SELF_CHECK_H_

#include <functional>

#include "absl/status/statusor.h"
#include "core/query/query.h"

namespace sumac {

// Runs a query on one device, and waits for it.
using RunQuery = std::function<absl::StatusOr<Outcome>(ResolvedQuery)>;

// A block that borrows its elements from the start of `bytes`.
Block BlockIn(const Buffer& bytes, const TensorSpec& spec);

// Runs every op on a small tensor of every dtype, along its rows and its columns; and sweeps of
// every dtype, operand and state. Fails, naming the op and the dtype, unless both devices agree.
absl::Status CheckAgreement(const RunQuery& gpu, const RunQuery& cpu);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SELF_CHECK_H_
