#include "core/cpu/tile_folder.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/codecs/decode.h"
#include "core/ops/visit_state.h"

namespace sumac::cpu {
namespace {

constexpr int64_t kCacheLine = 64;

// Rows are rewritten this many elements at a time.
constexpr int64_t kPieceElements = 4096;
// Four runs together then look about as far ahead as a core has requests in flight.
constexpr uintptr_t kRunPrefetchBytes = 512;

int64_t WholeLines(int64_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine; }

// Each thread has one of these for each stage of a tile's way. Together they stay under 6 MiB.
class Scratch {
 public:
  absl::StatusOr<std::byte*> Get(int64_t bytes) {
    if (buffer_.size() < bytes) {
      ABSL_ASSIGN_OR_RETURN(buffer_, Buffer::Allocate(bytes));
    }
    return buffer_.data();
  }

 private:
  Buffer buffer_;
};

// Has a kernel that works on `copy` prefetch what follows the `bytes` of the original, so that
// memory does not stand idle meanwhile.
uintptr_t AheadOfCopy(const Matrix& original, int64_t bytes, const std::byte* copy) {
  return reinterpret_cast<uintptr_t>(original.data) + bytes - reinterpret_cast<uintptr_t>(copy);
}

// Extends `items`, which covers the dimensions inside of one, along that dimension.
template <class Items, class Advance>
void Repeat(Items& items, int64_t extent, Advance advance) {
  const size_t inside = items.size();
  items.resize(inside * extent);
  for (size_t i = inside; i < items.size(); ++i) items[i] = advance(items[i - inside]);
}

// A regrouped tile has its longer runs along its rows.
bool IsByRows(const Tiling& tiling) {
  const Tile& tile = tiling.largest();
  if (tiling.layout() == Layout::kGathered) return tile.reduced > tile.outputs;
  return tiling.axes().back().reduced != (tiling.layout() == Layout::kTransposed);
}

// Folds into `ways` states for each column, in `wide`, and then merges those in halves.
void FoldStacked(const KernelChoice& kernels, const Matrix& in, int64_t ways, int64_t first_index,
                 std::byte* wide) {
  const int64_t width = ways * in.columns;
  const int64_t rows = in.rows / ways;
  kernels.fold.Columns({in.data, rows, width, width, in.ahead}, 0, {wide, true});
  if (const int64_t rest = in.rows % ways * in.columns; rest != 0) {
    const std::byte* last = in.data + rows * width * kernels.rewrite.element_size;
    kernels.fold.Columns({last, 1, rest, rest}, rows, {wide, false});
  }
  if (kernels.state.reindex != nullptr) kernels.state.reindex(ways, in.columns, first_index, wide);
  for (int64_t half = width / 2; half >= in.columns; half /= 2) {
    kernels.state.merge(wide + half * kernels.state.state_size, half, wide);
  }
}

}  // namespace

// Copies only the stretches of a tile that no single fragment of the source holds.
class TileFolder::Fragments final : public LazyCopy {
 public:
  explicit Fragments(const Source& source) : source_(source) {}

  // `copy` has room for the source's bytes from `offset` on.
  void StandFor(std::byte* copy, int64_t offset) {
    copy_ = copy;
    offset_ = offset;
  }

  const std::byte* Find(const std::byte* at, size_t size) override {
    const int64_t position = at - copy_;
    const std::byte* in_place = source_.Peek(offset_ + position, static_cast<int64_t>(size));
    if (in_place != nullptr) return in_place;
    status_.Update(source_.Read(offset_ + position, {copy_ + position, size}));
    return at;
  }

  const absl::Status& status() const { return status_; }

 private:
  const Source& source_;
  std::byte* copy_ = nullptr;
  int64_t offset_ = 0;
  absl::Status status_;
};

TileFolder::TileFolder(Plan plan)
    : plan_(std::move(plan)),
      tiling_(plan_),
      code_size_(SizeOf(plan_.input.dtype)),
      element_size_(SizeOf(plan_.dtype())),
      by_rows_(IsByRows(tiling_)) {
  for (const StateKind kind : plan_.states) {
    const KernelChoice kernels = ChooseKernels(plan_, kind);
    work_.push_back({kernels, patch_state_bytes_,
                     WrittenResult(static_cast<int>(work_.size()), kernels.fold),
                     by_rows_ && kernels.rewrite.needed() && tiling_.layout() != Layout::kBatched});
    patch_state_bytes_ += WholeLines(tiling_.largest().outputs * kernels.state.state_size);
  }
  if (tiling_.regrouped()) regroup_ = FindRegroupKernel(element_size_);
  MapTile();
}

int TileFolder::WrittenResult(int state, const FoldKernel& kernel) const {
  const Tile& tile = tiling_.largest();
  const int64_t direct = by_rows_ ? tile.columns : tile.rows;
  const bool whole = (tiling_.regrouped() ? tile.reduced : direct) == plan_.reduced;
  if (!whole || tiling_.ways() > 1 || plan_.skip_nan || plan_.gives_states ||
      plan_.input.quantization || plan_.decoder != nullptr ||
      std::ranges::count(plan_.results, state, &ResultPlan::state) != 1) {
    return -1;
  }
  const auto result = std::ranges::find(plan_.results, state, &ResultPlan::state);
  return kernel.Writes(result->finishing, by_rows_)
             ? static_cast<int>(result - plan_.results.begin())
             : -1;
}

int64_t TileFolder::PatchStateBytes(const Plan& plan, const Tiling& tiling) {
  int64_t bytes = 0;
  for (const StateKind kind : plan.states) {
    bytes += WholeLines(tiling.largest().outputs * SizeOfState(kind, plan.dtype()));
  }
  return bytes;
}

// Only a tile's outermost dimension is ever cut short, so the largest tile's map serves for all.
void TileFolder::MapTile() {
  const auto& axes = tiling_.axes();
  const bool gathered = tiling_.layout() == Layout::kGathered;
  panels_ = {Place{}};
  if (gathered) output_offsets_ = index_offsets_ = {0};
  int32_t outputs = 1;
  int32_t indices = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (gathered) {
      Repeat(axis->reduced ? index_offsets_ : output_offsets_, axis->extent,
             [&](int32_t offset) { return offset + outputs * indices; });
    } else if (axis >= axes.rbegin() + (tiling_.layout() == Layout::kBatched ? 3 : 2)) {
      Repeat(panels_, axis->extent, [&](Place place) {
        return axis->reduced ? Place{place.output, place.index + indices}
                             : Place{place.output + outputs, place.index};
      });
    }
    (axis->reduced ? indices : outputs) *= static_cast<int32_t>(axis->extent);
  }
}

absl::StatusOr<TileFolder::View> TileFolder::Fetch(const Source& source, int64_t source_start,
                                                   const Tile& tile, Fragments& fragments) const {
  const Tiling::Axis& inner = tiling_.axes().back();
  View view = {.matrix = {nullptr, tile.rows, tile.columns, inner.size},
               .panels = tile.elements() / (tile.rows * tile.columns)};
  const int64_t offset = tile.offset * code_size_ - source_start;
  const int64_t rows = view.panels * tile.rows;
  const int64_t row_bytes = tile.columns * code_size_;
  const int64_t stride_bytes = inner.size * code_size_;
  view.matrix.data = source.Peek(offset, (rows - 1) * stride_bytes + row_bytes);
  const bool aligned = (reinterpret_cast<uintptr_t>(view.matrix.data) & (code_size_ - 1)) == 0;
  if (view.matrix.data != nullptr && aligned) {
    const bool small = tiling_.batch() * tile.rows * row_bytes < int64_t{kLargePanelBytes};
    view.matrix.ahead = small ? kPrefetchBytes : kRunPrefetchBytes;
    return view;
  }

  thread_local Scratch scratch;
  ABSL_ASSIGN_OR_RETURN(std::byte* const copy, scratch.Get(rows * row_bytes));
  view.matrix.data = copy;
  view.matrix.stride = tile.columns;
  // One pass over long rows in memory is quicker without the copy.
  if (inner.reduced && row_bytes >= int64_t{kLeastLazyRowBytes} && work_.size() == 1 &&
      plan_.decoder == nullptr && !work_[0].in_pieces &&
      source.Peek(offset, code_size_) != nullptr) {
    fragments.StandFor(copy, offset);
    view.matrix.lazy = &fragments;
    view.matrix.ahead = kRunPrefetchBytes;
    return view;
  }
  const int64_t runs = row_bytes == stride_bytes ? 1 : rows;
  const auto run_bytes = static_cast<size_t>(rows / runs * row_bytes);
  for (int64_t run = 0; run < runs; ++run) {
    ABSL_RETURN_IF_ERROR(
        source.Read(offset + run * stride_bytes, {copy + run * run_bytes, run_bytes}));
  }
  return view;
}

absl::StatusOr<TileFolder::View> TileFolder::Decode(const View& view) const {
  const Matrix& in = view.matrix;
  const int64_t rows = view.panels * in.rows;
  const int64_t runs = in.stride == in.columns ? 1 : rows;
  const int64_t count = rows / runs * in.columns;
  thread_local Scratch scratch;
  ABSL_ASSIGN_OR_RETURN(std::byte* const out, scratch.Get(runs * count * element_size_));
  for (int64_t run = 0; run < runs; ++run) {
    DecodeValues(*plan_.decoder, in.data + run * in.stride * code_size_, count,
                 out + run * count * element_size_);
  }
  return View{.matrix = {out, in.rows, in.columns, in.columns}, .panels = view.panels};
}

// Makes one matrix of all the panels.
absl::StatusOr<TileFolder::View> TileFolder::Regroup(const View& view, const Tile& tile) const {
  const bool gathered = tiling_.layout() == Layout::kGathered;

  const int64_t rows = by_rows_ ? tile.outputs : tile.reduced;
  const int64_t columns = by_rows_ ? tile.reduced : tile.outputs;
  // An odd number of lines, so that the rows spread over the cache's sets.
  const int64_t stride_bytes = WholeLines(columns * element_size_) | kCacheLine;
  const int64_t stride = stride_bytes / element_size_;
  thread_local Scratch scratch;
  ABSL_ASSIGN_OR_RETURN(std::byte* const out, scratch.Get(rows * stride_bytes));
  if (gathered) {
    regroup_.gather(view.matrix.data, (by_rows_ ? output_offsets_ : index_offsets_).data(), rows,
                    (by_rows_ ? index_offsets_ : output_offsets_).data(), columns, out, stride);
  } else {
    for (int64_t panel = 0; panel < view.panels; ++panel) {
      const auto [output, index] = panels_[panel];
      const int64_t corner = by_rows_ ? output * stride + index : index * stride + output;
      regroup_.transpose(view.matrix.data + panel * tile.rows * tile.columns * element_size_,
                         tile.rows, tile.columns, out + corner * element_size_, stride);
    }
  }
  return View{.matrix = {out, rows, columns, stride,
                         AheadOfCopy(view.matrix, tile.elements() * element_size_, out)}};
}

absl::StatusOr<TileFolder::View> TileFolder::Apply(const Rewrite& rewrite, const View& view) const {
  const Matrix& in = view.matrix;
  const int64_t rows = view.panels * in.rows;
  const int64_t runs = in.stride == in.columns ? 1 : rows;
  const int64_t count = rows / runs * in.columns;
  thread_local Scratch scratch;
  ABSL_ASSIGN_OR_RETURN(std::byte* const out, scratch.Get(runs * count * rewrite.element_size));
  View rewritten = view;
  for (int64_t run = 0; run < runs; ++run) {
    const std::byte* from = in.data + run * in.stride * element_size_;
    std::byte* const to = out + run * count * rewrite.element_size;
    if (rewrite.widen != nullptr) {
      rewrite.widen(from, count, rewrite.zero_point, rewrite.scale, to);
      from = to;
    }
    if (rewrite.replace_nan != nullptr) rewrite.replace_nan(from, count, rewrite.fill, to);
    if (rewrite.replace_marks != nullptr) {
      rewritten.has_nan |=
          rewrite.replace_marks(from, count, rewrite.fill, rewrite.nan_fill.value_or(kNan), to);
    }
  }
  const uintptr_t ahead = runs == 1 ? AheadOfCopy(in, count * element_size_, out) : 0;
  rewritten.matrix = {out, in.rows, in.columns, in.columns, ahead};
  return rewritten;
}

absl::Status TileFolder::Fold(const Source& source, int64_t source_start, const Tile& tile,
                              std::byte* states, std::span<Tensor> results) const {
  const bool fresh = tile.step % tiling_.steps_per_part() == 0;
  for (const StateWork& work : work_) {
    if (fresh && !work.kernels.folds()) {
      work.kernels.state.start(tile.outputs, states + work.states_offset);
    }
  }
  if (plan_.reduced == 0) return absl::OkStatus();

  Fragments fragments(source);
  ABSL_ASSIGN_OR_RETURN(View view, Fetch(source, source_start, tile, fragments));
  if (plan_.decoder != nullptr && !plan_.decoder->changes_nothing && !plan_.decoder->only_nans) {
    ABSL_ASSIGN_OR_RETURN(view, Decode(view));
  }
  if (tiling_.regrouped()) {
    ABSL_ASSIGN_OR_RETURN(view, Regroup(view, tile));
  }
  view.index = tile.first_index;
  view.fresh = fresh;
  const Target target = {tile, states, results};
  ABSL_RETURN_IF_ERROR(FoldView(view, false, target));
  if (std::ranges::none_of(work_, &StateWork::in_pieces)) return fragments.status();
  return FoldInPieces(view, target);
}

absl::Status TileFolder::FoldInPieces(const View& view, const Target& target) const {
  const Matrix& all = view.matrix;
  const int64_t rows = std::max<int64_t>(kPieceElements / all.columns, 1);
  for (int64_t panel = 0; panel < view.panels; ++panel) {
    const auto [output, index] = panels_[panel];
    for (int64_t row = 0; row < all.rows; row += rows) {
      for (int64_t column = 0; column < all.columns; column += kPieceElements) {
        const int64_t first = (panel * all.rows + row) * all.stride + column;
        const View piece = {
            .matrix = {all.data + first * element_size_, std::min(rows, all.rows - row),
                       std::min(kPieceElements, all.columns - column), all.stride},
            .output = output + row,
            .index = view.index + index + column,
            .fresh = view.fresh && index + column == 0};
        ABSL_RETURN_IF_ERROR(FoldView(piece, true, target));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status TileFolder::FoldView(const View& plain, bool piece, const Target& target) const {
  View rewritten;
  const Rewrite* last_rewrite = nullptr;
  for (const StateWork& work : work_) {
    if (!work.kernels.folds() || work.in_pieces != piece) continue;
    const Rewrite& rewrite = work.kernels.rewrite;
    if (rewrite.needed() && (last_rewrite == nullptr || *last_rewrite != rewrite)) {
      ABSL_ASSIGN_OR_RETURN(rewritten, Apply(rewrite, plain));
      last_rewrite = &rewrite;
    }
    ABSL_RETURN_IF_ERROR(FoldPanels(work, rewrite.needed() ? rewritten : plain, target));
  }
  return absl::OkStatus();
}

absl::Status TileFolder::FoldPanels(const StateWork& work, const View& view,
                                    const Target& target) const {
  const KernelChoice& kernels = work.kernels;
  Matrix matrix = view.matrix;
  const auto fold = by_rows_ ? &FoldKernel::Rows : &FoldKernel::Columns;
  matrix.panels = std::min(view.panels, tiling_.batch());
  const int64_t panel_bytes = matrix.rows * matrix.stride * kernels.rewrite.element_size;
  const int64_t state_size = kernels.state.state_size;
  // Its first output, and the size of each.
  std::byte* outputs = target.states + work.states_offset;
  int64_t output_size = state_size;
  const Finishing* finishing = nullptr;
  if (work.written >= 0) {
    finishing = &plan_.results[work.written].finishing;
    output_size = SizeOf(finishing->dtype);
    outputs = target.results[work.written].data.data() + target.tile.first_output * output_size;
  }

  const int64_t ways = tiling_.ways();
  std::byte* wide = nullptr;
  if (ways > 1 && matrix.rows >= ways) {
    thread_local Scratch scratch;
    ABSL_ASSIGN_OR_RETURN(wide, scratch.Get(ways * matrix.columns * state_size));
  }
  const Place* place = panels_.data();
  for (int64_t panel = 0; panel < view.panels; panel += matrix.panels) {
    const auto [output, index] = *place++;
    const bool fresh = view.fresh && index == 0;
    std::byte* const states = outputs + (view.output + output) * output_size;
    matrix.data = view.matrix.data + panel * panel_bytes;
    if (kernels.marked_fold != nullptr && (view.has_nan || !kernels.fold)) {
      kernels.marked_fold(matrix, by_rows_, view.index + index, *plan_.decoder->mark,
                          {states, fresh});
      continue;
    }
    if (wide == nullptr) {
      (kernels.fold.*fold)(matrix, view.index + index, {states, fresh, finishing});
      continue;
    }
    FoldStacked(kernels, matrix, ways, view.index + index, wide);
    if (fresh) {
      std::copy_n(wide, matrix.columns * state_size, states);
    } else {
      kernels.state.merge(wide, matrix.columns, states);
    }
  }
  return absl::OkStatus();
}

void TileFolder::Merge(const Tile& tile, const std::byte* next_part, std::byte* states) const {
  for (const StateWork& work : work_) {
    work.kernels.state.merge(next_part + work.states_offset, tile.outputs,
                             states + work.states_offset);
  }
}

absl::Status TileFolder::Finish(const Tile& tile, const std::byte* states,
                                std::span<Tensor> results) const {
  for (size_t i = 0; i < results.size(); ++i) {
    const ResultPlan& result = plan_.results[i];
    const StateWork& work = work_[result.state];
    if (work.written >= 0) continue;
    if (plan_.gives_states) {
      const int64_t size = work.kernels.state.state_size;
      std::copy_n(states + work.states_offset, tile.outputs * size,
                  results[i].data.data() + tile.first_output * size);
      continue;
    }
    const std::byte* nan_counts =
        result.nan_count < 0 ? nullptr : states + work_[result.nan_count].states_offset;
    std::byte* const out = results[i].data.data() + tile.first_output * SizeOf(result.spec.dtype);
    if (!work.kernels.state.finish(states + work.states_offset, nan_counts, tile.outputs,
                                   result.finishing, out)) {
      return DoesNotFitError(result);
    }
  }
  return absl::OkStatus();
}

}  // namespace sumac::cpu
