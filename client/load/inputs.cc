#include "client/load/inputs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "core/tensor/number.h"

namespace sumac::load {
namespace {

// Draws the numbers of one tensor, in order.
class Values {
 public:
  Values(const Plan& plan, const Reduction& reduction, uint64_t seed)
      : dtype_(PartDType(plan.input.dtype)),
        complex_(IsComplex(plan.input.dtype)),
        reduced_(std::max<double>(plan.reduced, 1)),
        random_(seed) {
    const auto has = [&](auto... ops) {
      return std::ranges::any_of(reduction.ops, [=](Op op) { return ((op == ops) || ...); });
    };
    const auto only = [&](auto... ops) {
      return std::ranges::all_of(reduction.ops, [=](Op op) { return ((op == ops) || ...); });
    };
    if (plan.input.quantization) zero_ = plan.input.quantization->zero_point;
    // A NaN would make every other op's answer NaN, and send the server down a slower path.
    nans_ = IsFloat(dtype_) && (reduction.skip_nan || only(Op::kCount, Op::kCountNonfinite));
    if (dtype_ == DType::kBool || only(Op::kAny, Op::kAll)) {
      const bool mostly_true = has(Op::kAll, Op::kMin, Op::kArgmin, Op::kProd);
      const bool mostly_false = has(Op::kAny, Op::kMax, Op::kArgmax, Op::kAbsMax);
      // Where the ops want both kinds, the tensors take turns.
      mostly_true_ = mostly_true == mostly_false ? seed % 2 == 0 : mostly_true;
      true_share_ = mostly_true || mostly_false ? 0 : Between(0.1, 0.9);
      kind_ = Kind::kTruths;
    } else if (has(Op::kProd)) {
      kind_ = Kind::kFactors;
    }
    ChooseRange(seed);
  }

  double Next() {
    const bool imaginary = complex_ && drawn_++ % 2 == 1;
    if (nans_ && Rarely(8)) return std::numeric_limits<double>::quiet_NaN();
    if (kind_ == Kind::kTruths) return Truth();
    if (kind_ == Kind::kFactors) return Factor(imaginary);
    const double value = Between(low_, high_);
    return IsFloat(dtype_) ? value : std::round(value);
  }

 private:
  enum class Kind : uint8_t { kSpread, kFactors, kTruths };

  double Between(double low, double high) {
    return low + (high - low) * static_cast<double>(random_() >> 11) * 0x1p-53;
  }

  bool HasNoSign() const { return IsUnsigned(dtype_) || dtype_ == DType::kFloat8E8m0fnu; }

  // True about `times` among the elements behind one output.
  bool Rarely(double times) { return Between(0, 1) < std::min(0.4, times / reduced_); }

  // Each tensor has a range of its own, so that even the extremes and means of long rows differ.
  void ChooseRange(uint64_t seed) {
    // An 8-bit float has too few values within one power of two.
    const double most = IsFloat(dtype_)
                            ? std::ldexp(224, -2 * static_cast<int>(seed % 4))
                            : std::min({1.0 * HighestOf(dtype_), 0x1p40, 0x1p62 / reduced_});
    high_ = most * Between(0.3, 1);
    low_ = most * (HasNoSign() ? Between(0, 0.25) : Between(-1, -0.3));
  }

  // About half of the outputs have an exception behind them.
  double Truth() {
    const bool truth = true_share_ > 0 ? Between(0, 1) < true_share_ : Rarely(0.7) != mostly_true_;
    // This dtype has no zero.
    if (dtype_ == DType::kFloat8E8m0fnu) return 1;
    return truth ? (zero_ > 0 ? 0 : zero_ + 1) : zero_;
  }

  double Factor(bool imaginary) {
    const double sign = HasNoSign() || random_() % 2 == 0 ? 1 : -1;
    // Narrow types cannot stay near 1 in any other way.
    if (!IsFloat(dtype_) || SizeOf(dtype_) < 4) return sign * (Rarely(3) ? 2 + random_() % 2 : 1);
    const double offset = Between(-0.5, 0.5) / std::sqrt(reduced_);
    return imaginary ? offset : sign * (1 + offset);
  }

  DType dtype_;
  bool complex_;
  double reduced_;
  std::mt19937_64 random_;
  Kind kind_ = Kind::kSpread;
  bool nans_ = false;
  double low_ = 0;
  double high_ = 0;
  // The code that stands for 0.
  double zero_ = 0;
  bool mostly_true_ = false;
  double true_share_ = 0;
  int64_t drawn_ = 0;
};

}  // namespace

reference::Case MakeInput(const Plan& plan, const Reduction& reduction, uint64_t seed) {
  reference::Case input = {plan.input, std::vector<std::byte>(plan.input.bytes()), reduction};
  Values values(plan, reduction, seed);
  for (int64_t i = 0, count = reference::NumberCount(plan.input); i < count; ++i) {
    reference::Set(plan.input.dtype, input.data.data(), i, values.Next());
  }
  return input;
}

}  // namespace sumac::load
