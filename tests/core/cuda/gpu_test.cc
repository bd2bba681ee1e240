#include "tests/core/cuda/gpu_test.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/engine/await.h"
#include "tests/core/cuda/host_runtime.h"

namespace sumac::cuda {

using reference::Between;
using reference::Case;
using reference::Random;

void GpuTest::SetUp() {
  if (!OnDevice()) return;
  if (const absl::StatusOr<Runtimes> gpus = FindGpus(); !gpus.ok()) {
    GTEST_SKIP() << gpus.status().message();
  }
}

std::unique_ptr<GpuBackend> GpuTest::MakeGpu(const Tuning& tuning, int64_t store_limit) {
  std::unique_ptr<Runtime> runtime = std::make_unique<HostRuntime>();
  if (OnDevice()) runtime = std::move(FindGpus().value().front());
  return std::make_unique<GpuBackend>(std::move(runtime), store_limit, tuning);
}

Tuning SmallTuning() {
  return {.fold_threads = 16,
          .tile_bytes = 1024,
          .wanted_blocks = 8,
          .merge_threads = 8,
          .stored_box_bytes = 8000,
          .staged_box_bytes = 4000,
          .gathered_box_bytes = 4000,
          .box_outputs = 500,
          .sweep_threads = 256,
          .table_bytes = 16 << 10,
          .direct_bytes = 256,
          .lent_bytes = 512,
          .all_lent_bytes = 8 << 10,
          .pipelines = 2,
          .slots = 2,
          .slot_bytes = 1536,
          .piece_bytes = 512};
}

Tuning RandomTuning(Random& random) {
  Tuning tuning = SmallTuning();
  tuning.fold_threads = 16 * Between(random, 1, 3);
  tuning.tile_bytes = 64 * tuning.fold_threads * Between(random, 1, 3);
  tuning.wanted_blocks = 1 << Between(random, 0, 7);
  tuning.merge_threads = 1 << Between(random, 1, 5);
  for (int64_t* box :
       {&tuning.stored_box_bytes, &tuning.staged_box_bytes, &tuning.gathered_box_bytes}) {
    *box = Between(random, 1000, 2000) << Between(random, 0, 7);
  }
  tuning.box_outputs = Between(random, 50, 100) << Between(random, 0, 8);
  tuning.sweep_threads = 1 << Between(random, 0, 11);
  tuning.table_bytes = 1 << Between(random, 8, 20);
  tuning.slots = static_cast<int>(Between(random, 1, 4));
  tuning.slot_bytes = 16 * Between(random, 30, 600);
  return tuning;
}

std::unique_ptr<Engine> EngineWith(std::unique_ptr<GpuBackend> gpu, bool checked) {
  Engine::GpuBackends gpus;
  gpus.push_back(std::move(gpu));
  return Engine::Create({.threads = 3, .cuda = CudaMode::kRequired, .check_gpus = checked},
                        std::move(gpus))
      .value();
}

Plan PlanOf(const Case& problem) { return MakePlan(problem.spec, problem.reduction).value(); }

absl::StatusOr<Outcome> RunSource(Backend& backend, const Plan& plan,
                                  std::shared_ptr<const Source> source,
                                  std::shared_ptr<const StopSignal> stop) {
  return Await<Outcome>([&](Done done) {
    backend.Submit(plan, std::move(source), std::move(stop), std::move(done));
  });
}

absl::StatusOr<Outcome> RunSent(Backend& backend, const Case& problem) {
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(problem.spec, problem.reduction));
  return RunSource(backend, plan, std::make_shared<MemorySource>(problem.data));
}

absl::StatusOr<Outcome> RunStreamed(Backend& backend, const Case& problem, Random& random) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlan(problem.spec, problem.reduction));
  ABSL_ASSIGN_OR_RETURN(const auto stream, backend.OpenStream(std::move(plan), nullptr));
  absl::Cord rest = reference::RandomlyCut(random, problem.data);
  const int64_t longest = std::ssize(problem.data) / Between(random, 1, 10) + 2;
  while (!rest.empty()) {
    const absl::Cord piece = rest.Subcord(0, Between(random, 0, random() % 3 == 0 ? 3 : longest));
    rest.RemovePrefix(piece.size());
    stream->Push(piece, [](const absl::Status&) {});
  }
  return CloseAndWait(*stream);
}

absl::StatusOr<Outcome> RunStored(GpuBackend& gpu, const Case& problem) {
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(problem.spec, problem.reduction));
  ABSL_ASSIGN_OR_RETURN(auto stored, Fill(gpu.OpenUpload(problem.spec), problem.data));
  return RunSource(gpu, plan, std::move(stored));
}

absl::Cord CordOf(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return absl::MakeCordFromExternal(text, [] {});
}

absl::StatusOr<Outcome> CloseAndWait(Stream& stream) {
  return Await<Outcome>([&](Done done) { stream.Close(std::move(done)); });
}

absl::StatusOr<std::shared_ptr<const Source>> CloseAndWait(GpuUpload& upload) {
  return Await<std::shared_ptr<const Source>>(
      [&](GpuUpload::Uploaded uploaded) { upload.Close(std::move(uploaded)); });
}

absl::StatusOr<std::shared_ptr<const Source>> Fill(
    const absl::StatusOr<std::unique_ptr<GpuUpload>>& upload, std::span<const std::byte> data) {
  ABSL_RETURN_IF_ERROR(upload.status());
  for (const auto piece : {data.first(data.size() / 3), data.subspan(data.size() / 3)}) {
    (*upload)->Push(CordOf(piece), [](const absl::Status&) {});
  }
  return CloseAndWait(**upload);
}

}  // namespace sumac::cuda
