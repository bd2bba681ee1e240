#include "core/engine/gpu_job.h"

#include <bitset>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/cuda/sweep_format.h"
#include "core/engine/await.h"
#include "core/engine/memory_budget.h"
#include "core/engine/preload.h"
#include "core/query/select.h"

namespace sumac {
namespace {

constexpr size_t kInput = sweep::kInput;

absl::Status WaitFor(absl::FunctionRef<void(Stream::Folded)> start) {
  return Await<bool>([&](auto give) {
           start([give](const absl::Status& status) {
             give(status.ok() ? absl::StatusOr<bool>(true) : status);
           });
         })
      .status();
}

SlabWindow WindowOf(const SlabCourse& course, const SlabRunner& runner) {
  return runner.WindowFor(course, [](const SlabWindow&) { return 0; });
}

// A remote file goes through a stream, so that it gives the bits of a local one.
bool GoesByStream(const ResolvedQuery& query) {
  return query.slabs.use == SlabInput::kStream && query.plan.decoder == nullptr;
}

void RunByStream(ResolvedQuery query, cuda::GpuBackend& gpu, SlabRunner& runner,
                 std::shared_ptr<const StopSignal> stop, Done done) {
  absl::StatusOr<std::shared_ptr<Stream>> opened = gpu.OpenStream(std::move(query.plan), stop);
  if (!opened.ok()) return std::move(done)(opened.status());
  Stream& stream = **opened;
  SlabCourse course = SlabCourse::Of(std::move(query.slabs.grid));
  query = {};
  course.sink_waits = true;
  const SlabWindow window = WindowOf(course, runner);
  const auto push = [&stream](const Slab&, std::span<const std::byte> values) {
    const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size());
    return WaitFor([&](Stream::Folded folded) {
      stream.Push(absl::MakeCordFromExternal(bytes, [] {}), std::move(folded));
    });
  };
  runner.Run(std::move(course), window, SlabSink::HandingTo(push), std::move(stop),
             [stream = *std::move(opened),
              done = std::move(done)](const absl::StatusOr<Outcome>& read) mutable {
               // It is closed even after a failure, so that it has let go of its memory.
               stream->Close([stream, read = read.status(),
                              done = std::move(done)](absl::StatusOr<Outcome> outcome) mutable {
                 if (!read.ok()) outcome = read;
                 std::move(done)(std::move(outcome));
               });
             });
}

// A query as a sweep on one GPU. The course has no grid if all can be read where it lies.
struct GpuSweep {
  GpuSweep(const ResolvedQuery& resolved, const cuda::Runtime& gpu, int64_t room)
      : plan(resolved.plan) {
    resolved.sweep != nullptr ? TakeSweep(resolved, gpu, room) : TakeStates(resolved, gpu);
    layout.course.sink_waits = true;
  }

  void TakeSweep(const ResolvedQuery& resolved, const cuda::Runtime& gpu, int64_t room) {
    if (const int keys = plan.sweep->Find(Tally::kKeys); keys >= 0) {
      // The CPU would sort so few elements.
      SweepPlan sketched = *plan.sweep;
      sketched.tallies[keys] = {.feed = Tally::kSketch, .width = sketched.sketch.buckets()};
      plan.sweep = std::make_shared<const SweepPlan>(std::move(sketched));
    }
    sweep = plan.sweep;
    query = *resolved.sweep;
    if (plan.outputs == 0) query.sources = {};
    if (!query.sources[kInput]) return;
    for (size_t i = 0; i < query.sources.size(); ++i) FindOnGpu(i, gpu);
    layout = SweepLayout::For(*sweep, query, room);
    if (layout.course.feeds.empty()) layout.course.grid = nullptr;
  }

  // A flat input is cut alike wherever on the host it lies, and so gives the same bits.
  void TakeStates(const ResolvedQuery& resolved, const cuda::Runtime& gpu) {
    std::shared_ptr<const SlabGrid> grid = resolved.slabs.grid;
    const Shape& shape = grid != nullptr ? grid->selection().spec.shape : plan.input.shape;
    sweep = std::make_shared<const SweepPlan>(cuda::SweepOfStates(plan, shape));
    if (plan.input.elements() == 0) return;
    SweepSource& input = query.sources[kInput].emplace();
    if (grid == nullptr) {
      grid = std::make_shared<SlabGrid>(SelectAll(resolved.input, false), ~std::bitset<kMaxRank>());
      input.flat = resolved.input;
      input.data = resolved.input.source->Peek(0, plan.input.bytes());
      input.strides = RowMajorStrides(shape);
    }
    input.selection = {grid, &grid->selection()};
    input.decoder = plan.decoder;
    input.axes.resize(shape.size());
    std::iota(input.axes.begin(), input.axes.end(), 0);
    FindOnGpu(kInput, gpu);
    if (on_gpu[kInput]) return;
    layout.course.grid = grid;
    layout.course.piped = dynamic_cast<const Pipe*>(resolved.input.source.get()) != nullptr;
    if (input.data != nullptr) return;
    layout.course.AddFeed(input.selection, input.axes);
    layout.feeds[kInput] = 0;
  }

  void FindOnGpu(size_t i, const cuda::Runtime& gpu) {
    std::optional<SweepSource>& source = query.sources[i];
    if (!source || !source->flat) return;
    const auto [base, part] = cuda::FindStored(*source->flat->source, gpu);
    if (base == nullptr) return;
    const TensorSpec& spec = source->flat->spec;
    source->data = base + (part == nullptr ? 0 : part->offset * SizeOf(spec.dtype));
    source->strides = part == nullptr ? RowMajorStrides(spec.shape) : part->strides;
    source->kind = SweepSource::kInMemory;
    on_gpu.set(i);
  }

  Plan plan;
  std::shared_ptr<const SweepPlan> sweep;
  SweepQuery query;
  SweepLayout layout;
  std::bitset<kInput + 1> on_gpu;
};

class GpuSweepJob {
 public:
  GpuSweepJob(GpuSweep work, std::shared_ptr<cuda::Sweep> sweep, SlabRunner& runner,
              std::shared_ptr<const StopSignal> stop, Done done)
      : work_(std::move(work)),
        sweep_(std::move(sweep)),
        runner_(runner),
        stop_(std::move(stop)),
        done_(std::move(done)) {}

  // Each step owns the job until it has ended.
  static void Start(std::unique_ptr<GpuSweepJob> job) {
    GpuSweepJob& self = *job;
    Preload(self.work_.layout, self.work_.query, self.copies_, self.runner_, self.stop_,
            [job = std::move(job)](const absl::Status& loaded) mutable {
              const bool folds = loaded.ok() && job->work_.query.sources[kInput];
              folds ? Fold(std::move(job)) : Close(std::move(job), loaded);
            });
  }

 private:
  static void Fold(std::unique_ptr<GpuSweepJob> job) {
    GpuSweepJob& self = *job;
    const SlabCourse& course = self.work_.layout.course;
    if (course.grid == nullptr) {
      const Shape& shape = self.work_.query.sources[kInput]->selection->spec.shape;
      return self.sweep_->Fold(self.SlabOf({Shape(shape.size()), shape}, nullptr),
                               [job = std::move(job)](const absl::Status& folded) mutable {
                                 Close(std::move(job), folded);
                               });
    }
    self.runner_.Run(course, WindowOf(course, self.runner_),
                     SlabSink::HandingTo(std::bind_front(&GpuSweepJob::FoldSlab, &self)),
                     self.stop_,
                     [job = std::move(job)](const absl::StatusOr<Outcome>& pass) mutable {
                       Close(std::move(job), pass.status());
                     });
  }

  cuda::SweepSlab SlabOf(const Box& box, const std::byte* values) const {
    return {box, work_.layout.LayersOf(work_.query, box, values), work_.on_gpu};
  }

  absl::Status FoldSlab(const Slab& slab, std::span<const std::byte> values) const {
    cuda::SweepSlab layers = SlabOf(slab.box, values.data());
    // Joined files that were decoded as they were read may each have a mark of their own.
    Decoder of_series;
    const SlabGrid& grid = *work_.layout.course.grid;
    if (work_.plan.sweep == nullptr && grid.FirstPartOf(slab.series).decoder != nullptr) {
      const Decoding marks = grid.FirstPartOf(slab.series).decoder->OfValues();
      ABSL_ASSIGN_OR_RETURN(of_series, Decoder::Of(grid.selection().spec, marks));
      layers.layers[kInput].decoder = &of_series;
    }
    return WaitFor(
        [&](Stream::Folded folded) { sweep_->Fold(std::move(layers), std::move(folded)); });
  }

  static void Close(std::unique_ptr<GpuSweepJob> job, const absl::Status& so_far) {
    const std::shared_ptr<cuda::Sweep> sweep = job->sweep_;
    sweep->Close(so_far, [job = std::move(job)](absl::StatusOr<Outcome> outcome) mutable {
      Done done = std::move(job->done_);
      job = nullptr;
      std::move(done)(std::move(outcome));
    });
  }

  GpuSweep work_;
  const std::shared_ptr<cuda::Sweep> sweep_;
  SlabRunner& runner_;
  const std::shared_ptr<const StopSignal> stop_;
  Done done_;
  std::vector<Buffer> copies_;
};

}  // namespace

int64_t GpuJobMemory(const ResolvedQuery& query, const cuda::GpuBackend& gpu,
                     const SlabRunner& runner) {
  if (GoesByStream(query)) {
    return CappedSum({gpu.MemoryNeeded(query.plan, true),
                      WindowOf(SlabCourse::Of(query.slabs.grid), runner).memory_bytes});
  }
  const GpuSweep work(query, gpu.runtime(), runner.job_memory());
  const SlabCourse& course = work.layout.course;
  const int64_t slabs = course.grid == nullptr ? 0 : WindowOf(course, runner).memory_bytes;
  return CappedSum({cuda::SweepPass::MemoryNeeded(work.plan, *work.sweep, gpu.tuning()),
                    MemoryWithPreloads(work.layout, work.query, runner, slabs)});
}

void RunGpuJob(ResolvedQuery query, cuda::GpuBackend& gpu, SlabRunner& runner,
               std::shared_ptr<const StopSignal> stop, Done done) {
  if (GoesByStream(query)) {
    return RunByStream(std::move(query), gpu, runner, std::move(stop), std::move(done));
  }
  GpuSweep work(std::exchange(query, {}), gpu.runtime(), runner.job_memory());
  std::shared_ptr<cuda::Sweep> sweep = gpu.OpenSweep(work.plan, work.sweep, stop);
  GpuSweepJob::Start(std::make_unique<GpuSweepJob>(std::move(work), std::move(sweep), runner,
                                                   std::move(stop), std::move(done)));
}

}  // namespace sumac
