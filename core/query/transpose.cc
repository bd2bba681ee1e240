#include "core/query/transpose.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"

namespace sumac {
namespace {

// A taller band means longer reads of a file, and fewer passes over a deflated one.
constexpr int64_t kBandBytes = 32 << 20;
// What is read at once on the way into a band; it stays in L2.
constexpr int64_t kPieceBytes = 256 << 10;
// A block that fits in L1 both as it is read and as it is written.
constexpr int64_t kBlockElements = 1024;

// One dimension of a copy. Steps are in bytes.
struct Axis {
  int64_t count;
  int64_t from_step;
  int64_t to_step;
};

template <size_t kSize>
void CopyBlock(std::span<const Axis> axes, const std::byte* from, std::byte* to) {
  const Axis axis = axes.front();
  if (axes.size() == 1) {
    for (int64_t i = 0; i < axis.count; ++i) {
      std::memcpy(to + i * axis.to_step, from + i * axis.from_step, kSize);
    }
    return;
  }
  for (int64_t i = 0; i < axis.count; ++i) {
    CopyBlock<kSize>(axes.subspan(1), from + i * axis.from_step, to + i * axis.to_step);
  }
}

using BlockCopier = void (*)(std::span<const Axis>, const std::byte*, std::byte*);

BlockCopier CopierFor(int64_t size) {
  if (size == 1) return CopyBlock<1>;
  if (size == 2) return CopyBlock<2>;
  if (size == 4) return CopyBlock<4>;
  return size == 8 ? CopyBlock<8> : CopyBlock<16>;
}

// Halves the longest axis until what is left is one block.
void CopyInBlocks(std::span<Axis> axes, int64_t elements, BlockCopier copy, const std::byte* from,
                  std::byte* to) {
  if (elements <= kBlockElements) return copy(axes, from, to);
  Axis& longest = *std::ranges::max_element(axes, {}, &Axis::count);
  const int64_t count = longest.count;
  const int64_t half = count / 2;
  longest.count = half;
  CopyInBlocks(axes, elements / count * half, copy, from, to);
  longest.count = count - half;
  CopyInBlocks(axes, elements / count * (count - half), copy, from + half * longest.from_step,
               to + half * longest.to_step);
  longest.count = count;
}

// Consecutive elements of a row-major tensor that also form a box.
struct Stretch {
  int64_t first = 0;
  int64_t elements = 1;
  Shape corner;
  Shape shape;
};

// The largest box of at most `limit` elements that holds element `index`, and as few before it as
// it can. `shape` has elements.
Stretch StretchAround(const Shape& shape, int64_t index, int64_t limit) {
  Stretch box{.corner = Shape(shape.size()), .shape = Shape(shape.size())};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (stride * shape[axis] <= limit) {
      box.shape[axis] = shape[axis];
    } else {
      box.corner[axis] = index / stride % shape[axis];
      box.shape[axis] = std::clamp<int64_t>(limit / stride, 1, shape[axis] - box.corner[axis]);
    }
    box.first += box.corner[axis] * stride;
    box.elements *= box.shape[axis];
  }
  return box;
}

// The same for a box that begins at `index`.
Stretch StretchFrom(const Shape& shape, int64_t index, int64_t limit) {
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (const int64_t at = index / stride % shape[axis]; at != 0) {
      return StretchAround(shape, index, std::min(limit, (shape[axis] - at) * stride));
    }
  }
  return StretchAround(shape, index, limit);
}

// Copies `box` of a tensor of `spec`, whose elements are at `from`, to its place in the transposed
// tensor at `to`.
void PlaceTransposed(const TensorSpec& spec, const Stretch& box, const std::byte* from,
                     std::byte* to) {
  const int64_t size = SizeOf(spec.dtype);
  std::vector<Axis> axes;
  int64_t from_step = box.elements * size;
  int64_t to_step = size;
  for (size_t axis = 0; axis < spec.shape.size(); to_step *= spec.shape[axis++]) {
    from_step /= box.shape[axis];
    to += box.corner[axis] * to_step;
    if (box.shape[axis] > 1) axes.push_back({box.shape[axis], from_step, to_step});
  }
  if (axes.empty()) axes.push_back({1, 0, 0});
  // The innermost loop should be the longest.
  std::ranges::iter_swap(std::ranges::max_element(axes, {}, &Axis::count), axes.end() - 1);
  CopyInBlocks(axes, box.elements, CopierFor(size), from, to);
}

class TransposedSource final : public Source {
 public:
  explicit TransposedSource(TensorView tensor) : tensor_(std::move(tensor)) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      while (!Holds(offset)) ABSL_RETURN_IF_ERROR(LoadPieceFor(offset));
      const auto rest = Rest(offset);
      const size_t size = std::min(rest.size(), out.size());
      std::memcpy(out.data(), rest.data(), size);
      out = out.subspan(size);
      offset += static_cast<int64_t>(size);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Approach(int64_t offset, int64_t size) const override {
    if (!Holds(offset)) {
      ABSL_RETURN_IF_ERROR(LoadPieceFor(offset));
    }
    return Holds(offset) ? std::min(size, std::ssize(Rest(offset))) : 0;
  }

  bool sequential() const override { return true; }
  bool may_block() const override { return true; }

 private:
  int64_t element_size() const { return SizeOf(tensor_.spec.dtype); }

  bool InBand(int64_t offset) const {
    const int64_t index = offset / element_size();
    return index >= band_.first && index < band_.first + band_.elements;
  }
  bool Holds(int64_t offset) const { return InBand(offset) && loaded_ == band_.elements; }

  std::span<const std::byte> Rest(int64_t offset) const {
    return memory_.span()
        .first(band_.elements * element_size())
        .subspan(offset - band_.first * element_size());
  }

  absl::Status BeginBandAround(int64_t offset) const {
    const TensorSpec& spec = tensor_.spec;
    if (memory_.size() == 0) {
      ABSL_ASSIGN_OR_RETURN(memory_, Buffer::Allocate(TransposedViewMemory(spec)));
    }
    const Stretch band = StretchAround(Shape(spec.shape.rbegin(), spec.shape.rend()),
                                       offset / element_size(), kBandBytes / element_size());
    std::vector<Slice> slices;
    for (size_t axis = band.shape.size(); axis-- > 0;) {
      slices.push_back({band.corner[axis], band.corner[axis] + band.shape[axis]});
    }
    ABSL_ASSIGN_OR_RETURN(part_, ApplySlices(tensor_, slices));
    band_ = band;
    loaded_ = 0;
    return absl::OkStatus();
  }

  absl::Status LoadPieceFor(int64_t offset) const {
    if (!InBand(offset)) {
      ABSL_RETURN_IF_ERROR(BeginBandAround(offset));
    }
    const int64_t size = element_size();
    const int64_t wanted = std::min(kPieceBytes, (band_.elements - loaded_) * size);
    ABSL_ASSIGN_OR_RETURN(const int64_t ready, part_.source->Approach(loaded_ * size, wanted));
    if (ready == 0) return absl::OkStatus();
    const Stretch piece = StretchFrom(part_.spec.shape, loaded_, ready / size);
    const auto bytes = memory_.span().subspan(band_.elements * size, piece.elements * size);
    ABSL_RETURN_IF_ERROR(part_.source->Read(loaded_ * size, bytes));
    PlaceTransposed(part_.spec, piece, bytes.data(), memory_.data());
    loaded_ += piece.elements;
    return absl::OkStatus();
  }

  const TensorView tensor_;
  // The band, and after it the piece that is being read.
  mutable Buffer memory_;
  mutable Stretch band_ = {.elements = 0};
  // The band's elements in the order of `tensor_`, and how many of them are in their places.
  mutable TensorView part_;
  mutable int64_t loaded_ = 0;
};

}  // namespace

bool OrderMatters(const Shape& shape) {
  return std::ranges::count(shape, 0) == 0 && std::ssize(shape) - std::ranges::count(shape, 1) > 1;
}

absl::Status Transpose(Tensor& tensor) {
  TensorSpec& spec = tensor.spec;
  if (OrderMatters(spec.shape)) {
    ABSL_ASSIGN_OR_RETURN(Buffer data, Buffer::Allocate(spec.bytes()));
    const Stretch whole = StretchAround(spec.shape, 0, spec.elements());
    PlaceTransposed(spec, whole, tensor.data.data(), data.data());
    tensor.data = std::move(data);
  }
  std::ranges::reverse(spec.shape);
  return absl::OkStatus();
}

TensorView TransposedView(TensorView tensor) {
  if (OrderMatters(tensor.spec.shape)) tensor.source = std::make_shared<TransposedSource>(tensor);
  std::ranges::reverse(tensor.spec.shape);
  return tensor;
}

int64_t TransposedViewMemory(const TensorSpec& spec) {
  if (!OrderMatters(spec.shape)) return 0;
  return std::min(spec.bytes(), kBandBytes) + std::min(spec.bytes(), kPieceBytes);
}

}  // namespace sumac
