// Owns the bytes of a tensor, of states or of scratch space.

#ifndef SUMAC_CORE_TENSOR_BUFFER_H_
#define SUMAC_CORE_TENSOR_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"

namespace sumac {

// Move-only. The bytes are aligned for any dtype, and from 4 KiB up to a cache line.
class Buffer {
 public:
  Buffer() = default;

  // The bytes are not initialized. Fails with ResourceExhausted if the system has no memory.
  static absl::StatusOr<Buffer> Allocate(int64_t size);
  static absl::StatusOr<Buffer> CopyOf(std::span<const std::byte> bytes);
  // Stands for bytes that `lender` keeps, which are aligned as a buffer's own would be.
  static Buffer Borrow(std::span<std::byte> bytes, std::shared_ptr<const void> lender);

  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }
  int64_t size() const { return data_ == nullptr ? 0 : size_; }
  std::span<std::byte> span() { return {data(), static_cast<size_t>(size())}; }
  std::span<const std::byte> span() const { return {data(), static_cast<size_t>(size())}; }

 private:
  struct Free {
    void operator()(std::byte* data) const;

    std::shared_ptr<const void> lender;
  };

  std::unique_ptr<std::byte, Free> data_;
  int64_t size_ = 0;
};

// Keeps freed memory for reuse: up to `bytes` in large buffers, and as much in the allocator, or
// 256 MiB if that is less.
// Faulting fresh pages in costs more than reducing them, so a program that handles large tensors
// calls this at start.
void KeepFreedMemory(int64_t bytes);

// Hands what was kept back to the system. It takes some milliseconds.
void ReturnFreedMemory();

}  // namespace sumac

#endif  // SUMAC_CORE_TENSOR_BUFFER_H_
