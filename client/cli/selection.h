// What --slice selects. As in Python, an index picks one entry and drops its dimension.
//
// An index becomes a slice of one entry. A request then drops that axis; or, for a reduction that
// servers without `dropped_axes` can answer too, its axes pass over that dimension, and the results
// are given the shapes that the user expects.

#ifndef SUMAC_CLIENT_CLI_SELECTION_H_
#define SUMAC_CLIENT_CLI_SELECTION_H_

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/reduction.h"
#include "core/tensor/slice.h"

namespace sumac::cli {

struct Selection {
  // One for each leading dimension.
  std::vector<std::variant<Slice, int64_t>> entries;

  static Selection Of(std::span<const Slice> slices) { return {{slices.begin(), slices.end()}}; }

  std::vector<int64_t> IndexedAxes() const;
  bool HasIndex() const { return !IndexedAxes().empty(); }
  std::vector<Slice> Slices() const;

  // The selected part of a tensor of `whole`. Fails with InvalidArgument for an index that is out
  // of range, and as ResolveSlices does.
  absl::StatusOr<TensorSpec> Apply(TensorSpec whole) const;

  // The axis of a selected part that `word` stands for: a number, or a name among the whole
  // tensor's `dimensions`. Fails with InvalidArgument for any other word.
  absl::StatusOr<int64_t> AxisNamed(const std::string& word,
                                    std::span<const std::string> dimensions) const;

  // `reduction`, which is of a selected part of `rank`, for what Slices selects.
  absl::StatusOr<Reduction> WithSlicedAxes(Reduction reduction, int rank) const;
};

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_SELECTION_H_
