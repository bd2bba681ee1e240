// A part of a tensor that has a range of each axis.

#ifndef SUMAC_CORE_TENSOR_BOX_H_
#define SUMAC_CORE_TENSOR_BOX_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>

#include "core/tensor/tensor.h"

namespace sumac {

struct Box {
  Shape origin;
  Shape shape;

  int64_t elements() const { return TensorSpec{DType::kUint8, shape}.elements(); }
};

// In elements.
inline Shape RowMajorStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

constexpr int64_t DivideUp(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

// The size of the parts, of at most `most`, that cut `size` most evenly.
constexpr int64_t EvenPart(int64_t size, int64_t most) {
  return DivideUp(size, DivideUp(size, most));
}

// The parts of `box` that have at most that shape, in row-major order.
inline int64_t CountParts(const Box& box, const Shape& part) {
  return std::transform_reduce(part.begin(), part.end(), box.shape.begin(), int64_t{1},
                               std::multiplies(),
                               [](int64_t size, int64_t whole) { return DivideUp(whole, size); });
}

inline Box PartAt(Box box, const Shape& part, int64_t index) {
  for (size_t i = part.size(); i-- > 0;) {
    const int64_t count = DivideUp(box.shape[i], part[i]);
    const int64_t offset = index % count * part[i];
    box.origin[i] += offset;
    box.shape[i] = std::min(part[i], box.shape[i] - offset);
    index /= count;
  }
  return box;
}

// Calls `take(in_box, in_whole, count)` for each run among the box's elements [begin, end), all
// counted in row-major order.
template <class Take>
void ForEachRun(const Box& box, const Shape& whole, int64_t begin, int64_t end, Take take) {
  int64_t run = 1;
  for (size_t axis = whole.size(); axis-- > 0;) {
    run *= box.shape[axis];
    if (box.shape[axis] != whole[axis]) break;
  }
  while (begin < end) {
    int64_t in_whole = 0;
    int64_t rest = begin;
    int64_t stride = 1;
    for (size_t axis = whole.size(); axis-- > 0; stride *= whole[axis]) {
      in_whole += (box.origin[axis] + rest % box.shape[axis]) * stride;
      rest /= box.shape[axis];
    }
    const int64_t count = std::min(run - begin % run, end - begin);
    take(begin, in_whole, count);
    begin += count;
  }
}

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_BOX_H_
