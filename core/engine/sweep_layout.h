// Cuts a sweep into slabs, and each slab into *patches*: boxes with so few outputs that their
// tallies stay in a core's cache. The cuts fix the order of arithmetic, so they depend on no thread
// count.
//
// A tensor in memory is cut as suits the question, a chunked one between its chunks, and one that
// is sent in the order in which it arrives. For an exact quantile that gathers keys, each slab has
// all elements of its outputs, and chunks are read again for each slab that they reach into.

#ifndef SUMAC_CORE_ENGINE_SWEEP_LAYOUT_H_
#define SUMAC_CORE_ENGINE_SWEEP_LAYOUT_H_

#include <array>
#include <bitset>
#include <cstdint>

#include "core/engine/slab_window.h"
#include "core/query/sweep_query.h"
#include "core/sweep/walk.h"

namespace sumac {

struct SweepLayout {
  // Where the tallies of a patch are while it is folded.
  enum Mode : uint8_t {
    // Its own, since each slab has all elements of its outputs.
    kAlone,
    // Its own, and then they are merged into its pile's. Slabs are folded side by side.
    kApart,
    // Its pile's, where merging would cost more than folding. Each slab follows the one before it.
    kDirect,
  };

  // `room` is the memory that the job should keep within.
  static SweepLayout For(const SweepPlan& plan, const SweepQuery& query, int64_t room);

  // The outputs that the elements of `box` go to, with the groups as the first axis.
  Box OutputsOf(const SweepPlan& plan, const Box& box) const;

  // Where a slab's part of each source lies, if `values` has its feeds.
  sweep::Layers LayersOf(const SweepQuery& query, const Box& slab, const std::byte* values) const;

  SlabCourse course;
  // For each of the query's sources: whether it is copied to memory first; else its feed, or -1 if
  // it is read in place.
  std::bitset<kRoles.size() + 1> preloaded;
  std::array<int, kRoles.size() + 1> feeds = {-1, -1, -1, -1, -1};
  // The axes along which a patch is the whole slab, and has tallies for all outputs.
  std::bitset<kMaxRank> spanned;
  // The largest, along the other axes.
  Shape patch;
  Mode mode = kAlone;
  // Whether there is nothing to fold. The grid then has one index in place of none.
  bool empty = false;
};

// Makes `part` of a box of `whole` up to `factor` times as large, along the last of `axes`.
void GrowBy(int64_t factor, const Shape& whole, std::bitset<kMaxRank> axes, Shape& part);

}  // namespace sumac

#endif  // SUMAC_CORE_ENGINE_SWEEP_LAYOUT_H_
