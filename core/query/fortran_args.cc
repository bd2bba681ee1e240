#include "core/query/fortran_args.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/ops/descriptor.h"
#include "core/tensor/number.h"

namespace sumac {
namespace {

// Choosing among this many takes some milliseconds, on one thread.
constexpr int64_t kMostCandidates = 1 << 19;

bool IsLeast(Op op) { return op == Op::kArgmin || op == Op::kMin; }

// NaN beats every number.
bool Beats(const Number& a, const Number& b, bool least) {
  if (const double* real = std::get_if<double>(&b)) {
    if (std::isnan(*real) || std::isnan(std::get<double>(a))) return !std::isnan(*real);
  }
  return least ? a < b : a > b;
}

// How a step along one axis moves the place among the outputs, or the row-major index of an arg.
struct IndexedAxis {
  int64_t size = 1;
  int64_t output_step = 0;
  int64_t index_step = 0;
};

// The second step.
class Choice {
 public:
  Choice(Plan asked, std::bitset<kMaxRank> reduced, size_t longest, std::vector<Op> first_ops)
      : asked_(std::move(asked)),
        axes_(asked_.input.shape.size()),
        first_ops_(std::move(first_ops)) {
    int64_t outputs = 1;
    int64_t indices = 1;
    for (size_t axis = axes_.size(); axis-- > 0;) {
      const int64_t size = asked_.input.shape[axis];
      axes_[axis] = reduced[axis] ? IndexedAxis{size, 0, indices} : IndexedAxis{size, outputs, 0};
      (reduced[axis] ? indices : outputs) *= size;
    }
    longest_step_ = std::exchange(axes_[longest], IndexedAxis()).index_step;
  }

  absl::Status operator()(std::vector<Tensor>& results) const {
    ABSL_ASSIGN_OR_RETURN(std::vector<Tensor> chosen, AllocateResults(asked_));
    for (size_t i = 0; i < chosen.size(); ++i) {
      const Op op = asked_.results[i].op;
      const size_t pair =
          std::ranges::find(first_ops_, IsLeast(op) ? Op::kMin : Op::kMax) - first_ops_.begin();
      Choose(op, results[pair], results[pair + 1], chosen[i]);
    }
    results = std::move(chosen);
    return absl::OkStatus();
  }

 private:
  // The candidates lie in Fortran order, like the input.
  void Choose(Op op, const Tensor& values, const Tensor& args, Tensor& result) const {
    const DType dtype = values.spec.dtype;
    const auto value = [&](int64_t candidate) {
      return values.data.data() + candidate * SizeOf(dtype);
    };
    // For each output: its best candidate so far, and that one's index, or -1 if all were skipped.
    std::vector<std::pair<int64_t, int64_t>> best(asked_.outputs, {-1, -1});
    for (int64_t candidate = 0; candidate < values.spec.elements(); ++candidate) {
      const int64_t arg =
          std::get<int64_t>(LoadNumber(DType::kInt64, args.data.data() + candidate * 8));
      int64_t output = 0;
      int64_t index = arg * longest_step_;
      for (int64_t rest = candidate; const IndexedAxis& axis : axes_) {
        output += rest % axis.size * axis.output_step;
        index += rest % axis.size * axis.index_step;
        rest /= axis.size;
      }
      auto& [holder, holder_index] = best[output];
      if (holder_index >= 0) {
        const Number mine = LoadNumber(dtype, value(candidate));
        const Number held = LoadNumber(dtype, value(holder));
        const bool wins =
            index < holder_index ? !Beats(held, mine, IsLeast(op)) : Beats(mine, held, IsLeast(op));
        if (arg < 0 || !wins) continue;
      }
      best[output] = {candidate, arg < 0 ? -1 : index};
    }
    const int64_t size = SizeOf(result.spec.dtype);
    for (int64_t output = 0; const auto& [holder, index] : best) {
      const void* answer = IsArg(op) ? static_cast<const void*>(&index) : value(holder);
      std::memcpy(result.data.data() + output++ * size, answer, size);
    }
  }

  Plan asked_;
  // The longest has the size 1, as it has among the candidates.
  std::vector<IndexedAxis> axes_;
  int64_t longest_step_ = 0;
  // Pairs of an extreme and its arg.
  std::vector<Op> first_ops_;
};

}  // namespace

bool ReduceArgsInTwoSteps(std::bitset<kMaxRank> axes, ResolvedQuery& query) {
  const Shape& shape = query.plan.input.shape;
  size_t longest = shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis] && (longest == shape.size() || shape[axis] > shape[longest])) longest = axis;
  }
  if (query.plan.input.elements() / shape[longest] > kMostCandidates) return false;

  const bool plain = !query.reduction.result_dtype && !query.plan.input.quantization;
  std::vector<Op> ops;
  for (const Op op : query.reduction.ops) {
    if (!IsArg(op) && !(plain && (op == Op::kMin || op == Op::kMax))) return false;
    const Op extreme = IsLeast(op) ? Op::kMin : Op::kMax;
    if (std::ranges::count(ops, extreme) > 0) continue;
    ops.insert(ops.end(), {extreme, IsLeast(op) ? Op::kArgmin : Op::kArgmax});
  }
  // Codes have the order of their values, and unlike those are exact.
  query.input.spec.quantization.reset();
  query.reduction = {.ops = ops,
                     .axes = {-1 - static_cast<int64_t>(longest)},
                     .skip_nan = query.reduction.skip_nan};
  query.memory_bytes += query.plan.result_bytes() + 16 * query.plan.outputs;
  query.completion.restore = Choice(query.plan, axes, longest, std::move(ops));
  return true;
}

}  // namespace sumac
