#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>
#include <optional>
#include <span>

#include "core/reference/elements.h"
#include "core/reference/reference.h"
#include "core/tensor/number.h"

namespace sumac::reference {
namespace {

using Values = std::vector<Number>;

constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();
constexpr Number kInf = std::numeric_limits<Number>::infinity();

// The accuracy table's row for one dtype.
struct Bounds {
  Number sum;
  Number relative;
  Number logsumexp;
  bool rounds_each_factor = false;

  Number Product(size_t factors) const {
    return rounds_each_factor ? factors * 0x1p-52L : relative;
  }
};

Bounds BoundsOf(DType dtype) {
  if (IsFloat(dtype) && SizeOf(dtype) <= 2) return {0x1p-16, 0x1p-14, 0x1p-14};
  if (PartDType(dtype) == DType::kFloat32) return {0x1p-32, 0x1p-21, 0x1p-19};
  return {0x1p-44, 0x1p-40, 0x1p-40, true};
}

// A case, as its ops see it.
struct Question {
  TensorSpec spec;
  const Reduction& reduction;
  bool weighted;
  // Whether an output without elements is as one of skipped NaNs.
  bool leaves_out;
};

TensorSpec ResultSpec(const Question& problem, Op op, Shape shape) {
  const DType dtype = problem.spec.dtype;
  const Reduction& reduction = problem.reduction;
  const auto is = [op](auto... ops) { return ((op == ops) || ...); };
  if (is(Op::kQuantile)) shape.insert(shape.begin(), std::ssize(reduction.q));
  if (reduction.group_count) shape.insert(shape.begin(), *reduction.group_count);
  if (is(Op::kHistogram)) {
    shape.push_back(std::ssize(reduction.bins) - 1);
    return {problem.weighted ? DType::kFloat64 : DType::kInt64, shape};
  }
  if (is(Op::kSumWeights)) return {DType::kFloat64, shape};
  if (is(Op::kAny, Op::kAll)) return {DType::kBool, shape};
  if (is(Op::kArgmin, Op::kArgmax, Op::kCount, Op::kCountNonfinite)) return {DType::kInt64, shape};
  if (reduction.result_quantization) return {dtype, shape, reduction.result_quantization};
  if (reduction.result_dtype) return {*reduction.result_dtype, shape};
  if (problem.spec.quantization || (IsFloat(dtype) && SizeOf(dtype) == 1))
    return {DType::kFloat32, shape};
  if (IsFloat(dtype) && SizeOf(dtype) == 2 && !is(Op::kMin, Op::kMax, Op::kAbsMax))
    return {DType::kFloat32, shape};
  if (IsFloat(dtype) || IsComplex(dtype) || is(Op::kMin, Op::kMax)) return {dtype, shape};
  if (is(Op::kSum, Op::kProd) && !problem.weighted)
    return {IsUnsigned(dtype) ? DType::kUint64 : DType::kInt64, shape};
  return {DType::kFloat64, shape};
}

template <class Term>
Number Sum(const Values& values, Term term) {
  Number sum = 0;
  Number lost = 0;
  for (const Number value : values) {
    const Number x = term(value);
    const Number next = sum + x;
    if (std::isfinite(next)) lost += std::abs(sum) >= std::abs(x) ? sum - next + x : x - next + sum;
    sum = next;
  }
  return sum + lost;
}

Answer SumOf(const Values& values, Number divisor, const Bounds& bounds) {
  return {Sum(values, [](Number x) { return x; }) / divisor,
          bounds.sum * Sum(values, [](Number x) { return std::abs(x); }) / divisor};
}

// Takes the exponent out of a running product whenever that strays far from 1.
template <class T>
T Product(const std::vector<T>& values) {
  T product = 1;
  int64_t exponent = 0;
  for (const T& value : values) {
    product *= value;
    const Number size = std::max(std::abs(std::real(product)), std::abs(std::imag(product)));
    if (size > 0x1p2000L && std::isfinite(size)) {
      product *= 0x1p-2000L;
      exponent += 2000;
    } else if (size < 0x1p-2000L) {
      product *= 0x1p2000L;
      exponent -= 2000;
    }
  }
  return product * std::ldexp(1.0L, static_cast<int>(std::clamp<int64_t>(exponent, -8000, 8000)));
}

Number Variance(const Values& values, int64_t ddof) {
  const auto count = static_cast<Number>(values.size());
  if (values.empty() || count <= ddof) return kNan;
  const Number first = values[0];
  const Number mean = Sum(values, [&](Number x) { return x - first; }) / count;
  return Sum(values, [&](Number x) { return (x - first - mean) * (x - first - mean); }) /
         (count - ddof);
}

// The index of the first NaN, else of the first of the best; -1 if there is nothing to choose from.
int64_t ArgBest(const Values& values, bool greatest, bool skip_nan) {
  int64_t best = -1;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::isnan(values[i])) {
      if (!skip_nan) return i;
    } else if (best < 0 || (greatest ? values[i] > values[best] : values[i] < values[best])) {
      best = i;
    }
  }
  return best;
}

// `of_none` is the answer of no elements at all.
Number Best(const Values& values, bool greatest, bool skip_nan, Number of_none) {
  if (values.empty()) return of_none;
  const int64_t best = ArgBest(values, greatest, skip_nan);
  return best < 0 ? kNan : values[best];
}

Answer Exactly(Number value) { return {.value = value, .exact = true}; }

Answer Relative(Number value, Number bound) { return {value, std::abs(value) * bound}; }

Answer Quantile(const Question& problem, Values values, double q) {
  if (values.empty() || std::ranges::any_of(values, [](Number x) { return std::isnan(x); }))
    return {kNan};
  std::ranges::sort(values);
  const double rank = q * static_cast<double>(values.size() - 1);
  const Number lower = values[static_cast<size_t>(std::floor(rank))];
  const Number higher = values[static_cast<size_t>(std::ceil(rank))];
  if (const auto error = problem.reduction.relative_error) return Relative(lower, *error);
  const Number slack = 0x1p-52L * (std::abs(lower) + std::abs(higher));
  const auto element = [&](Number x) {
    return problem.spec.quantization ? Answer{x, slack} : Answer{x};
  };
  const QuantileMethod method = problem.reduction.method;
  if (method == QuantileMethod::kLower || lower == higher) return element(lower);
  if (method == QuantileMethod::kHigher) return element(higher);
  if (method == QuantileMethod::kNearest) return element(values[std::lrint(rank)]);
  const Number share = method == QuantileMethod::kMidpoint ? 0.5 : rank - std::floor(rank);
  return {lower * (1 - share) + higher * share, slack};
}

Answer Bin(const Question& problem, const Behind& behind, size_t bin) {
  const std::vector<double>& edges = problem.reduction.bins;
  Number total = 0;
  for (size_t i = 0; i < behind.values.size(); ++i) {
    const Number x =
        problem.spec.quantization ? static_cast<double>(behind.values[i]) : behind.values[i];
    const bool at_end = bin + 2 == edges.size() && x == edges.back();
    if (x >= edges[bin] && (x < edges[bin + 1] || at_end)) total += behind.weights[i];
  }
  return problem.weighted ? Relative(total, 0x1p-44) : Exactly(total);
}

// Nothing, for an op that only leaves out what has no weight.
std::optional<Answer> SolveWeighted(const Question& problem, Op op, const Values& values,
                                    const Values& weights) {
  const Bounds bounds = BoundsOf(problem.spec.dtype);
  const auto terms = [&](auto term) {
    Values weighted = values;
    for (size_t i = 0; i < values.size(); ++i) weighted[i] = weights[i] * term(values[i]);
    return weighted;
  };
  const auto total = [&](auto term) { return SumOf(terms(term), 1, bounds).value; };
  const Number weight = SumOf(weights, 1, bounds).value;
  if (op == Op::kSum || op == Op::kMean)
    return SumOf(terms(std::identity()), op == Op::kMean ? weight : 1, bounds);
  if (op == Op::kL1) return Relative(total([](Number x) { return std::abs(x); }), bounds.sum);
  if (op == Op::kSumSquares) return Relative(total([](Number x) { return x * x; }), bounds.sum);
  if (op == Op::kL2)
    return Relative(std::sqrt(total([](Number x) { return x * x; })), bounds.relative);
  if (op != Op::kVariance && op != Op::kStd) return std::nullopt;
  const Number first = values.empty() ? 0 : values[0];
  const Number mean = total([&](Number x) { return x - first; }) / weight;
  const Number variance =
      total([&](Number x) { return (x - first - mean) * (x - first - mean); }) / weight;
  return Relative(op == Op::kStd ? std::sqrt(variance) : variance, bounds.relative);
}

// `present` are the elements behind one output, and `kept` those that are not skipped. `item`
// counts the quantiles or the bins.
Answer SolveReal(const Question& problem, const Expected::Result& result, const Behind& present,
                 const Behind& kept, size_t item) {
  const Values& all = present.values;
  const Values& values = kept.values;
  if (problem.weighted) {
    if (const auto answer = SolveWeighted(problem, result.op, values, kept.weights)) return *answer;
  }
  const DType dtype = problem.spec.dtype;
  const bool skip_nan = problem.reduction.skip_nan;
  const bool integers = !IsFloat(dtype) && !problem.spec.quantization;
  const bool integer_result = integers && IsInteger(result.spec.dtype);
  const Bounds bounds = BoundsOf(dtype);
  const auto count = [&](auto matches) { return Exactly(std::ranges::count_if(all, matches)); };
  const auto square = [](Number x) { return x * x; };
  const auto magnitude = [](Number x) { return std::abs(x); };
  const auto nonzero = [](Number x) { return x != 0; };
  // A quantized element is rounded when it is scaled.
  const auto element = [&](Number x) {
    return problem.spec.quantization ? Relative(x, 0x1p-52) : Exactly(x);
  };
  const auto of_none = [&](Number x) { return problem.leaves_out ? kNan : x; };
  switch (result.op) {
    case Op::kSum:
    case Op::kMean: {
      const int64_t divisor = result.op == Op::kMean ? std::ssize(values) : 1;
      if (!integers) return SumOf(values, divisor, bounds);
      __int128 total = 0;
      for (const Number x : values) total += static_cast<__int128>(x);
      if (!integer_result) return Relative(static_cast<Number>(total) / divisor, 0x1p-52);
      total = divisor == 0 ? 0 : total / divisor;
      return Exactly(static_cast<Number>(total));
    }
    case Op::kProd:
      return integer_result ? Exactly(Product(values))
                            : Relative(Product(values), bounds.Product(values.size()));
    case Op::kMin:
      return element(Best(all, false, skip_nan, integers ? HighestOf(dtype) : of_none(kInf)));
    case Op::kMax:
      return element(Best(all, true, skip_nan, integers ? LowestOf(dtype) : of_none(-kInf)));
    case Op::kAbsMax: {
      Values magnitudes = all;
      std::ranges::transform(all, magnitudes.begin(), magnitude);
      return element(Best(magnitudes, true, skip_nan, of_none(0)));
    }
    case Op::kAny:
      return Exactly(std::ranges::any_of(values, nonzero));
    case Op::kAll:
      return Exactly(std::ranges::all_of(values, nonzero));
    case Op::kArgmin:
    case Op::kArgmax: {
      const int64_t best = ArgBest(all, result.op == Op::kArgmax, skip_nan);
      return Exactly(best < 0 ? -1 : present.indices[best]);
    }
    case Op::kVariance:
      return Relative(Variance(values, problem.reduction.ddof), bounds.relative);
    case Op::kStd:
      return Relative(std::sqrt(Variance(values, problem.reduction.ddof)), bounds.relative);
    case Op::kL1:
      return Relative(Sum(values, magnitude), bounds.sum);
    case Op::kL2:
      return Relative(std::sqrt(Sum(values, square)), bounds.relative);
    case Op::kSumSquares:
      return Relative(Sum(values, square), bounds.sum);
    case Op::kLogsumexp: {
      const Number max = Best(values, true, false, -kInf);
      if (!std::isfinite(max)) return {max};
      const Number value =
          max +
          std::log(Sum(values, [&](Number x) { return std::exp(static_cast<double>(x - max)); }));
      return {value, bounds.logsumexp * std::max<Number>(std::abs(value), 1)};
    }
    case Op::kCount:
      return count([](Number x) { return !std::isnan(x); });
    case Op::kCountNonfinite:
      return count([](Number x) { return !std::isfinite(x); });
    case Op::kSumWeights:
      return SumOf(kept.weights, 1, BoundsOf(DType::kFloat64));
    case Op::kQuantile:
      return Quantile(problem, values, problem.reduction.q[item]);
    case Op::kHistogram:
      return Bin(problem, kept, item);
  }
  return {};
}

std::array<Answer, 2> SolveComplex(const Question& problem, Op op, const Behind& kept) {
  std::vector<std::complex<Number>> values;
  Values split[2];
  for (size_t i = 0; i < kept.weights.size(); ++i) {
    values.emplace_back(kept.values[2 * i], kept.values[2 * i + 1]);
    for (const size_t part : {0, 1}) split[part].push_back(kept.values[2 * i + part]);
  }
  if (op != Op::kProd) {
    const auto of = [&](const Values& part) {
      return SolveWeighted(problem, op, part, kept.weights).value_or(Answer());
    };
    return {of(split[0]), of(split[1])};
  }
  const std::complex<Number> product = Product(values);
  const Number slack = 2 * BoundsOf(problem.spec.dtype).Product(values.size()) * std::abs(product);
  const auto of = [slack](Number part) {
    return Answer{.value = part, .slack = slack, .nan_in_either_part = std::isnan(slack)};
  };
  return {of(product.real()), of(product.imag())};
}

void SkipNans(const Behind& present, size_t parts, Behind& kept) {
  kept.values.clear();
  kept.weights.clear();
  for (size_t i = 0; i < present.weights.size(); ++i) {
    const auto element = std::span(present.values).subspan(i * parts, parts);
    if (std::isnan(element.front()) || std::isnan(element.back())) continue;
    kept.values.insert(kept.values.end(), element.begin(), element.end());
    kept.weights.push_back(present.weights[i]);
  }
}

// For one output of one group, of `outputs` each.
void SolveOutput(const Question& problem, const Behind& present, const Behind& kept, int64_t group,
                 int64_t output, int64_t outputs, Expected::Result& result) {
  const Op op = result.op;
  const auto is = [op](auto... ops) { return ((op == ops) || ...); };
  const bool too_few = std::ssize(kept.weights) < problem.reduction.min_count &&
                       !is(Op::kAny, Op::kAll, Op::kArgmin, Op::kArgmax, Op::kCount,
                           Op::kCountNonfinite, Op::kHistogram);
  const int64_t items = is(Op::kQuantile)    ? std::ssize(problem.reduction.q)
                        : is(Op::kHistogram) ? std::ssize(problem.reduction.bins) - 1
                                             : 1;
  const int64_t parts = IsComplex(result.spec.dtype) ? 2 : 1;
  for (int64_t item = 0; item < items; ++item) {
    const std::array<Answer, 2> answer =
        too_few ? std::array{Answer{kNan}, Exactly(0)}
        : IsComplex(problem.spec.dtype) && !is(Op::kSumWeights)
            ? SolveComplex(problem, op, kept)
            : std::array{SolveReal(problem, result, present, kept, item), Exactly(0)};
    const int64_t place = is(Op::kQuantile) ? (group * items + item) * outputs + output
                                            : (group * outputs + output) * items + item;
    std::copy_n(answer.begin(), parts, &result.answers[place * parts]);
  }
}

bool Fits(const Expected::Result& result) {
  const DType dtype = result.spec.dtype;
  if (!IsInteger(dtype) || result.spec.quantization) return true;
  return std::ranges::all_of(result.answers, [dtype](const Answer& answer) {
    return answer.value >= LowestOf(dtype) && answer.value <= HighestOf(dtype);
  });
}

}  // namespace

Expected Solve(const Case& problem) {
  const Reduction& reduction = problem.reduction;
  const Elements elements(problem);
  const Question question = {elements.spec(), reduction, problem.operands[kWeights].has_value(),
                             HasAny(problem.operands) || reduction.absolute ||
                                 reduction.min_count > 0 || !reduction.windows.empty() ||
                                 std::ranges::max(reduction.ops) > kAllOps.back()};
  Expected expected;
  for (const Op op : reduction.ops) {
    if (elements.reduces_empty_axis() && (op == Op::kArgmin || op == Op::kArgmax))
      return {absl::StatusCode::kInvalidArgument};
    const TensorSpec spec = ResultSpec(question, op, elements.kept_shape());
    expected.results.push_back({op, spec, std::vector<Answer>(NumberCount(spec))});
  }
  std::vector<Behind> groups;
  Behind not_nan;
  const int64_t outputs = elements.outputs();
  for (int64_t output = 0; output < outputs; ++output) {
    elements.Find(output, groups);
    for (int64_t group = 0; const Behind& present : groups) {
      if (reduction.skip_nan) SkipNans(present, IsComplex(question.spec.dtype) ? 2 : 1, not_nan);
      for (Expected::Result& result : expected.results) {
        SolveOutput(question, present, reduction.skip_nan ? not_nan : present, group, output,
                    outputs, result);
      }
      ++group;
    }
  }
  if (!std::ranges::all_of(expected.results, Fits)) return {absl::StatusCode::kOutOfRange};
  return expected;
}

}  // namespace sumac::reference
