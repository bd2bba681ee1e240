#include "core/engine/slab_window.h"

#include <algorithm>
#include <cmath>

#include "core/chunks/placing.h"
#include "core/engine/memory_budget.h"
#include "core/engine/slab_sinks.h"

namespace sumac {
namespace {

// Small chunks go in groups, which share a read and a turn.
constexpr int64_t kGroupBytes = 512 << 10;
constexpr int64_t kMostPiecesInGroup = 64;
// What hides a delay of a tenth of a second from one worker, and the most requests of one job.
constexpr int64_t kBytesAheadOfWorker = 96 << 20;
constexpr int64_t kMostRequests = 64;

}  // namespace

SlabWindow SlabWindow::For(const ResolvedQuery& query, int threads, int64_t room) {
  const SlabGrid& grid = *query.slabs.grid;
  SlabWindow window;
  int64_t chunk_room = 1;
  int64_t chunk_bytes = 1;
  bool sequential = false;
  for (const Part& part : grid.selection().parts) {
    const ChunkLayout& layout = part.array->layout();
    chunk_room = std::max(chunk_room, PieceGroup::RoomBytes(part, 1));
    chunk_bytes = std::max(chunk_bytes, layout.chunk_bytes());
    window.scratch_bytes = std::max(window.scratch_bytes, PieceGroup::ScratchBytes(part));
    window.remote |= layout.remote;
    sequential |= layout.sequential;
  }
  TensorSpec slab = grid.selection().spec;
  for (int series = 0; series < grid.series(); ++series) {
    slab.shape = grid.largest(series);
    window.slab_bytes = std::max(window.slab_bytes, slab.bytes());
  }

  // A range that does not begin with a chunk may touch one more along each axis.
  const auto pieces = static_cast<int64_t>(std::min(std::ldexp(grid.pieces(), 1), 1e9));
  const int64_t at_once = window.remote ? kMostRequests : threads;
  window.pieces_in_group = std::clamp<int64_t>(
      std::min(kGroupBytes / chunk_bytes, pieces / at_once / 4), 1, kMostPiecesInGroup);
  window.group_bytes = window.pieces_in_group * chunk_room;
  const int64_t groups = pieces / window.pieces_in_group + 1;
  const int64_t slabs = grid.selection().spec.bytes() / window.slab_bytes + grid.series();
  const int64_t ahead =
      window.remote ? std::min(kMostRequests, threads * kBytesAheadOfWorker / chunk_bytes) : 0;

  // Each round gives up a quarter of the reads ahead, or else of the workers.
  for (int64_t runners = std::min<int64_t>(threads, groups), extra = ahead;;) {
    window.runners = std::max<int64_t>(runners, 1);
    window.slabs = std::min(runners + 1, slabs);
    window.groups = std::min(std::max(2 * runners, extra + runners), groups) +
                    (runners == 0 && extra == 0 ? 1 : 0);
    window.reads = sequential ? 1 : std::min(window.groups, at_once);
    window.memory_bytes =
        CappedSum({SlabSink::MemoryNeeded(query, window.slabs), window.buffer_bytes()});
    if (window.memory_bytes <= room || runners + extra == 0) return window;
    int64_t& larger = extra > 2 * runners || runners == 0 ? extra : runners;
    larger -= (larger + 3) / 4;
  }
}

}  // namespace sumac
