#include "core/engine/preload.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/engine/memory_budget.h"

namespace sumac {
namespace {

ResolvedQuery CopyOf(const SweepSource& source) {
  ResolvedQuery copy = {
      .slabs = {std::make_shared<SlabGrid>(*source.selection, std::bitset<kMaxRank>()),
                SlabInput::kCopy}};
  copy.results.push_back(source.selection->spec);
  return copy;
}

}  // namespace

void Preload(const SweepLayout& layout, SweepQuery& query, std::vector<Buffer>& copies,
             SlabRunner& runner, std::shared_ptr<const StopSignal> stop,
             absl::AnyInvocable<void(absl::Status) &&> then) {
  for (size_t i = 0; i < layout.preloaded.size(); ++i) {
    std::optional<SweepSource>& source = query.sources[i];
    if (!layout.preloaded[i] || source->data != nullptr) continue;
    const bool piped = i == kRoles.size() && query.pipe != nullptr;
    // Its own signal, so that its progress is not taken for the sweep's.
    return runner.Run(CopyOf(*source), piped, std::make_shared<StopSignal>(stop),
                      [&, stop, then = std::move(then)](absl::StatusOr<Outcome> copy) mutable {
                        if (!copy.ok()) return std::move(then)(copy.status());
                        source->data =
                            copies.emplace_back(std::move(copy->results.front().data)).data();
                        source->strides = RowMajorStrides(source->selection->spec.shape);
                        Preload(layout, query, copies, runner, std::move(stop), std::move(then));
                      });
  }
  std::move(then)(absl::OkStatus());
}

int64_t MemoryWithPreloads(const SweepLayout& layout, const SweepQuery& query,
                           const SlabRunner& runner, int64_t later) {
  int64_t kept = 0;
  for (size_t i = 0; i < layout.preloaded.size(); ++i) {
    if (!layout.preloaded[i]) continue;
    const ResolvedQuery copy = CopyOf(*query.sources[i]);
    kept = CappedSum({kept, copy.result_bytes()});
    later = std::max(later, runner.WindowFor(copy).buffer_bytes());
  }
  return CappedSum({kept, later});
}

}  // namespace sumac
