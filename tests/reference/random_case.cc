#include "tests/reference/random_case.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/ops/descriptor.h"
#include "core/tensor/number.h"

namespace sumac::reference {
namespace {

enum class Flavour : uint8_t {
  kPlain,
  kFewValues,   // Ties, and sums whose rounding errors do not cancel.
  kNearOne,     // Products that stay in range.
  kLargeMean,   // A million times the spread.
  kWholeRange,  // Anything that the dtype holds.
  kZeros,
  kRising,  // A new max at each step.
};

Number FloatValue(Random& random, Flavour flavour, DType dtype, Number progress) {
  const double sign = OneIn(random, 2) ? 1 : -1;
  switch (flavour) {
    case Flavour::kFewValues:
      return Pick(random, {0.1, 0.3, 0.3, 0.3});
    case Flavour::kNearOne:
      return sign * std::exp(Unit(random) - 0.5);
    case Flavour::kLargeMean:
      return (SizeOf(dtype) < 4 ? 100 : 1e6) + Unit(random);
    case Flavour::kWholeRange: {
      int reach = dtype == DType::kFloat64 ? 1022 : 126;
      if (dtype == DType::kFloat16 || SizeOf(dtype) == 1) reach = 14;
      if (dtype == DType::kFloat8E8m0fnu) reach = 126;
      return sign *
             std::ldexp(1 + Unit(random), static_cast<int>(Between(random, -reach - 10, reach)));
    }
    case Flavour::kZeros:
      return sign * 0.0;
    case Flavour::kRising:
      return progress * 20 - 10;
    default:
      return sign * Unit(random) * 10;
  }
}

Number IntegerValue(Random& random, Flavour flavour, DType dtype, Number progress) {
  if (dtype == DType::kBool) dtype = DType::kUint8;
  const Number low = LowestOf(dtype);
  const Number high = HighestOf(dtype);
  switch (flavour) {
    case Flavour::kFewValues:
      return Pick(random, {low, high, high});
    case Flavour::kNearOne:
      return (low < 0 && OneIn(random, 2) ? -1 : 1) *
             (OneIn(random, 30) ? Between(random, 2, 100) : 1);
    case Flavour::kLargeMean:
      return high - Between(random, 0, static_cast<int64_t>(high / 1e6) + 1);
    case Flavour::kWholeRange:
      return low + (random() >> (64 - 8 * SizeOf(dtype)));
    case Flavour::kZeros:
      return 0;
    case Flavour::kRising:
      return std::floor(low + (high - low) * progress);
    default:
      return Between(random, low < 0 ? -20 : 0, 20);
  }
}

void FillValues(Random& random, Flavour flavour, Case& made) {
  const DType dtype = PartDType(made.spec.dtype);
  const int64_t count = NumberCount(made.spec);
  made.data.resize(made.spec.bytes());
  for (int64_t i = 0; i < count; ++i) {
    const Number progress = static_cast<Number>(i) / count;
    Set(dtype, made.data.data(), i,
        (IsFloat(dtype) ? FloatValue : IntegerValue)(random, flavour, dtype, progress));
  }
  // Rare values: a few, or so many that they are all there is behind some outputs.
  for (int kinds = 0; count > 0 && kinds < 3 && !OneIn(random, 3); ++kinds) {
    Number rare = Pick(random, {0, 1, 100});
    if (IsFloat(dtype) && !OneIn(random, 3)) {
      // What infinities make of a complex product depends on its order.
      rare = IsComplex(made.spec.dtype) ? NAN : Pick(random, {NAN, -NAN, INFINITY, -INFINITY});
    }
    const int64_t times = Pick<int64_t>(random, {1, 2, 3, count / 50, count * 2});
    for (int64_t i = 0; i < times; ++i) {
      Set(dtype, made.data.data(), OneIn(random, 4) ? 0 : Between(random, 0, count - 1), rare);
    }
  }
}

Quantization RandomQuantization(Random& random, DType dtype) {
  const int64_t zero_point =
      Between(random, LowestOf(dtype), static_cast<int64_t>(HighestOf(dtype)));
  return {Pick(random, {1.0, 0.5, 0.1, 0.007, 3.0}),
          static_cast<int32_t>(OneIn(random, 3) ? 1 : zero_point)};
}

void ChooseResultType(Random& random, Case& made) {
  const DType dtype = made.spec.dtype;
  Reduction& reduction = made.reduction;
  if (made.spec.quantization && OneIn(random, 2)) {
    reduction.result_quantization = RandomQuantization(random, dtype);
  } else if (!OneIn(random, 3)) {
    return;
  } else if (IsComplex(dtype)) {
    reduction.result_dtype = Pick(random, {DType::kComplex64, DType::kComplex128});
  } else if (!IsFloat(dtype) && !made.spec.quantization && OneIn(random, 2)) {
    reduction.result_dtype = kAllDTypes[Between(random, static_cast<int>(DType::kInt8),
                                                static_cast<int>(DType::kUint64))];
  } else {
    reduction.result_dtype = Pick(random, {DType::kFloat16, DType::kBfloat16, DType::kFloat32,
                                           DType::kFloat64, DType::kFloat64, DType::kComplex64});
  }
}

void ChooseOps(Random& random, Flavour flavour, Case& made) {
  const DType dtype = made.spec.dtype;
  Reduction& reduction = made.reduction;
  for (const Op op : kAllOps) {
    const auto is = [op](auto... ops) { return ((op == ops) || ...); };
    if (IsComplex(dtype) && !is(Op::kSum, Op::kMean, Op::kProd)) continue;
    if (reduction.result_dtype && IsInteger(*reduction.result_dtype) &&
        is(Op::kVariance, Op::kStd, Op::kL1, Op::kL2, Op::kSumSquares, Op::kAbsMax,
           Op::kLogsumexp)) {
      continue;
    }
    // A float64 sum may overflow.
    if (PartDType(dtype) == DType::kFloat64 && flavour == Flavour::kWholeRange &&
        is(Op::kSum, Op::kMean, Op::kVariance, Op::kStd, Op::kL1, Op::kSumSquares)) {
      continue;
    }
    // One op that fails hides all the others.
    const bool risky = (is(Op::kArgmin, Op::kArgmax) && made.spec.elements() == 0) ||
                       (op == Op::kProd && IsInteger(dtype) && flavour != Flavour::kNearOne);
    if (risky ? OneIn(random, 5) : !OneIn(random, 5)) reduction.ops.push_back(op);
  }
  if (reduction.ops.empty()) reduction.ops = {Op::kProd};
  std::ranges::shuffle(reduction.ops, random);
}

}  // namespace

int64_t Between(Random& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

Shape RandomShape(Random& random, int64_t most_elements) {
  Shape shape(Pick(random, {0, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, 7, 8, 8}));
  int64_t room = most_elements;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool last = i + 1 == shape.size();
    const int64_t most =
        last ? room
             : Pick<int64_t>(random, {3, 5, shape.size() > 4 ? 4 : 40, shape.size() > 3 ? 9 : 300});
    shape[i] = Between(random, 1, std::min(room, last && OneIn(random, 4) ? 70 : most));
    room /= shape[i];
  }
  if (!shape.empty() && OneIn(random, 15)) shape[0] = 0;
  std::ranges::shuffle(shape, random);
  return shape;
}

Case RandomCase(Random& random, DType dtype, Shape shape) {
  Case made = {.spec = {dtype, std::move(shape)}};
  if ((dtype == DType::kInt8 || dtype == DType::kUint8 || dtype == DType::kInt16) &&
      OneIn(random, 3)) {
    made.spec.quantization = RandomQuantization(random, dtype);
  }
  Reduction& reduction = made.reduction;
  const int64_t rank = std::ssize(made.spec.shape);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (OneIn(random, 2)) reduction.axes.push_back(OneIn(random, 2) ? axis : axis - rank);
  }
  if (!reduction.axes.empty() && OneIn(random, 8)) reduction.axes.push_back(reduction.axes[0]);
  reduction.noop_with_empty_axes = OneIn(random, 4);
  reduction.keep_dims = OneIn(random, 3);
  reduction.skip_nan = OneIn(random, 2);
  reduction.ddof = Pick(random, {0, 0, 1, 3});
  const auto flavour = static_cast<Flavour>(Between(random, 0, static_cast<int>(Flavour::kRising)));
  ChooseResultType(random, made);
  ChooseOps(random, flavour, made);
  FillValues(random, flavour, made);
  return made;
}

absl::Cord RandomlyCut(Random& random, const std::vector<std::byte>& data) {
  // A Cord copies fragments shorter than this into one.
  constexpr int64_t kShortest = 512;
  const int64_t longest = Pick<int64_t>(random, {600, 5000, 70000});
  absl::Cord cord;
  for (std::string_view rest(reinterpret_cast<const char*>(data.data()), data.size());
       !rest.empty();) {
    const std::string_view fragment = rest.substr(0, Between(random, kShortest, longest));
    cord.Append(absl::MakeCordFromExternal(fragment, [] {}));
    rest.remove_prefix(fragment.size());
  }
  return cord;
}

}  // namespace sumac::reference
