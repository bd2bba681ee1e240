// What kernel bodies are written against, so that a host can run them too.
//
// A body is a struct with a `Launch` type, its most threads `kThreads`, the blocks of that size
// that a multiprocessor should hold, `kResident`, and `Run(launch, block)`. A `block` has:
//   index()       its place in the grid
//   shared()      its shared memory, aligned to a chunk
//   Each(phase)   calls `phase(thread)` for all of its threads, and then waits for them all
//   Last(phase)   the same, without the wait
//   PerThread<T>  a T for each thread, which lasts from phase to phase
// Code outside of a phase must do the same in all threads.

#ifndef SUMAC_CORE_CUDA_KERNELS_BLOCK_H_
#define SUMAC_CORE_CUDA_KERNELS_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/cuda/launch.h"

#ifdef __CUDA_ARCH__
#define SUMAC_UNROLL _Pragma("unroll")
#define SUMAC_NO_UNROLL _Pragma("unroll 1")
#else
#define SUMAC_UNROLL
#define SUMAC_NO_UNROLL
#endif

namespace sumac::cuda {

template <class T>
struct alignas(kChunk) Chunk {
  T items[kChunk / sizeof(T)];  // NOLINT(modernize-avoid-c-arrays): device code has no std::array.
};

SUMAC_HD_INLINE uint32_t Min(uint32_t a, uint32_t b) { return a < b ? a : b; }

// `from` is aligned for T.
template <class T>
SUMAC_HD_INLINE T Load(const std::byte* from) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(from);
#else
  // The cast lets a sanitizer check the alignment, which a GPU insists on.
  T value;
  memcpy(&value, &*reinterpret_cast<const T*>(from), sizeof(T));
  return value;
#endif
}

// Starts to copy a chunk from global to shared memory. No register holds it on the way, so a thread
// can have many in flight.
SUMAC_HD_INLINE void StartCopy(std::byte* to, const std::byte* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
  *reinterpret_cast<Chunk<uint8_t>*>(to) = *reinterpret_cast<const Chunk<uint8_t>*>(from);
#endif
}

// Waits for the copies that this thread has started.
SUMAC_HD_INLINE void FinishCopies() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// These two are atomic. On integers, the order in which threads come leaves no trace.

SUMAC_HD_INLINE void AddTo(uint64_t* total, uint64_t more) {
#ifdef __CUDA_ARCH__
  atomicAdd(reinterpret_cast<unsigned long long*>(total), more);
#else
  *total += more;
#endif
}

SUMAC_HD_INLINE void RaiseTo(uint64_t* highest, uint64_t value) {
#ifdef __CUDA_ARCH__
  atomicMax(reinterpret_cast<unsigned long long*>(highest), value);
#else
  *highest = value > *highest ? value : *highest;
#endif
}

// Merges `states[lane][column]` into lane 0, pairwise and in a fixed order. The threads at work are
// always the first ones, so few warps have anything to do.
template <class State, class Block>
SUMAC_HD_INLINE void MergeLanes(State* states, uint32_t lanes, uint32_t columns, Block& block) {
  SUMAC_NO_UNROLL
  while (lanes > 1) {
    const uint32_t kept = (lanes + 1) / 2;
    block.Each([&](uint32_t thread) {
      if (thread >= (lanes - kept) * columns) return;
      states[thread] = State::Merge(states[thread], states[thread + kept * columns]);
    });
    lanes = kept;
  }
}

}  // namespace sumac::cuda

#endif  // SUMAC_CORE_CUDA_KERNELS_BLOCK_H_
