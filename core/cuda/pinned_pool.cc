#include "core/cuda/pinned_pool.h"

#include <vector>

#include "core/tensor/box.h"

namespace sumac::cuda {

std::shared_ptr<std::byte> PinnedPool::Lend(int64_t bytes) {
  Memory memory = Take(DivideUp(bytes, kChunk) * kChunk);
  std::byte* const data = memory.data();
  if (data == nullptr) return nullptr;
  return {data, [pool = shared_from_this(), memory = std::move(memory)](std::byte*) mutable {
            const std::scoped_lock lock(pool->mutex_);
            pool->spares_.push_back(std::move(memory));
          }};
}

Memory PinnedPool::Take(int64_t bytes) {
  std::vector<Memory> dropped;
  std::unique_lock lock(mutex_);
  int64_t spare_bytes = 0;
  for (auto spare = spares_.begin(); spare != spares_.end(); ++spare) {
    spare_bytes += spare->size();
    if (spare->size() < bytes || spare->size() >= 2 * bytes) continue;
    Memory memory = std::move(*spare);
    spares_.erase(spare);
    return memory;
  }
  if (bytes > room_ + spare_bytes) return {};
  for (room_ -= bytes; room_ < 0; spares_.pop_front()) {
    room_ += dropped.emplace_back(std::move(spares_.front())).size();
  }
  lock.unlock();
  dropped.clear();
  absl::StatusOr<Memory> memory = Memory::Allocate(*runtime_, MemoryKind::kPinned, bytes);
  if (memory.ok()) return *std::move(memory);
  lock.lock();
  room_ += bytes;
  return {};
}

}  // namespace sumac::cuda
