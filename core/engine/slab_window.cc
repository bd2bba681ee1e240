#include "core/engine/slab_window.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/chunks/placing.h"
#include "core/engine/memory_budget.h"

namespace sumac {
namespace {

// Small chunks go in groups, which share a read and a turn.
constexpr int64_t kGroupBytes = 512 << 10;
constexpr int64_t kMostPiecesInGroup = 64;
// What hides a delay of a tenth of a second from one worker, and the most requests of one job.
constexpr int64_t kBytesAheadOfWorker = 96 << 20;
constexpr int64_t kMostRequests = 64;

}  // namespace

Box SlabFeed::Of(const Box& slab) const {
  Box box;
  for (const int64_t axis : axes) {
    box.origin.push_back(axis < 0 ? 0 : slab.origin[axis]);
    box.shape.push_back(axis < 0 ? 1 : slab.shape[axis]);
  }
  return box;
}

SlabCourse SlabCourse::Of(std::shared_ptr<const SlabGrid> grid) {
  SlabCourse course = {std::move(grid)};
  Shape axes(course.grid->selection().spec.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  course.AddFeed({course.grid, &course.grid->selection()}, std::move(axes));
  return course;
}

void SlabCourse::AddFeed(std::shared_ptr<const ChunkSelection> selection, Shape axes) {
  const SlabFeed& feed =
      feeds.emplace_back(std::move(selection), std::move(axes), SlabWindow::Aligned(slab_bytes));
  for (int series = 0; series < grid->series(); ++series) {
    const Shape& largest = grid->largest(series);
    slab_bytes = std::max(slab_bytes, feed.offset + feed.Of({largest, largest}).elements() *
                                                        SizeOf(feed.selection->spec.dtype));
  }
}

SlabWindow SlabWindow::For(const SlabCourse& course, SinkMemory sink_memory, int threads,
                           int64_t room) {
  const SlabGrid& grid = *course.grid;
  SlabWindow window = {.slab_bytes = course.slab_bytes};
  int64_t chunk_room = 0;
  int64_t chunk_bytes = 1;
  double all_pieces = 0;
  bool sequential = false;
  for (const SlabFeed& feed : course.feeds) {
    all_pieces += CountPieces(*feed.selection);
    for (const Part& part : feed.selection->parts) {
      const ChunkLayout& layout = part.array->layout();
      chunk_room = std::max(chunk_room, PieceGroup::RoomBytes(part, 1));
      chunk_bytes = std::max(chunk_bytes, layout.chunk_bytes());
      window.scratch_bytes = std::max(window.scratch_bytes, PieceGroup::ScratchBytes(part));
      window.remote |= layout.remote;
      sequential |= layout.sequential;
    }
  }
  int64_t slab_elements = 1;
  for (int series = 0; series < grid.series(); ++series) {
    slab_elements = std::max(slab_elements, Box{.shape = grid.largest(series)}.elements());
  }

  // A range that does not begin with a chunk may touch one more along each axis.
  const auto pieces = static_cast<int64_t>(std::min(std::ldexp(all_pieces, 1), 1e9));
  const int64_t at_once = window.remote ? kMostRequests : threads;
  window.pieces_in_group = std::clamp<int64_t>(
      std::min(kGroupBytes / chunk_bytes, pieces / at_once / 4), 1, kMostPiecesInGroup);
  window.group_bytes = window.pieces_in_group * chunk_room;
  const int64_t groups = pieces / window.pieces_in_group + 1;
  int64_t slabs = DivideUp(grid.selection().spec.elements(), slab_elements) + grid.series() - 1;
  const int64_t tasks = course.shared ? threads : std::max(groups, slabs);
  if (course.shared)
    slabs = std::clamp<int64_t>(room / 2 / std::max<int64_t>(window.slab_bytes, 1), 1, slabs);
  const int64_t ahead =
      window.remote ? std::min(kMostRequests, threads * kBytesAheadOfWorker / chunk_bytes) : 0;

  // Each round gives up a quarter of the reads ahead, or else of the workers.
  for (int64_t runners = std::min<int64_t>(threads, tasks), extra = ahead;;) {
    window.runners = std::max<int64_t>(runners, 1);
    window.slabs = std::min(runners + 1, slabs);
    window.groups = std::min(std::max(2 * runners, extra + runners), groups) +
                    (runners == 0 && extra == 0 ? 1 : 0);
    window.reads = sequential ? 1 : std::min(window.groups, at_once);
    window.memory_bytes = CappedSum({sink_memory(window), window.buffer_bytes()});
    if (window.memory_bytes <= room || runners + extra == 0) return window;
    int64_t& larger = extra > 2 * runners || runners == 0 ? extra : runners;
    larger -= (larger + 3) / 4;
  }
}

}  // namespace sumac
