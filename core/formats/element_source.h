// The elements of one tensor, within a file or a member of an archive.

#ifndef SUMAC_CORE_FORMATS_ELEMENT_SOURCE_H_
#define SUMAC_CORE_FORMATS_ELEMENT_SOURCE_H_

#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "core/tensor/dtype.h"
#include "core/tensor/source.h"

namespace sumac {

class ElementSource final : public Source {
 public:
  // The elements begin at byte `start` of `bytes`.
  ElementSource(std::shared_ptr<const Source> bytes, int64_t start, DType dtype, std::endian order)
      : bytes_(std::move(bytes)), start_(start), dtype_(dtype), order_(order) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  bool sequential() const override { return bytes_->sequential(); }
  absl::StatusOr<int64_t> Approach(int64_t offset, int64_t size) const override {
    return bytes_->Approach(start_ + offset, size);
  }
  bool may_block() const override { return bytes_->may_block(); }

 private:
  std::shared_ptr<const Source> bytes_;
  int64_t start_;
  DType dtype_;
  std::endian order_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_ELEMENT_SOURCE_H_
