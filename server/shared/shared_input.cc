#include "server/shared/shared_input.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/tensor/box.h"
#include "proto/convert.h"

namespace sumac::server {
namespace {

// A smaller tensor in Fortran order is read row by row, and so has the bits of a row-major copy.
constexpr int64_t kLeastFortranBytes = 1 << 20;

class RegionSource final : public Source {
 public:
  explicit RegionSource(std::shared_ptr<const Region> region) : region_(std::move(region)) {}

  const std::byte* Peek(int64_t offset, int64_t /*size*/) const override {
    return region_->data() + offset;
  }
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    std::memcpy(out.data(), region_->data() + offset, out.size());
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<const Region> region_;
};

class SharedSource final : public Source {
 public:
  // `bytes` lays out the bytes of the elements.
  SharedSource(std::shared_ptr<const Region> region, StridedLayout bytes, bool in_place)
      : bytes_(std::make_shared<RegionSource>(std::move(region)), DType::kUint8, std::move(bytes)),
        in_place_(in_place) {}

  const std::byte* Peek(int64_t offset, int64_t size) const override {
    return in_place_ ? bytes_.Peek(offset, size) : nullptr;
  }
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    return bytes_.Read(offset, out);
  }

 private:
  StridedSource bytes_;
  bool in_place_;
};

Shape RowMajorByteStrides(const Shape& shape, int64_t size) {
  Shape strides = RowMajorStrides(shape);
  for (int64_t& stride : strides) stride *= size;
  return strides;
}

StridedLayout Reversed(StridedLayout layout) {
  std::ranges::reverse(layout.shape);
  std::ranges::reverse(layout.strides);
  return layout;
}

bool IsRowMajor(const StridedLayout& layout, int64_t size) {
  const Shape strides = RowMajorByteStrides(layout.shape, size);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != strides[axis]) return false;
  }
  return true;
}

// Where the elements end, if all of them lie in the region.
absl::StatusOr<int64_t> EndOf(const StridedLayout& layout, int64_t size, const Region& region) {
  ABSL_RETURN_IF_ERROR(region.CheckRange("an element of tensor.shared", layout.offset, size));
  int64_t first = layout.offset;
  int64_t end = layout.offset + size;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(layout.shape[axis] - 1, layout.strides[axis], &reach) ||
        reach < -first || reach > region.size() - end) {
      return absl::InvalidArgumentError(
          absl::StrCat("tensor.shared: shape ", ShapeText(layout.shape), " with strides ",
                       ShapeText(layout.strides), " from offset ", layout.offset,
                       " leads out of the ", region.size(), " bytes of its region"));
    }
    (reach < 0 ? first : end) += reach;
  }
  return end;
}

}  // namespace

absl::StatusOr<Block> SharedBlock(SharedFolder& folder, const v1::Tensor& tensor, bool in_place) {
  const v1::SharedElements& shared = tensor.shared();
  ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, SpecFromProto(tensor));
  if (HasElements(tensor)) {
    return absl::InvalidArgumentError("tensor has shared and other elements; give only one kind");
  }
  if (!shared.strides().empty() && shared.strides_size() != tensor.shape_size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "tensor.shared.strides has ", shared.strides_size(), " entries, and shape has ",
        tensor.shape_size(), "; give one for each axis, or none"));
  }
  ABSL_ASSIGN_OR_RETURN(auto region, folder.Open(shared.region(), /*writable=*/false));
  Block block = {.spec = spec, .source = std::make_shared<MemorySource>(Buffer()), .sent = true};
  if (spec.elements() == 0) return block;

  const int64_t size = SizeOf(spec.dtype);
  StridedLayout layout = {
      shared.offset(), spec.shape, {shared.strides().begin(), shared.strides().end()}};
  if (layout.strides.empty()) layout.strides = RowMajorByteStrides(spec.shape, size);
  ABSL_ASSIGN_OR_RETURN(const int64_t end, EndOf(layout, size, *region));
  block.fortran_order = spec.bytes() > kLeastFortranBytes && !IsRowMajor(layout, size) &&
                        IsRowMajor(Reversed(layout), size);
  if (block.fortran_order) layout = Reversed(std::move(layout));
  layout.shape.push_back(size);
  layout.strides.push_back(1);
  block.source = std::make_shared<SharedSource>(region, std::move(layout), in_place);
  block.verify = [region = std::move(region), end] { return region->CheckIntact(end); };
  return block;
}

}  // namespace sumac::server
