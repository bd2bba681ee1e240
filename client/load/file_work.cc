#include "client/load/file_work.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac::load {
namespace {

// Solving these takes a few seconds, and up to a gigabyte.
constexpr int64_t kMostSolved = 1 << 24;
// Of a result's largest element. Replicas on other CPUs may differ in the last bits.
constexpr double kSlack = 1e-6;

reference::Expected Like(const Reduction& reduction, const Outcome& outcome) {
  reference::Expected expected;
  for (const Tensor& tensor : outcome.results) {
    auto& [op, spec, answers] = expected.results.emplace_back();
    op = reduction.ops[expected.results.size() - 1];
    spec = tensor.spec;
    reference::Number largest = 0;
    for (int64_t i = 0; i < reference::NumberCount(spec); ++i) {
      answers.push_back({reference::Get(PartDType(spec.dtype), tensor.data.data(), i)});
      if (std::isfinite(answers.back().value))
        largest = std::max(largest, std::abs(answers.back().value));
    }
    for (reference::Answer& answer : answers) answer.slack = kSlack * largest;
  }
  return expected;
}

}  // namespace

absl::StatusOr<reference::Expected> ExpectedOfFile(const Client& client, Work& work,
                                                   std::vector<std::string>& warnings) {
  const CallOptions patient = {.timeout = std::chrono::minutes(10)};
  const FileInput file = {work.file, work.name};
  ABSL_ASSIGN_OR_RETURN(const FileEntry entry, client.DescribeTensor(file, patient));
  ABSL_ASSIGN_OR_RETURN(work.input, entry.spec);
  // This also finds a request that the file does not suit.
  ABSL_ASSIGN_OR_RETURN(const Outcome first,
                        client.Reduce({file, {}, work.reduction, work.device}, patient));
  if (entry.stored_dtype || work.input.elements() > kMostSolved) {
    warnings.push_back(absl::StrCat("The answers for ", work.file,
                                    " were only compared with the server's first, since it is ",
                                    entry.stored_dtype ? "decoded." : "large."));
    return Like(work.reduction, first);
  }
  ABSL_ASSIGN_OR_RETURN(const Elements elements, client.Get({file}, patient));
  const std::span<const std::byte> bytes = elements.tensor.data.span();
  if (elements.tensor.spec != work.input)
    return absl::FailedPreconditionError("it has just changed");
  return reference::Solve({work.input, {bytes.begin(), bytes.end()}, work.reduction});
}

}  // namespace sumac::load
