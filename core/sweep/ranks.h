// Finds the elements of given ranks, for an exact quantile. Elements are compared as *keys*:
// unsigned integers in the same order.
//
// Where few lie behind an output, their keys are gathered and the ranks selected (Tally::kKeys).
// Where many do, each pass over the input finds the next digit of each sought key: it counts the
// next digits of all keys that begin as that one does (Tally::kDigits). So memory follows the
// outputs.

#ifndef SUMAC_CORE_SWEEP_RANKS_H_
#define SUMAC_CORE_SWEEP_RANKS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "core/sweep/sheet.h"

namespace sumac::sweep {

Plane KeysOf(Sheet& sheet);
long double ElementOfKey(DType dtype, uint64_t key);

// Appends the keys of each output to `gathered`, at that output's cursor, and moves the cursor.
void GatherKeys(const Plane& keys, Mask numbers, const Segment& segment, int64_t* cursors,
                std::byte* gathered);

// Reorders the `count` keys at `gathered`. `ranks` rise.
void SelectKeys(int64_t key_bytes, std::byte* gathered, int64_t count,
                std::span<const int64_t> ranks, std::span<uint64_t> keys);

void CountDigits(const SweepPlan& plan, int pass, const Plane& keys, Mask numbers,
                 const Segment& segment, Arena& arena, int64_t* tallies);

// What the passes have found so far. Different outputs may be used at once.
class DigitSearch {
 public:
  static int64_t MemoryNeeded(const SweepPlan& plan);
  static absl::StatusOr<DigitSearch> Create(const SweepPlan& plan);

  // After the first pass, and before Narrow. `ranks` rise, and are among `count` elements.
  void Begin(int64_t output, int64_t count, std::span<const int64_t> ranks);
  // Before each later pass: tells an output's started tally which digits have been found.
  void Seed(int64_t output, int64_t* tally);
  // After each pass.
  void Narrow(int64_t output, int pass, const int64_t* tally);

  // After the last: Begin's count, and the key of each of its ranks.
  int64_t count(int64_t output) { return *Record(output); }
  void Found(int64_t output, std::span<uint64_t> keys);

 private:
  DigitSearch(const SweepPlan& plan, Buffer records) : plan_(&plan), records_(std::move(records)) {}

  // The count; then the digits of each rank; then each rank among the keys that begin with those.
  int64_t* Record(int64_t output);

  const SweepPlan* plan_;
  Buffer records_;
};

}  // namespace sumac::sweep

#endif  // SUMAC_CORE_SWEEP_RANKS_H_
