// Where a back end gets a tensor's elements from.

#ifndef SUMAC_CORE_TENSOR_SOURCE_H_
#define SUMAC_CORE_TENSOR_SOURCE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "core/tensor/buffer.h"

namespace sumac {

// The row-major, little-endian bytes of one tensor. Offsets and sizes count bytes, cover whole
// elements and lie within the tensor. Thread-safe unless `sequential()`.
class Source {
 public:
  virtual ~Source() = default;

  // The bytes in place, if they are contiguous in host memory; else null. They may be misaligned,
  // and stay valid as long as the source.
  virtual const std::byte* Peek(int64_t /*offset*/, int64_t /*size*/) const { return nullptr; }

  // Copies the bytes from `offset` on into `out`.
  virtual absl::Status Read(int64_t offset, std::span<std::byte> out) const = 0;

  // Whether reads must come one at a time, each at or after the end of the one before. Unless
  // its bytes are sent, it may start over for another pass.
  virtual bool sequential() const { return false; }

  // How many of the `size` bytes from `offset` on can now be read in one short turn of a worker. A
  // sequential source may first have far to go, as an inflater has to a distant slice. Then it goes
  // one turn's worth of the way and gives 0, to be asked again. Read works without this too.
  virtual absl::StatusOr<int64_t> Approach(int64_t /*offset*/, int64_t size) const { return size; }

  // Whether a read may wait for a disk or a GPU, and so has no place on a caller's thread.
  virtual bool may_block() const { return false; }

  // The GPU whose memory holds the elements, if one does.
  virtual std::optional<int> gpu() const { return std::nullopt; }
};

// Contiguous host memory.
class MemorySource final : public Source {
 public:
  // Borrows `bytes`, which must outlive the source.
  explicit MemorySource(std::span<const std::byte> bytes) : bytes_(bytes) {}
  explicit MemorySource(Buffer buffer) : owned_(std::move(buffer)), bytes_(owned_.span()) {}

  const std::byte* Peek(int64_t offset, int64_t size) const override;
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;

 private:
  Buffer owned_;
  std::span<const std::byte> bytes_;
};

// A Cord read in place. Its fragments may be cut at any byte.
class CordSource final : public Source {
 public:
  explicit CordSource(absl::Cord cord);
  CordSource(const CordSource&) = delete;
  CordSource& operator=(const CordSource&) = delete;

  const std::byte* Peek(int64_t offset, int64_t size) const override;
  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;

 private:
  struct Fragment {
    int64_t offset;
    std::span<const std::byte> bytes;
  };

  const Fragment* FragmentAt(int64_t offset) const;

  absl::Cord cord_;
  std::vector<Fragment> fragments_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_SOURCE_H_
