// What states are states of. Two merge only if they agree in all of this.

#ifndef SUMAC_CORE_STATES_STATE_QUERY_H_
#define SUMAC_CORE_STATES_STATE_QUERY_H_

#include <bitset>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/plan/sweep_plan.h"

namespace sumac {

// It holds nothing of the part along the reduced axes, since that is where parts differ.
struct StateQuery {
  // Fails as MakePlan does, and with InvalidArgument if `part` does not lie at `place`, or if an
  // arg or a window has no place.
  static absl::StatusOr<StateQuery> Of(const TensorSpec& part, const Reduction& reduction,
                                       const std::optional<Place>& place,
                                       const Operands<OperandSpec>& operands = {});
  // Takes only what ToJson could have given, but for spaces and the order of keys.
  static absl::StatusOr<StateQuery> FromJson(std::string_view text);

  std::string ToJson() const;
  // Names one way in which they differ, as in `ops ["sum"], not ["mean"]`. Empty if there is none.
  std::string DifferenceFrom(const StateQuery& other) const;

  // Of a part that has one element for each output.
  Plan plan;
  // Those that are reduced or have windows.
  std::bitset<kMaxRank> axes;
  Reduction reduction;
  // Its origin is 0 along those axes.
  std::optional<Place> place;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STATES_STATE_QUERY_H_
