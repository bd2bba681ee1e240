// Tensors that are kept in a GPU's memory, within a budget.

#ifndef SUMAC_CORE_CUDA_STORE_H_
#define SUMAC_CORE_CUDA_STORE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "core/cuda/runtime.h"
#include "core/tensor/slice.h"

namespace sumac::cuda {

class StoredTensor;

// Thread-safe, and must outlive its tensors.
class Store {
 public:
  Store(Runtime& runtime, int64_t limit) : runtime_(runtime), limit_(limit) {}

  // Takes `bytes` of the budget for a tensor, which has no memory yet. Fails with
  // ResourceExhausted.
  absl::StatusOr<std::shared_ptr<StoredTensor>> Reserve(int64_t bytes);

  int64_t limit() const { return limit_; }
  int64_t used() const { return used_.load(std::memory_order_relaxed); }

 private:
  friend class StoredTensor;

  Runtime& runtime_;
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

// Gives its share of the budget back when it is destroyed.
class StoredTensor final : public Source {
 public:
  StoredTensor(const StoredTensor&) = delete;
  StoredTensor& operator=(const StoredTensor&) = delete;
  ~StoredTensor() override;

  // Call it once, before anything is copied in. May take milliseconds.
  absl::Status Allocate();
  // An address on the GPU.
  std::byte* data() const { return memory_.data(); }

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override;
  bool may_block() const override { return true; }
  std::optional<int> gpu() const override { return store_.runtime_.properties().index; }

 private:
  friend class Store;

  StoredTensor(Store& store, int64_t bytes) : store_(store), bytes_(bytes) {}

  Store& store_;
  const int64_t bytes_;
  Memory memory_;
};

// Where an input is.
struct InputLocation {
  // The tensor on this GPU that it is, or is part of; null if it comes from the host.
  const std::byte* base = nullptr;
  // Which part, unless it is the elements from `base` on.
  const StridedLayout* layout = nullptr;
};

InputLocation FindStored(const Source& source, const Runtime& runtime);

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_STORE_H_
