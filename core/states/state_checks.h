// Makes states from outside safe to merge and to finish, even if their checksum was forged.

#ifndef SUMAC_CORE_STATES_STATE_CHECKS_H_
#define SUMAC_CORE_STATES_STATE_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/states/state_format.h"

namespace sumac {

// Returns false if one of `states` cannot be that of `reduced` elements. May tidy a state in ways
// that change no result.
bool AdmitStates(const StateFormat& format, const StateFormat::Section& section, int64_t reduced,
                 std::span<std::byte> states);

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_STATE_CHECKS_H_
