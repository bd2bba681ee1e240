#include "core/reference/elements.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/number.h"

namespace sumac::reference {
namespace {

Number Real(const TensorSpec& spec, const std::vector<std::byte>& data, int64_t i) {
  const Number x = Get(spec.dtype, data.data(), i);
  return spec.quantization ? spec.quantization->scale * (x - spec.quantization->zero_point) : x;
}

Number Rounded(Number x, DType dtype) {
  return dtype == DType::kFloat32 ? static_cast<float>(x) : static_cast<double>(x);
}

}  // namespace

Elements::Elements(const Case& problem) : problem_(problem), spec_(problem.spec) {
  const Reduction& reduction = problem.reduction;
  const Shape& shape = problem.spec.shape;
  const int64_t rank = std::ssize(shape);
  const bool all =
      reduction.axes.empty() && !reduction.noop_with_empty_axes && reduction.windows.empty();
  windows_.assign(rank, all ? 0 : 1);
  for (const int64_t axis : reduction.axes) {
    if (rank != 0) windows_[(axis + rank) % rank] = 0;
  }
  for (const auto [axis, size] : reduction.windows) windows_[(axis + rank) % rank] = size;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t window = windows_[axis];
    if (window != 0 || reduction.keep_dims)
      kept_shape_.push_back(window == 0 ? 1 : (shape[axis] + window - 1) / window);
  }

  spec_.shape.clear();
  const auto narrow = [](DType dtype) { return SizeOf(dtype) <= 2 || dtype == DType::kFloat32; };
  if (const auto& minus = problem.operands[kMinus]) {
    spec_.dtype =
        narrow(spec_.dtype) && narrow(minus->spec.dtype) ? DType::kFloat32 : DType::kFloat64;
    spec_.quantization.reset();
  } else if (reduction.absolute && IsSigned(spec_.dtype) && !spec_.quantization) {
    spec_.dtype = *std::ranges::find_if(kAllDTypes, [this](DType dtype) {
      return IsUnsigned(dtype) && SizeOf(dtype) == SizeOf(spec_.dtype);
    });
  } else if (reduction.absolute) {
    spec_.dtype = PartDType(spec_.dtype);
  }
}

bool Elements::reduces_empty_axis() const {
  for (size_t axis = 0; axis < windows_.size(); ++axis) {
    if (windows_[axis] == 0 && problem_.spec.shape[axis] == 0) return true;
  }
  return false;
}

Number Elements::OperandAt(Role role, const Shape& index, Number otherwise) const {
  const auto& operand = problem_.operands[role];
  if (!operand) return otherwise;
  const Shape& shape = operand->spec.shape;
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + index[index.size() - shape.size() + axis] % shape[axis];
  }
  return Real(operand->spec, operand->data, offset);
}

void Elements::Add(const Shape& index, int64_t among_reduced, std::vector<Behind>& groups) const {
  const Number weight = OperandAt(kWeights, index, 1);
  const Number label = OperandAt(kGroups, index, 0);
  if (weight == 0 || label < 0 || OperandAt(kWhere, index, 1) == 0) return;
  Behind& behind = groups[static_cast<size_t>(label)];
  behind.weights.push_back(weight);
  behind.indices.push_back(among_reduced);

  const TensorSpec& input = problem_.spec;
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis)
    offset = offset * input.shape[axis] + index[axis];
  if (IsComplex(input.dtype)) {
    const Number real = Real(input, problem_.data, 2 * offset);
    const Number imaginary = Real(input, problem_.data, 2 * offset + 1);
    if (problem_.reduction.absolute) {
      behind.values.push_back(Rounded(std::sqrt(real * real + imaginary * imaginary), spec_.dtype));
    } else {
      behind.values.insert(behind.values.end(), {real, imaginary});
    }
    return;
  }
  Number x = Real(input, problem_.data, offset);
  if (problem_.operands[kMinus]) {
    x = Rounded((input.quantization ? Rounded(x, spec_.dtype) : x) - OperandAt(kMinus, index, 0),
                spec_.dtype);
  }
  behind.values.push_back(problem_.reduction.absolute ? std::abs(x) : x);
}

void Elements::Find(int64_t output, std::vector<Behind>& groups) const {
  groups.resize(problem_.reduction.group_count.value_or(1));
  for (Behind& behind : groups) {
    behind.values.clear();
    behind.weights.clear();
    behind.indices.clear();
  }
  const Shape& shape = problem_.spec.shape;
  Shape begin(shape.size());
  Shape end = shape;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 0) return;
    const int64_t window = windows_[axis];
    if (window == 0) continue;
    const int64_t runs = (shape[axis] + window - 1) / window;
    begin[axis] = output % runs * window;
    end[axis] = std::min(begin[axis] + window, shape[axis]);
    output /= runs;
  }
  Shape index = begin;
  bool more = true;
  for (int64_t count = 0; more; ++count) {
    Add(index, count, groups);
    more = false;
    for (size_t axis = shape.size(); !more && axis-- > 0;) {
      more = ++index[axis] < end[axis];
      if (!more) index[axis] = begin[axis];
    }
  }
}

}  // namespace sumac::reference
