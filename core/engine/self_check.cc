#include "core/engine/self_check.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/tensor/number.h"
#include "core/tensor/small_floats.h"

namespace sumac {
namespace {

// Short rows give a thread whole outputs, and long columns merge the states of many. Both are odd.
constexpr int64_t kRows = 601;
constexpr int64_t kColumns = 7;
// Enough for several lanes in each column, and for a last window that is short.
constexpr int64_t kSweptRows = 67;
// Twice the loosest bound of docs/semantics.md, since either device may be off by it.
constexpr double kTolerance = 0x1p-13;

// Small whole numbers, with enough zeros that integer products fit. For a dtype that holds only
// powers of two, those are the exponents.
absl::StatusOr<Buffer> MakeInput(const TensorSpec& spec) {
  ABSL_ASSIGN_OR_RETURN(Buffer input, Buffer::Allocate(spec.bytes()));
  const DType part = PartDType(spec.dtype);
  const int64_t lowest = IsUnsigned(part) || part == DType::kBool ? 0 : -2;
  const int64_t choices = part == DType::kBool ? 2 : 6;
  std::minstd_rand random(spec.bytes());
  for (int64_t at = 0; at < input.size(); at += SizeOf(part)) {
    const int64_t value = lowest + static_cast<int64_t>(random() % choices);
    const Number number = part == DType::kFloat8E8m0fnu ? Number(PowerOfTwo(value)) : value;
    ABSL_RETURN_IF_ERROR(StoreNumber(number, part, input.data() + at));
  }
  return input;
}

bool Agree(const Tensor& a, const Tensor& b) {
  const DType part = PartDType(a.spec.dtype);
  if (!IsFloat(part)) return std::ranges::equal(a.data.span(), b.data.span());
  for (int64_t at = 0; at < a.data.size(); at += SizeOf(part)) {
    const double x = std::get<double>(LoadNumber(part, a.data.data() + at));
    const double y = std::get<double>(LoadNumber(part, b.data.data() + at));
    if (std::isnan(x) && std::isnan(y)) continue;
    if (x != y && !(std::abs(x - y) <= kTolerance * std::max(std::abs(y), 1.0))) return false;
  }
  return true;
}

class Checker {
 public:
  Checker(const RunQuery& gpu, const RunQuery& cpu) : gpu_(gpu), cpu_(cpu) {}

  absl::Status CheckPlain(DType dtype) const {
    const TensorSpec spec = {dtype, {kRows, kColumns}};
    ABSL_ASSIGN_OR_RETURN(const Buffer input, MakeInput(spec));
    for (const int64_t axis : {0, 1}) {
      ABSL_RETURN_IF_ERROR(Check(BlockIn(input, spec), {{}, {.ops = OpsOf(spec), .axes = {axis}}}));
    }
    return absl::OkStatus();
  }

  // All dtypes share these kernels, so a few have all the states and the others only their reader.
  absl::Status CheckSweeps(DType dtype) const {
    const TensorSpec spec = {dtype, {kSweptRows, kColumns}};
    ABSL_ASSIGN_OR_RETURN(const Buffer input, MakeInput(spec));
    const Block block = BlockIn(input, spec);
    const bool all = dtype == DType::kFloat64 || dtype == DType::kInt64 || IsComplex(dtype);
    const std::vector<Op> ops = all ? OpsOf(spec) : std::vector{Op::kMean};
    ABSL_RETURN_IF_ERROR(Check(block, {{}, {.ops = ops, .windows = {{0, 16}}}}));
    if (dtype != DType::kFloat32) return absl::OkStatus();

    const Decoding decoding = {.missing = {-1.0, 2.0}, .scale = 0.5};
    ABSL_RETURN_IF_ERROR(
        Check(block, {{}, {.ops = OpsOf(spec), .axes = {0}, .decoding = decoding}}));
    const TensorSpec of_operands = {DType::kUint8, {kSweptRows, 1}};
    ABSL_ASSIGN_OR_RETURN(const Buffer operand, MakeInput(of_operands));
    Query query = {{},
                   {.ops = {Op::kMean, Op::kStd, Op::kL2, Op::kArgmax, Op::kHistogram},
                    .axes = {0},
                    .absolute = true,
                    .group_count = 6,
                    .bins = {0, 1, 2.5, 7}}};
    for (const Role role : kRoles)
      query.operands[role].emplace().block = BlockIn(operand, of_operands);
    ABSL_RETURN_IF_ERROR(Check(block, std::move(query)));
    return Check(
        block,
        {{}, {.ops = {Op::kQuantile}, .q = {0.1, 0.9}, .relative_error = 0.1}, PartialOptions()});
  }

 private:
  static std::vector<Op> OpsOf(const TensorSpec& spec) {
    std::vector<Op> ops;
    for (const Op op : kAllOps) {
      if (MakePlan(spec, {.ops = {op}}).ok()) ops.push_back(op);
    }
    return ops;
  }

  absl::Status Check(const Block& block, Query query) const {
    if (!query.reduction.windows.empty()) std::erase_if(query.reduction.ops, IsArg);
    ABSL_ASSIGN_OR_RETURN(const ResolvedQuery resolved, Resolve(block, query));
    ABSL_ASSIGN_OR_RETURN(const Outcome expected, cpu_(resolved));
    ABSL_ASSIGN_OR_RETURN(const Outcome actual, gpu_(resolved));
    for (size_t i = 0; i < expected.results.size(); ++i) {
      if (Agree(actual.results[i], expected.results[i])) continue;
      return absl::InternalError(
          absl::StrCat("its ", OpName(query.reduction.ops[query.partial ? 0 : i]), " of ",
                       DTypeName(block.spec.dtype), " differs from the CPU's"));
    }
    return absl::OkStatus();
  }

  const RunQuery& gpu_;
  const RunQuery& cpu_;
};

}  // namespace

Block BlockIn(const Buffer& bytes, const TensorSpec& spec) {
  return {spec, std::make_shared<MemorySource>(bytes.span().first(spec.bytes()))};
}

absl::Status CheckAgreement(const RunQuery& gpu, const RunQuery& cpu) {
  const Checker checker(gpu, cpu);
  for (const DType dtype : kKnownDTypes) {
    ABSL_RETURN_IF_ERROR(checker.CheckPlain(dtype));
    ABSL_RETURN_IF_ERROR(checker.CheckSweeps(dtype));
  }
  return absl::OkStatus();
}

}  // namespace sumac
