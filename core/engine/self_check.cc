#include "core/engine/self_check.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/engine/await.h"
#include "core/ops/descriptor.h"
#include "core/tensor/number.h"
#include "core/tensor/small_floats.h"

namespace sumac {
namespace {

// Short rows give a thread whole outputs, and long columns merge the states of many. Both are odd.
constexpr int64_t kRows = 601;
constexpr int64_t kColumns = 7;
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
    if (x != y && !(std::abs(x - y) <= kTolerance * std::max(std::abs(y), 1.0))) return false;
  }
  return true;
}

absl::Status CheckRequest(Backend& gpu, Backend& cpu, const Plan& plan, const Buffer& input) {
  ABSL_ASSIGN_OR_RETURN(const Outcome expected, RunAndWait(cpu, plan, input.span()));
  ABSL_ASSIGN_OR_RETURN(const Outcome actual, RunAndWait(gpu, plan, input.span()));
  for (size_t i = 0; i < plan.results.size(); ++i) {
    if (Agree(actual.results[i], expected.results[i])) continue;
    return absl::InternalError(absl::StrCat("its ", OpName(plan.results[i].op), " of ",
                                            DTypeName(plan.input.dtype),
                                            " differs from the CPU's"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Outcome> RunAndWait(Backend& backend, const Plan& plan,
                                   std::span<const std::byte> input) {
  return Await<Outcome>([&](Done done) {
    backend.Submit(plan, std::make_shared<MemorySource>(input), nullptr, std::move(done));
  });
}

absl::Status CheckAgreement(Backend& gpu, Backend& cpu) {
  for (const DType dtype : kKnownDTypes) {
    const TensorSpec spec = {dtype, {kRows, kColumns}};
    ABSL_ASSIGN_OR_RETURN(const Buffer input, MakeInput(spec));
    Reduction reduction;
    for (const Op op : kAllOps) {
      if (MakePlan(spec, {.ops = {op}}).ok()) reduction.ops.push_back(op);
    }
    for (const int64_t axis : {0, 1}) {
      reduction.axes = {axis};
      ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(spec, reduction));
      ABSL_RETURN_IF_ERROR(CheckRequest(gpu, cpu, plan, input));
    }
  }
  return absl::OkStatus();
}

}  // namespace sumac
