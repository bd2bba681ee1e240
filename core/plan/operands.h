// The tensors that a request may have beside its input. Each is broadcast to the input's shape.

#ifndef SUMAC_CORE_PLAN_OPERANDS_H_
#define SUMAC_CORE_PLAN_OPERANDS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/tensor/tensor.h"

namespace sumac {

enum Role : uint8_t { kWeights, kWhere, kMinus, kGroups };

inline constexpr std::array kRoles = {kWeights, kWhere, kMinus, kGroups};
inline constexpr std::array<std::string_view, kRoles.size()> kRoleNames = {"weights", "where",
                                                                           "minus", "groups"};

// One for each role, if the request has it.
template <class T>
using Operands = std::array<std::optional<T>, kRoles.size()>;

template <class T>
bool HasAny(const Operands<T>& operands) {
  return std::ranges::any_of(operands, &std::optional<T>::has_value);
}

struct OperandSpec {
  // Of its values.
  TensorSpec spec;
  // Then labels and masks are floats, though their codes were integers.
  bool decoded = false;
};

}  // namespace sumac

#endif  // SUMAC_CORE_PLAN_OPERANDS_H_
