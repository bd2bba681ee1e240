// The elements of one tensor, read where they lie in the page cache.

#ifndef SUMAC_CORE_STORAGE_MAPPED_SOURCE_H_
#define SUMAC_CORE_STORAGE_MAPPED_SOURCE_H_

#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "core/storage/file.h"
#include "core/tensor/source.h"

namespace sumac {

class MappedSource final : public Source {
 public:
  // Null unless the `size` bytes from `start` on seem to be in the page cache.
  static std::shared_ptr<const MappedSource> Create(std::shared_ptr<const File> file, int64_t start,
                                                    int64_t size) {
    std::shared_ptr<const Mapping> mapping = file->MapIfResident(start, size);
    if (mapping == nullptr) return nullptr;
    return std::make_shared<MappedSource>(std::move(file), std::move(mapping), start, start + size);
  }

  MappedSource(std::shared_ptr<const File> file, std::shared_ptr<const Mapping> mapping,
               int64_t start, int64_t end)
      : file_(std::move(file)), mapping_(std::move(mapping)), start_(start), end_(end) {}

  // Null once the mapping is lost, so that the reader comes to Read and stops.
  const std::byte* Peek(int64_t offset, int64_t /*size*/) const override {
    return mapping_->lost() ? nullptr : mapping_->data() + start_ + offset;
  }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    if (mapping_->lost()) return Check();
    if (!out.empty()) std::memcpy(out.data(), mapping_->data() + start_ + offset, out.size());
    return absl::OkStatus();
  }

  // Fails if what was read until now may not have been the file's.
  absl::Status Check() const { return file_->CheckMapped(*mapping_, end_); }

 private:
  std::shared_ptr<const File> file_;
  std::shared_ptr<const Mapping> mapping_;
  int64_t start_;
  int64_t end_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_MAPPED_SOURCE_H_
