// The phases of a call as a list, for all that treats them alike.

#ifndef SUMAC_CORE_PLAN_PHASE_NAMES_H_
#define SUMAC_CORE_PLAN_PHASE_NAMES_H_

#include <array>
#include <string_view>

#include "core/plan/reduction.h"

namespace sumac {

struct PhaseName {
  std::string_view name;
  double Phases::* seconds;
};

inline constexpr auto kPhases = std::to_array<PhaseName>({{"receive", &Phases::receive},
                                                          {"queue", &Phases::queue},
                                                          {"read", &Phases::read},
                                                          {"decode", &Phases::decode},
                                                          {"compute", &Phases::compute},
                                                          {"send", &Phases::send}});

// The trailer of a streamed reply that has its `send`, which the reply itself is too early for.
inline constexpr char kSendTrailer[] = "sumac-send-seconds";

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_PHASE_NAMES_H_
