#include <algorithm>
#include <cmath>
#include <vector>

#include "core/ops/descriptor.h"
#include "tests/reference/random_case.h"

namespace sumac::reference {
namespace {

// It broadcasts to the input. `next(i)` gives each of its values.
template <class Next>
Case::Operand RandomOperand(Random& random, DType dtype, Shape shape, Next next) {
  const bool whole = OneIn(random, 4);
  for (int64_t& size : shape) size = whole || OneIn(random, 2) ? size : 1;
  while (!shape.empty() && shape.front() == 1 && OneIn(random, 2)) shape.erase(shape.begin());
  Case::Operand operand = {{dtype, shape}};
  operand.data.resize(operand.spec.bytes());
  for (int64_t i = 0; i < operand.spec.elements(); ++i) Set(dtype, operand.data.data(), i, next(i));
  return operand;
}

void AddOperands(Random& random, Case& made) {
  const Shape& shape = made.spec.shape;
  if (OneIn(random, 3)) {
    const DType dtype = Pick(
        random, {DType::kFloat64, DType::kFloat32, DType::kBfloat16, DType::kUint8, DType::kInt64});
    const int64_t zeros = Pick(random, {2, 10, 1 << 30});
    made.operands[kWeights] = RandomOperand(random, dtype, shape, [&](int64_t) {
      if (OneIn(random, zeros)) return 0.0;
      return IsFloat(dtype) ? 0.01 + 3 * Unit(random)
                            : static_cast<double>(Between(random, 1, 200));
    });
  }
  if (OneIn(random, 3)) {
    const int64_t rarity = Pick(random, {1, 2, 2, 20});
    const bool mostly = !OneIn(random, 4);
    made.operands[kWhere] = RandomOperand(
        random, Pick(random, {DType::kBool, DType::kBool, DType::kInt32}), shape,
        [&](int64_t) { return OneIn(random, rarity) == mostly ? 0 : Between(random, 1, 3); });
  }
  if (!IsComplex(made.spec.dtype) && OneIn(random, 4)) {
    const DType dtype = Pick(
        random, {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kInt8, DType::kInt64});
    made.operands[kMinus] = RandomOperand(random, dtype, shape, [&](int64_t) {
      if (IsFloat(dtype)) return OneIn(random, 3000) ? NAN : 8 * Unit(random) - 4;
      return static_cast<double>(Between(random, -128, 127));
    });
  }
  if (OneIn(random, 3)) {
    const int64_t count = Pick(random, {1, 2, 3, 12});
    // In runs as regions are, in turn as months are, or anyhow.
    const int64_t run = Pick(random, {0, 0, 1, 7, 31});
    made.reduction.group_count = count;
    made.operands[kGroups] = RandomOperand(
        random, Pick(random, {DType::kInt8, DType::kInt32, DType::kInt64}), shape, [&](int64_t i) {
          return run == 0 ? Between(random, -1, count - 1) : i / run % (count + 1) - 1;
        });
  }
}

void AddWindows(Random& random, Case& made) {
  Reduction& reduction = made.reduction;
  const int64_t rank = std::ssize(made.spec.shape);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (OneIn(random, 2)) continue;
    std::erase_if(reduction.axes, [&](int64_t named) { return (named + rank) % rank == axis; });
    const int64_t size = OneIn(random, 3) ? Between(random, 1, made.spec.shape[axis] + 2)
                                          : Pick(random, {1, 2, 3, 4, 16, 32});
    reduction.windows.push_back({OneIn(random, 2) ? axis : axis - rank, size});
  }
}

void AddQuantile(Random& random, Reduction& reduction) {
  reduction.ops.push_back(Op::kQuantile);
  for (int64_t left = OneIn(random, 12) ? 20 : Between(random, 1, 3); left > 0; --left) {
    reduction.q.push_back(OneIn(random, 3) ? Pick(random, {0.0, 0.5, 1.0}) : Unit(random));
  }
  if (OneIn(random, 4)) {
    reduction.relative_error = Pick(random, {0.1, 0.03});
  } else {
    reduction.method =
        static_cast<QuantileMethod>(Between(random, 0, std::ssize(kQuantileMethodNames) - 1));
  }
}

void AddHistogram(Random& random, Case& made) {
  std::vector<double>& edges = made.reduction.bins;
  made.reduction.ops.push_back(Op::kHistogram);
  const bool even = OneIn(random, 2);
  const double step = Pick(random, {0.1, 1.0, 2.5});
  for (int64_t i = 0, bins = Between(random, 1, 9); i <= bins; ++i) {
    double edge = static_cast<double>(i - 3) * step;
    if (!even && made.spec.elements() > 0) {
      // Elements that lie on edges are the hard ones.
      edge = static_cast<double>(
          Get(made.spec.dtype, made.data.data(), Between(random, 0, made.spec.elements() - 1)));
    }
    edges.push_back(std::isnan(edge) ? INFINITY : edge);
  }
  std::ranges::sort(edges);
}

// Takes out what the new options are refused with.
void Reconcile(Case& made) {
  Reduction& reduction = made.reduction;
  const bool weighted = made.operands[kWeights].has_value();
  const bool real =
      weighted || made.operands[kMinus] || !reduction.q.empty() || reduction.min_count > 0;
  if (real && reduction.result_dtype && IsInteger(*reduction.result_dtype))
    reduction.result_dtype.reset();
  if (made.operands[kMinus] || reduction.min_count > 0) reduction.result_quantization.reset();
  if (reduction.min_count > 0 && !IsFloat(PartDType(made.spec.dtype)))
    reduction.result_dtype = DType::kFloat64;
  if (weighted) reduction.ddof = 0;
  std::erase_if(reduction.ops, [&](Op op) {
    // A complex magnitude is rounded, which each factor would add to the error.
    if (op == Op::kProd) return weighted || (reduction.absolute && IsComplex(made.spec.dtype));
    return op == Op::kLogsumexp ? weighted : IsArg(op) && !reduction.windows.empty();
  });
}

}  // namespace

Case RandomSweep(Random& random, DType dtype, Shape shape) {
  Case made = RandomCase(random, dtype, std::move(shape));
  Reduction& reduction = made.reduction;
  if (OneIn(random, 2)) reduction.ops.resize(std::min<size_t>(reduction.ops.size(), 2));
  AddOperands(random, made);
  if (OneIn(random, 3)) AddWindows(random, made);
  reduction.absolute = OneIn(random, 5);
  if (OneIn(random, 5)) reduction.min_count = Between(random, 1, 4);
  if (!IsComplex(dtype) && !made.operands[kWeights] && OneIn(random, 2))
    AddQuantile(random, reduction);
  if (!IsComplex(dtype) && OneIn(random, 3)) AddHistogram(random, made);
  Reconcile(made);
  if (reduction.ops.empty() || !HasAny(made.operands) || OneIn(random, 3))
    reduction.ops.push_back(Op::kSumWeights);
  return made;
}

}  // namespace sumac::reference
