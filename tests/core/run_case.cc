#include "tests/core/run_case.h"

#include <cstring>

#include "absl/status/status_macros.h"
#include "core/engine/await.h"

namespace sumac::reference {
namespace {

class SequentialSource final : public Source {
 public:
  explicit SequentialSource(std::span<const std::byte> bytes) : memory_(bytes) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    if (offset < end_ && offset != 0)
      return absl::InternalError("a sequential source was read backwards");
    end_ = offset + std::ssize(out);
    return memory_.Read(offset, out);
  }
  bool sequential() const override { return true; }
  bool may_block() const override { return true; }

 private:
  MemorySource memory_;
  mutable int64_t end_ = 0;
};

absl::StatusOr<Outcome> RunOn(Engine& engine, const Case& problem,
                              std::shared_ptr<const Source> source) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlan(problem.spec, problem.reduction));
  return engine.Reduce(std::move(plan), std::move(source));
}

}  // namespace

std::unique_ptr<Engine> CpuEngine(int threads) {
  return Engine::Create({.threads = threads, .cuda = CudaMode::kOff}).value();
}

Block CopyOut(const TensorSpec& whole, std::span<const std::byte> data, const Box& part,
              bool fortran_order) {
  const TensorSpec spec = {whole.dtype, part.shape, whole.quantization};
  const int64_t size = SizeOf(spec.dtype);
  const auto rank = std::ssize(part.shape);
  Buffer elements = Buffer::Allocate(spec.bytes()).value();
  Shape index(rank, 0);
  for (int64_t i = 0; i < spec.elements(); ++i) {
    int64_t from = 0;
    for (int64_t axis = 0; axis < rank; ++axis) {
      from = from * whole.shape[axis] + part.origin[axis] + index[axis];
    }
    std::memcpy(elements.data() + i * size, &data[from * size], size);
    for (int64_t step = 0; step < rank; ++step) {
      const int64_t axis = fortran_order ? step : rank - 1 - step;
      if (++index[axis] < part.shape[axis]) break;
      index[axis] = 0;
    }
  }
  return {spec, std::make_shared<MemorySource>(std::move(elements)), fortran_order};
}

std::shared_ptr<const Source> SequentialSourceOf(std::span<const std::byte> bytes) {
  return std::make_shared<SequentialSource>(bytes);
}

absl::StatusOr<Outcome> RunWhole(Engine& engine, const Case& problem) {
  return RunOn(engine, problem, std::make_shared<MemorySource>(problem.data));
}

absl::StatusOr<Outcome> RunFragmented(Engine& engine, const Case& problem, Random& random) {
  return RunOn(engine, problem, std::make_shared<CordSource>(RandomlyCut(random, problem.data)));
}

absl::StatusOr<Outcome> RunSequential(Engine& engine, const Case& problem) {
  return RunOn(engine, problem, SequentialSourceOf(problem.data));
}

absl::StatusOr<Outcome> RunStreamed(Engine& engine, const Case& problem, Random& random) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlan(problem.spec, problem.reduction));
  ABSL_ASSIGN_OR_RETURN(const auto stream, engine.OpenStream(std::move(plan), {}));
  return PushAll(*stream, problem.data, random);
}

absl::StatusOr<Outcome> PushAll(Stream& stream, std::span<const std::byte> data, Random& random) {
  const int64_t size = std::ssize(data);
  const int64_t longest = size / Between(random, 1, 40) + 2;
  for (int64_t at = 0, count = 0; at < size; at += count) {
    count = std::min(size - at, Between(random, 0, Between(random, 0, 2) == 0 ? 3 : longest));
    const std::string_view piece(reinterpret_cast<const char*>(data.data()) + at, count);
    stream.Push(absl::MakeCordFromExternal(piece, [] {}), [](const absl::Status&) {});
  }
  return CloseAndWait(stream);
}

absl::StatusOr<Outcome> CloseAndWait(Stream& stream) {
  return Await<Outcome>([&](Done done) { stream.Close(std::move(done)); });
}

}  // namespace sumac::reference
