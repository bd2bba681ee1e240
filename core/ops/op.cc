#include "core/ops/op.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ops/descriptor.h"

namespace sumac {

std::string_view OpName(Op op) { return Describe(op).name; }

absl::StatusOr<Op> ParseOp(std::string_view name) {
  for (const Op op : kKnownOps) {
    if (OpName(op) == name) return op;
  }
  const std::string names =
      absl::StrJoin(kKnownOps, ", ", [](std::string* out, Op op) { out->append(OpName(op)); });
  return absl::InvalidArgumentError(absl::StrCat("unknown op \"", name, "\"; use one of ", names));
}

}  // namespace sumac
