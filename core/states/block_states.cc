#include "core/states/block_states.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/ops/extremes.h"
#include "core/states/accumulator.h"

namespace sumac {

int64_t BlockStates::FortranPlace(int64_t output) const {
  int64_t place = 0;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    if (format_->query().axes[axis]) continue;
    place = place * shape_[axis] + output % shape_[axis];
    output /= shape_[axis];
  }
  return place;
}

int64_t BlockStates::IndexInWhole(int64_t index) const {
  const StateQuery& query = format_->query();
  int64_t in_whole = 0;
  int64_t stride = 1;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    if (!query.axes[axis]) continue;
    in_whole += (origin_[axis] + index % shape_[axis]) * stride;
    index /= shape_[axis];
    stride *= query.place->whole_shape[axis];
  }
  return in_whole;
}

absl::StatusOr<bool> BlockStates::AddTo(Accumulator& accumulator,
                                        const std::vector<Tensor>& states) {
  if (done_ == 0 && section_ == 0) {
    int64_t reduced = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      if (format_->query().axes[axis]) reduced *= shape_[axis];
    }
    ABSL_RETURN_IF_ERROR(accumulator.BeginPart(reduced));
  }
  const auto [kind, dtype, size, total, start, end] = format_->sections()[section_];
  const int64_t count = std::min(kStatesInTurn, total - done_);
  const std::byte* const all = states[section_].data.data();
  if (fortran_order_) {
    run_.resize(count * size);
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(all + FortranPlace(done_ + i) * size, size, &run_[i * size]);
    }
  } else {
    run_.assign(all + done_ * size, all + (done_ + count) * size);
  }
  // A sweep's args count in the whole already. All args have their index in the same place.
  if ((kind == StateKind::kArgmin || kind == StateKind::kArgmax) &&
      format_->plan().sweep == nullptr) {
    for (auto& arg : std::span(reinterpret_cast<Arg<End::kMax, int64_t>*>(run_.data()), count)) {
      if (arg.index >= 0) arg.index = IndexInWhole(arg.index);
    }
  }
  accumulator.Add(section_, done_, count, run_.data());
  done_ += count;
  if (done_ < total) return true;
  done_ = 0;
  return ++section_ < states.size();
}

}  // namespace sumac
