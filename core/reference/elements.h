// Takes the elements of a case through the steps before its ops, and sorts them to their outputs.

#ifndef SUMAC_CORE_REFERENCE_ELEMENTS_H_
#define SUMAC_CORE_REFERENCE_ELEMENTS_H_

#include <cstdint>
#include <vector>

#include "core/reference/case.h"

namespace sumac::reference {

// The elements behind one output that are not left out, in row-major order.
struct Behind {
  // A complex one is two.
  std::vector<Number> values;
  std::vector<Number> weights;
  // Among all of the reduced axes.
  std::vector<int64_t> indices;
};

class Elements {
 public:
  // `problem` must outlive it.
  explicit Elements(const Case& problem);

  // What they are after `minus` and `absolute`, without a shape.
  const TensorSpec& spec() const { return spec_; }
  // Of the outputs of one group.
  const Shape& kept_shape() const { return kept_shape_; }
  int64_t outputs() const { return TensorSpec{DType::kBool, kept_shape_}.elements(); }
  bool reduces_empty_axis() const;

  // Sets `groups` to what lies behind that output in each.
  void Find(int64_t output, std::vector<Behind>& groups) const;

 private:
  Number OperandAt(Role role, const Shape& index, Number otherwise) const;
  void Add(const Shape& index, int64_t among_reduced, std::vector<Behind>& groups) const;

  const Case& problem_;
  TensorSpec spec_;
  // For each axis, the indices behind an output; 0 if that is all of them.
  Shape windows_;
  Shape kept_shape_;
};

}  // namespace sumac::reference

#endif  // SUMAC_CORE_REFERENCE_ELEMENTS_H_
