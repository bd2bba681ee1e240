// One input and one request, for any back end to run.

#ifndef SUMAC_CORE_REFERENCE_CASE_H_
#define SUMAC_CORE_REFERENCE_CASE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/plan/operands.h"
#include "core/plan/reduction.h"

namespace sumac::reference {

// Holds every value of every dtype exactly.
using Number = long double;

struct Case {
  TensorSpec spec;
  std::vector<std::byte> data;
  Reduction reduction;
  struct Operand {
    TensorSpec spec;
    std::vector<std::byte> data;
  };
  Operands<Operand> operands = {};

  // `values` repeat until they fill the shape. A complex element is two of them.
  static Case Of(TensorSpec spec, const std::vector<Number>& values, Reduction reduction);

  // For a failure's message.
  std::string Describe() const;
};

// Number `i` of a tensor's data: an element, or half of a complex one. A bool reads as 0 or 1, and
// is written as the byte that it is given.
Number Get(DType dtype, const std::byte* data, int64_t i);
void Set(DType dtype, std::byte* data, int64_t i, Number value);

// How many numbers a tensor has.
inline int64_t NumberCount(const TensorSpec& spec) {
  return spec.elements() * (IsComplex(spec.dtype) ? 2 : 1);
}

}  // namespace sumac::reference

#endif  // SUMAC_CORE_REFERENCE_CASE_H_
