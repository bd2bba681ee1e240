#include "core/tensor/slice.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac {
namespace {

// Copying this much from the page cache costs about what a second system call does, and a gap
// narrower than a page spares the disk nothing.
constexpr int64_t kWideGap = 2048;
// What is read at once where gaps are narrow: enough to hide the call, and small beside L2.
constexpr int64_t kWindowBytes = 64 << 10;
// A loop over so few runs is mostly overhead, so the loop around it is made the inner one.
constexpr int64_t kFewRuns = 4;

int64_t ResolveBound(std::optional<int64_t> bound, int64_t absent, int64_t size) {
  if (!bound) return absent;
  return std::clamp<int64_t>(*bound < 0 ? *bound + size : *bound, 0, size);
}

// `count` runs of `size` bytes each, and how far apart they are on either side.
struct Runs {
  int64_t count;
  int64_t size;
  int64_t from_stride;
  int64_t to_stride;
};

// A call of memcpy costs far more than a short run does, so one of up to twice `kWord` bytes is
// copied as its first and its last word.
template <int64_t kWord>
void CopyWords(const Runs runs, const std::byte* from, std::byte* to) {
  const int64_t last = runs.size - kWord;
  if (last == 0) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < runs.count; ++i) {
      std::memcpy(to + i * runs.to_stride, from + i * runs.from_stride, kWord);
    }
    return;
  }
  for (int64_t i = 0; i < runs.count; ++i) {
    std::memcpy(to + i * runs.to_stride, from + i * runs.from_stride, kWord);
    std::memcpy(to + i * runs.to_stride + last, from + i * runs.from_stride + last, kWord);
  }
}

void CopyRuns(const Runs runs, const std::byte* from, std::byte* to) {
  if (runs.size < 2) return CopyWords<1>(runs, from, to);
  if (runs.size < 4) return CopyWords<2>(runs, from, to);
  if (runs.size < 8) return CopyWords<4>(runs, from, to);
  if (runs.size < 16) return CopyWords<8>(runs, from, to);
  if (runs.size <= 32) return CopyWords<16>(runs, from, to);
  for (int64_t i = 0; i < runs.count; ++i) {
    std::memcpy(to + i * runs.to_stride, from + i * runs.from_stride, runs.size);
  }
}

}  // namespace

absl::StatusOr<StridedLayout> ResolveSlices(const Shape& shape, std::span<const Slice> slices) {
  if (slices.size() > shape.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("slices has ", slices.size(), " entries, but shape ", ShapeText(shape),
                     " has rank ", shape.size(), "; give at most one for each dimension"));
  }
  StridedLayout layout{.shape = shape, .strides = Shape(shape.size())};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Slice slice = axis < slices.size() ? slices[axis] : Slice{};
    const int64_t step = slice.step.value_or(1);
    if (step <= 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("slices[", axis, "].step is ", step, "; it must be positive"));
    }
    const int64_t start = ResolveBound(slice.start, 0, shape[axis]);
    const int64_t stop = ResolveBound(slice.stop, shape[axis], shape[axis]);
    const int64_t count = stop > start ? (stop - start - 1) / step + 1 : 0;
    layout.shape[axis] = count;
    // A step that is never taken may be large enough to overflow.
    layout.strides[axis] = count > 1 ? stride * step : stride;
    if (count > 0) layout.offset += start * stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  if (std::ranges::count(layout.shape, 0) > 0) layout.offset = 0;
  return layout;
}

absl::StatusOr<TensorView> ApplySlices(TensorView tensor, std::span<const Slice> slices) {
  if (slices.empty()) return tensor;
  ABSL_ASSIGN_OR_RETURN(StridedLayout layout, ResolveSlices(tensor.spec.shape, slices));
  if (layout.shape == tensor.spec.shape) return tensor;
  tensor.spec.shape = layout.shape;
  tensor.source = std::make_shared<StridedSource>(std::move(tensor.source), tensor.spec.dtype,
                                                  std::move(layout));
  return tensor;
}

// One call of Read. `at` is always a position in the base.
class StridedSource::Gather {
 public:
  Gather(const StridedSource& source, std::byte* out)
      : base_(*source.base_), levels_(source.levels_), out_(out) {}

  // Appends bytes [begin, end) of what the levels from `depth` on select.
  absl::Status Range(size_t depth, int64_t at, int64_t begin, int64_t end) {
    if (depth == levels_.size()) {
      std::byte* const to = std::exchange(out_, out_ + (end - begin));
      return base_.Read(at + begin, {to, out_});
    }
    const Level& level = levels_[depth];
    while (begin < end) {
      const int64_t item = at + begin / level.item_size * level.stride;
      const int64_t within = begin % level.item_size;
      if (const int64_t whole = (end - begin) / level.item_size; within == 0 && whole > 0) {
        ABSL_RETURN_IF_ERROR(Items(depth, item, whole));
        begin += whole * level.item_size;
      } else {
        const int64_t size = std::min(level.item_size - within, end - begin);
        ABSL_RETURN_IF_ERROR(Range(depth + 1, item, within, within + size));
        begin += size;
      }
    }
    return absl::OkStatus();
  }

 private:
  // Appends `count` whole items.
  absl::Status Items(size_t depth, int64_t at, int64_t count) {
    const Level& level = levels_[depth];
    const auto extent = [&](int64_t items) {
      return (items - 1) * level.stride + level.item_extent;
    };
    if (const std::byte* bytes = base_.Peek(at, extent(count))) {
      Copy(depth, bytes, count);
      return absl::OkStatus();
    }
    if (level.gap >= kWideGap || extent(std::min<int64_t>(count, 2)) > kWindowBytes) {
      for (int64_t i = 0; i < count; ++i) {
        ABSL_RETURN_IF_ERROR(Range(depth + 1, at + i * level.stride, 0, level.item_size));
      }
      return absl::OkStatus();
    }
    if (window_.size() == 0) {
      ABSL_ASSIGN_OR_RETURN(window_, Buffer::Allocate(kWindowBytes));
    }
    const int64_t per_window = (kWindowBytes - level.item_extent) / level.stride + 1;
    for (int64_t i = 0; i < count; i += per_window) {
      const int64_t items = std::min(per_window, count - i);
      ABSL_RETURN_IF_ERROR(base_.Read(at + i * level.stride, window_.span().first(extent(items))));
      Copy(depth, window_.data(), items);
    }
    return absl::OkStatus();
  }

  void Copy(size_t depth, const std::byte* from, int64_t count) {
    const Level& level = levels_[depth];
    const Level& last = levels_.back();
    const Runs runs{count, last.item_size, level.stride, level.item_size};
    if (&level == &last) {
      CopyRuns(runs, from, out_);
    } else if (&level + 1 == &last && last.count <= kFewRuns) {
      for (int64_t i = 0; i < last.count; ++i) {
        CopyRuns(runs, from + i * last.stride, out_ + i * last.item_size);
      }
    } else {
      for (int64_t i = 0; i < count; ++i) {
        Copy(depth + 1, from + i * level.stride, levels_[depth + 1].count);
      }
      return;
    }
    out_ += count * level.item_size;
  }

  const Source& base_;
  std::span<const Level> levels_;
  std::byte* out_;
  Buffer window_;
};

StridedSource::StridedSource(std::shared_ptr<const Source> base, DType dtype, StridedLayout layout)
    : base_(std::move(base)),
      element_size_(SizeOf(dtype)),
      layout_(std::move(layout)),
      start_(layout_.offset * SizeOf(dtype)),
      run_(SizeOf(dtype)) {
  if (std::ranges::count(layout_.shape, 0) > 0) return;
  for (size_t axis = layout_.shape.size(); axis-- > 0;) {
    const int64_t count = layout_.shape[axis];
    const int64_t stride = layout_.strides[axis] * SizeOf(dtype);
    if (count == 1) continue;
    if (levels_.empty()) {
      if (stride == run_) {
        run_ *= count;
      } else {
        levels_.push_back({count, stride, run_, run_, stride - run_});
      }
      continue;
    }
    Level& inner = levels_.back();
    if (stride % inner.count == 0 && stride / inner.count == inner.stride) {
      inner.count *= count;
      continue;
    }
    const int64_t extent = (inner.count - 1) * inner.stride + inner.item_extent;
    levels_.push_back({count, stride, inner.count * inner.item_size, extent,
                       std::max(inner.gap, stride - extent)});
  }
  std::ranges::reverse(levels_);
}

int64_t StridedSource::InBase(int64_t offset) const {
  int64_t at = start_;
  for (const Level& level : levels_) {
    at += offset / level.item_size * level.stride;
    offset %= level.item_size;
  }
  return at + offset;
}

const std::byte* StridedSource::Peek(int64_t offset, int64_t size) const {
  return size > run_ - offset % run_ ? nullptr : base_->Peek(InBase(offset), size);
}

absl::StatusOr<int64_t> StridedSource::Approach(int64_t offset, int64_t size) const {
  if (size == 0 || !sequential()) return size;
  const int64_t first = InBase(offset);
  ABSL_ASSIGN_OR_RETURN(const int64_t ready,
                        base_->Approach(first, InBase(offset + size - 1) + 1 - first));
  const auto elements =
      std::views::iota(0, static_cast<int>(std::min(size, ready) / element_size_));
  const auto beyond = std::ranges::partition_point(elements, [&](int element) {
    return InBase(offset + element * element_size_) < first + ready;
  });
  return (beyond - elements.begin()) * element_size_;
}

absl::Status StridedSource::Read(int64_t offset, std::span<std::byte> out) const {
  if (out.empty()) return absl::OkStatus();
  return Gather(*this, out.data()).Range(0, start_, offset, offset + std::ssize(out));
}

}  // namespace sumac
