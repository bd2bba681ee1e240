// The test that a GPU must pass before it is used.

#ifndef SUMAC_CORE_ENGINE_SELF_CHECK_H_
#define SUMAC_CORE_ENGINE_SELF_CHECK_H_

#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "core/backend/backend.h"

namespace sumac {

// Reduces the first `plan.input.bytes()` of `input`.
absl::StatusOr<Outcome> RunAndWait(Backend& backend, const Plan& plan,
                                   std::span<const std::byte> input);

// Runs every op on a small tensor of every dtype, along its rows and its columns. Fails, naming the
// op and the dtype, unless both devices agree.
absl::Status CheckAgreement(Backend& gpu, Backend& cpu);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SELF_CHECK_H_
