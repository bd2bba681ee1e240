// Scratch space that is taken and given back like a stack.

#ifndef SUMAC_CORE_SWEEP_ARENA_H_
#define SUMAC_CORE_SWEEP_ARENA_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

namespace sumac::sweep {

class Arena {
 public:
  // Gives back all that was taken during its life.
  class Scope {
   public:
    explicit Scope(Arena& arena) : arena_(arena), before_(arena.free_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { arena_.free_ = before_; }

   private:
    Arena& arena_;
    std::span<std::byte> before_;
  };

  explicit Arena(std::span<std::byte> memory) : free_(memory) {}

  // Not initialized. The memory must have room for it.
  template <class T = std::byte>
  T* Take(int64_t count) {
    const size_t bytes = (count * sizeof(T) + 63) / 64 * 64;
    if (bytes > free_.size()) std::abort();
    std::byte* const taken = free_.data();
    free_ = free_.subspan(bytes);
    return reinterpret_cast<T*>(taken);
  }

 private:
  std::span<std::byte> free_;
};

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_ARENA_H_
