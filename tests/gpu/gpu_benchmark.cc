// Times the CUDA back end on the first GPU, beside a copy and CUB. Prints a line of JSON for each
// measurement, which report.py turns into tables; docs/cuda.md says what each includes.
//
//   gpu_benchmark [stored] [odd] [host] [questions] [fold_threads=N] [tile_bytes=N]
//                 [wanted_blocks=N] [sweep_threads=N] [slot_bytes=N] [piece_bytes=N]
//                 [staged_box_bytes=N]

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/cuda/box_reducer.h"
#include "core/cuda/gpu_backend.h"
#include "core/engine/await.h"
#include "core/engine/engine.h"
#include "tests/bench/shapes.h"
#include "tests/gpu/questions.h"
#include "tests/gpu/yardsticks.h"

namespace sumac::bench {
namespace {

using cuda::Memory;
using cuda::MemoryKind;

constexpr int64_t kGiB = 1 << 30;
// Scaling a shape by a whole number overshoots by up to this.
constexpr int64_t kTensorBytes = kGiB + kGiB / 4;
constexpr int kSamples = 7;
// Launches in each sample, so that the GPU never waits for the host.
constexpr int kBackToBack = 5;

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

void Check(cudaError_t error) {
  if (error != cudaSuccess) Check(absl::InternalError(cudaGetErrorString(error)));
}

template <class T>
T Checked(absl::StatusOr<T> value) {
  Check(value.status());
  return *std::move(value);
}

double Median(const std::function<double()>& sample) {
  sample();
  std::vector<double> seconds(kSamples);
  std::ranges::generate(seconds, sample);
  std::ranges::sort(seconds);
  return seconds[kSamples / 2];
}

double WallSeconds(const std::function<void()>& work) {
  return Median([&] {
    const Clock::time_point start = Clock::now();
    work();
    return Seconds(Clock::now() - start);
  });
}

// Of work in the default stream, by the GPU's clock.
double GpuSeconds(const std::function<void()>& enqueue) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  Check(cudaEventCreate(&start));
  Check(cudaEventCreate(&stop));
  const double seconds = Median([&] {
    enqueue();
    Check(cudaEventRecord(start));
    for (int i = 0; i < kBackToBack; ++i) enqueue();
    Check(cudaEventRecord(stop));
    Check(cudaEventSynchronize(stop));
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, start, stop));
    return milliseconds * 1e-3 / kBackToBack;
  });
  Check(cudaEventDestroy(start));
  Check(cudaEventDestroy(stop));
  return seconds;
}

// Floats of either sign between 0.5 and 1, bools of 0 or 1, and integers whose sums fit.
void FillTensor(std::byte* data, DType dtype) {
  const std::map<DType, std::pair<uint64_t, uint64_t>> masks = {
      {DType::kBool, {0x0101010101010101, 0}},
      {DType::kInt64, {0xffffffff, 0}},
      {DType::kFloat8E4m3fn, {0x8787878787878787, 0x3030303030303030}},
      {DType::kFloat16, {0x83ff83ff83ff83ff, 0x3800380038003800}},
      {DType::kBfloat16, {0x807f807f807f807f, 0x3f003f003f003f00}},
      {DType::kFloat32, {0x807fffff807fffff, 0x3f0000003f000000}},
      {DType::kComplex64, {0x807fffff807fffff, 0x3f0000003f000000}},
      {DType::kFloat64, {0x800fffffffffffff, 0x3fe0000000000000}}};
  const auto [keep, set] = masks.contains(dtype) ? masks.at(dtype) : std::pair{~0UL, 0UL};
  FillRandom(reinterpret_cast<uint64_t*>(data), kTensorBytes / 8, keep, set);
  Check(cudaDeviceSynchronize());
}

std::vector<BenchShape> LargeShapes() {
  std::vector<BenchShape> shapes = BenchShapes();
  std::erase_if(shapes, [](const BenchShape& shape) { return shape.name.starts_with("cached_"); });
  return shapes;
}

// Kinds that are awkward for a GPU in particular.
std::vector<BenchShape> OddShapes() {
  using enum DType;
  using enum Op;
  return {
      {"sum_odd_columns_f32", kSum, kFloat32, {16384, 4097}, {0}},
      {"sum_columns_of_130_f32", kSum, kFloat32, {500000, 130}, {0}},
      {"sum_two_long_rows_f32", kSum, kFloat32, {2, 33554433}, {1}},
      {"sum_rows_of_8_f32", kSum, kFloat32, {8388608, 8}, {1}},
      {"sum_rows_of_4200_f32", kSum, kFloat32, {16000, 4200}, {1}},
      {"sum_small_middle_f32", kSum, kFloat32, {1000000, 21, 3}, {1}},
      {"sum_around_pairs_f32", kSum, kFloat32, {11000000, 2, 3}, {0, 2}},
      {"mean_nchw_7x7_f32", kMean, kFloat32, {670, 2048, 49}, {0, 2}},
      {"max_odd_columns_u8", kMax, kUint8, {65536, 4099}, {0}},
      {"max_rows_of_3_u8", kMax, kUint8, {89000000, 3}, {1}},
      {"argmax_rows_i8", kArgmax, kInt8, {65536, 4096}, {1}},
      {"variance_columns_i8", kVariance, kInt8, {65536, 4096}, {0}},
      {"variance_all_f64", kVariance, kFloat64, {33554432}, {0}},
      {"l2_rows_f64", kL2, kFloat64, {8192, 4096}, {1}},
      {"logsumexp_rows_bf16", kLogsumexp, kBfloat16, {2048, 65536}, {1}},
      {"logsumexp_rows_f64", kLogsumexp, kFloat64, {8192, 4096}, {1}},
      {"abs_max_all_f8", kAbsMax, kFloat8E4m3fn, {268435456}, {0}},
  };
}

Plan PlanOf(const BenchShape& shape) {
  return Checked(MakePlan({shape.dtype, shape.shape}, {.ops = {shape.op}, .axes = shape.axes}));
}

// Grows the first dimension, or the last where a short first one is what the shape is about.
BenchShape NearOneGiB(BenchShape shape) {
  const double factor = kGiB / static_cast<double>(PlanOf(shape).input.bytes());
  (shape.shape.front() < 16 ? shape.shape.back() : shape.shape.front()) *= std::lround(factor);
  return shape;
}

void Print(std::string_view group, const BenchShape& shape, std::string_view times) {
  std::cout << absl::StrFormat(
                   R"({"group": "%s", "name": "%s", "op": "%s", "dtype": "%s", "shape": [%s], )"
                   R"("axes": [%s], "bytes": %d, %s})",
                   group, shape.name, OpName(shape.op), DTypeName(shape.dtype),
                   absl::StrJoin(shape.shape, ", "), absl::StrJoin(shape.axes, ", "),
                   PlanOf(shape).input.bytes(), times)
            << "\n";
}

class Benchmark {
 public:
  explicit Benchmark(const cuda::Tuning& tuning) : tuning_(tuning) {
    Engine::GpuBackends gpus;
    gpus.push_back(std::make_unique<cuda::GpuBackend>(std::move(Checked(cuda::FindGpus()).front()),
                                                      0, tuning));
    runtime_ = &gpus.front()->runtime();
    engine_ = Checked(Engine::Create({.cuda = CudaMode::kRequired}, std::move(gpus)));
    const auto upload = Checked(engine_->OpenGpuUpload({DType::kUint8, {kTensorBytes}}));
    const absl::Cord zeros(std::string(kTensorBytes / 64, '\0'));
    for (int i = 0; i < 64; ++i) upload->Push(zeros, [](const absl::Status&) {});
    stored_ = Checked(Await<std::shared_ptr<const Source>>(
        [&](GpuUpload::Uploaded uploaded) { upload->Close(std::move(uploaded)); }));
    data_ = dynamic_cast<const cuda::StoredTensor&>(*stored_).data();
  }

  void Yardsticks() {
    FillTensor(data_, DType::kFloat32);
    const Memory other = Allocate(MemoryKind::kStore, kGiB);
    const Memory pinned = Allocate(MemoryKind::kPinned, kGiB / 4);
    const auto copy = [&](const Memory& sized, const std::byte* from) {
      return GpuSeconds(
          [&] { Check(cudaMemcpyAsync(other.data(), from, sized.size(), cudaMemcpyDefault)); });
    };
    auto* const sum = reinterpret_cast<float*>(other.data());
    const auto* const input = reinterpret_cast<const float*>(data_);
    size_t scratch_bytes = 0;
    CubSum(nullptr, scratch_bytes, input, sum, kGiB / 4);
    const Memory scratch = Allocate(MemoryKind::kStore, static_cast<int64_t>(scratch_bytes));
    const auto cub = [&] { CubSum(scratch.data(), scratch_bytes, input, sum, kGiB / 4); };
    const double cub_call = WallSeconds([&] {
      cub();
      Check(cudaMemcpy(pinned.data(), sum, sizeof(float), cudaMemcpyDefault));
    });
    std::cout << absl::StrFormat(
                     R"({"group": "yardsticks", "gpu": "%s", "copy": %g, "cub_kernels": %g, )"
                     R"("cub_call": %g, "pinned_copy": %g})",
                     runtime_->properties().name, kGiB / copy(other, data_), kGiB / GpuSeconds(cub),
                     kGiB / cub_call,
                     static_cast<double>(pinned.size()) / copy(pinned, pinned.data()))
              << "\n";
  }

  void Stored(std::string_view group, const BenchShape& shape) {
    FillTensor(data_, shape.dtype);
    const Plan plan = PlanOf(shape);
    cuda::BoxReducer reducer(*runtime_, nullptr, plan, tuning_, tuning_.stored_box_bytes);
    Check(reducer.Start());
    const Memory block = Allocate(MemoryKind::kStore, reducer.block_bytes());
    const double kernels = GpuSeconds([&] {
      for (int64_t i = 0; i < reducer.boxes().count(); ++i) {
        const cuda::Box box = reducer.boxes()[i];
        Check(reducer.Fold(box, data_ + box.offset, block.data()));
      }
    });
    Print(group, shape,
          absl::StrFormat(R"("kernels": %g, "call": %g)", kernels, Call(plan, stored_)));
  }

  void FromHost(const BenchShape& shape) {
    FillTensor(data_, shape.dtype);
    const Plan plan = PlanOf(shape);
    Buffer input = Checked(Buffer::Allocate(plan.input.bytes()));
    Check(stored_->Read(0, input.span()));
    const double call = Call(plan, std::make_shared<MemorySource>(input.span()));
    Print("host", shape, absl::StrFormat(R"("call": %g)", call));
  }

  // Of a map for each day. report.py asks PyTorch the same.
  void Questions() {
    FillTensor(data_, DType::kFloat32);
    const TensorSpec spec = {DType::kFloat32, {4140, 180, 360}};
    for (const auto& [name, query] : QuestionsOn(spec.shape)) {
      const double call = WallSeconds([&] {
        Checked(Await<Outcome>([&](Done done) {
          engine_->Submit(Checked(Resolve({spec, stored_}, query)), {Device::kCuda},
                          std::move(done));
        }));
      });
      std::cout
          << absl::StrFormat(
                 R"({"group": "questions", "name": "%s", "shape": [%s], "bytes": %d, "call": %g})",
                 name, absl::StrJoin(spec.shape, ", "), spec.bytes(), call)
          << "\n";
    }
  }

 private:
  Memory Allocate(MemoryKind kind, int64_t bytes) {
    return Checked(Memory::Allocate(*runtime_, kind, bytes));
  }

  double Call(const Plan& plan, const std::shared_ptr<const Source>& source) {
    return WallSeconds([&] { Checked(engine_->Reduce(plan, source, {Device::kCuda})); });
  }

  cuda::Tuning tuning_;
  cuda::Runtime* runtime_ = nullptr;
  std::unique_ptr<Engine> engine_;
  std::shared_ptr<const Source> stored_;
  std::byte* data_ = nullptr;
};

void Run(std::span<char*> arguments) {
  cuda::Tuning tuning;
  const std::map<std::string, int64_t*> sizes = {{"fold_threads", &tuning.fold_threads},
                                                 {"tile_bytes", &tuning.tile_bytes},
                                                 {"wanted_blocks", &tuning.wanted_blocks},
                                                 {"sweep_threads", &tuning.sweep_threads},
                                                 {"slot_bytes", &tuning.slot_bytes},
                                                 {"piece_bytes", &tuning.piece_bytes},
                                                 {"staged_box_bytes", &tuning.staged_box_bytes}};
  const std::set<std::string> all_groups = {"stored", "odd", "host", "questions"};
  std::set<std::string> groups;
  for (const char* argument : arguments) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(argument, '=');
    if (all_groups.contains(argument)) {
      groups.insert(argument);
    } else if (!sizes.contains(parts.first) ||
               !absl::SimpleAtoi(parts.second, sizes.at(parts.first))) {
      Check(absl::InvalidArgumentError(absl::StrFormat("cannot use the argument '%s'", argument)));
    }
  }
  if (groups.empty()) groups = all_groups;

  // As the server does.
  KeepFreedMemory(kGiB);
  Benchmark benchmark(tuning);
  benchmark.Yardsticks();
  for (const BenchShape& shape : LargeShapes()) {
    if (groups.contains("stored")) benchmark.Stored("stored", NearOneGiB(shape));
    if (groups.contains("host")) benchmark.FromHost(shape);
  }
  for (const BenchShape& shape : OddShapes()) {
    if (groups.contains("odd")) benchmark.Stored("odd", NearOneGiB(shape));
  }
  if (groups.contains("questions")) benchmark.Questions();
}

}  // namespace
}  // namespace sumac::bench

int main(int argc, char** argv) { sumac::bench::Run({argv + 1, argv + argc}); }
