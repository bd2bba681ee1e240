#include "tests/core/run_as.h"

#include <memory>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/engine/await.h"
#include "core/reference/elements.h"
#include "tests/core/chunks_in_memory.h"
#include "tests/core/run_case.h"

namespace sumac::reference {
namespace {

Block ChunkedBlock(const TensorSpec& spec, std::span<const std::byte> data, Random& random) {
  Shape chunk = spec.shape;
  for (int64_t& size : chunk)
    size = Between(random, size / 12 + 1, OneIn(random, 2) ? size / 3 + 1 : size + 1);
  return {.spec = spec, .chunks = std::make_shared<ChunksInMemory>(spec, data, chunk)};
}

Block BlockOf(Form form, const TensorSpec& spec, const std::vector<std::byte>& data,
              Random& random) {
  if (form == kJoined && !spec.shape.empty() && spec.elements() > 0) {
    const int64_t axis = Between(random, 0, std::ssize(spec.shape) - 1);
    Box before = {Shape(spec.shape.size()), spec.shape};
    Box after = before;
    after.origin[axis] = before.shape[axis] = Between(random, 0, spec.shape[axis]);
    after.shape[axis] -= before.shape[axis];
    const Block flat = CopyOut(spec, data, after, false);
    const int64_t bytes = flat.spec.bytes();
    return Join({CopyOut(spec, data, before, false),
                 ChunkedBlock(flat.spec, std::span(flat.source->Peek(0, bytes), bytes), random)},
                axis, false)
        .value();
  }
  if (form == kSent) {
    return {.spec = spec,
            .source = std::make_shared<CordSource>(RandomlyCut(random, data)),
            .sent = true};
  }
  if (form == kChunked) return ChunkedBlock(spec, data, random);
  if (form == kSequential) return {spec, SequentialSourceOf(data)};
  if (form == kStreamed) return {spec};
  if (form == kRemote)
    return {.spec = spec, .source = std::make_shared<MemorySource>(data), .remote = true};
  return CopyOut(spec, data, {Shape(spec.shape.size()), spec.shape}, form == kFortran);
}

// Half of the time, a stray element stands before each of its own.
absl::StatusOr<OperandQuery> OnGpu(Engine& engine, TensorSpec spec, std::vector<std::byte> data,
                                   Random& random) {
  std::vector<Slice> slices;
  if (!spec.shape.empty() && OneIn(random, 2)) {
    const int64_t size = SizeOf(spec.dtype);
    std::vector<std::byte> padded(2 * data.size(), std::byte{0x77});
    for (int64_t at = 0; at < std::ssize(data); at += size) {
      std::copy_n(&data[at], size, &padded[2 * at + size]);
    }
    data = std::move(padded);
    spec.shape.back() *= 2;
    slices.resize(spec.shape.size());
    slices.back() = {.start = 1, .step = 2};
  }
  ABSL_ASSIGN_OR_RETURN(const auto upload, engine.OpenGpuUpload(spec));
  upload->Push(RandomlyCut(random, data), [](const absl::Status&) {});
  ABSL_ASSIGN_OR_RETURN(auto stored,
                        Await<std::shared_ptr<const Source>>(
                            [&](GpuUpload::Uploaded give) { upload->Close(std::move(give)); }));
  return OperandQuery{{spec, std::move(stored)}, slices};
}

absl::StatusOr<OperandQuery> Lay(Engine& engine, Form form, const TensorSpec& spec,
                                 const std::vector<std::byte>& data, Random& random) {
  if (form == kOnGpu) return OnGpu(engine, spec, data, random);
  return OperandQuery{BlockOf(form, spec, data, random)};
}

absl::StatusOr<Outcome> Run(Engine& engine, const Case& problem, Form form, Random& random,
                            Device device) {
  Query query = {.reduction = problem.reduction};
  for (const Role role : kRoles) {
    const std::optional<Case::Operand>& operand = problem.operands[role];
    if (!operand) continue;
    auto lies =
        static_cast<Form>(Between(random, kStored, OneIn(random, 2) ? kStored : kSequential));
    if (device == Device::kCuda && OneIn(random, 3)) lies = kOnGpu;
    ABSL_ASSIGN_OR_RETURN(query.operands[role],
                          Lay(engine, lies, operand->spec, operand->data, random));
  }
  ABSL_ASSIGN_OR_RETURN(const OperandQuery input,
                        Lay(engine, form, problem.spec, problem.data, random));
  query.slices = input.slices;
  ABSL_ASSIGN_OR_RETURN(ResolvedQuery resolved, Resolve(input.block, query));
  if (engine.MemoryNeeded(resolved) < resolved.result_bytes())
    return absl::InternalError("too little is reserved");
  if (form == kStreamed) {
    ABSL_ASSIGN_OR_RETURN(const auto stream, engine.OpenStream(std::move(resolved), {device}));
    return PushAll(*stream, problem.data, random);
  }
  return Await<Outcome>(
      [&](Done done) { engine.Submit(std::move(resolved), {device}, std::move(done)); });
}

}  // namespace

absl::StatusOr<Outcome> RunAs(Engine& engine, const Case& problem, Form form, uint64_t seed,
                              Device device) {
  Random random(seed);
  ABSL_ASSIGN_OR_RETURN(Outcome outcome, Run(engine, problem, form, random, device));
  if (device == Device::kAny || outcome.device == device) return outcome;
  return absl::InternalError("it ran on another device");
}

std::optional<Case> RandomSweepWithState(Random& random, DType dtype, int64_t most_elements) {
  Case problem = RandomSweep(random, dtype, RandomShape(random, most_elements));
  Reduction& reduction = problem.reduction;
  if (reduction.q.empty()) return problem;
  reduction.relative_error = 0.1;
  reduction.method = QuantileMethod::kLower;
  // Each output has thousands of buckets.
  if (Elements(problem).outputs() * reduction.group_count.value_or(1) > 24) return std::nullopt;
  return problem;
}

}  // namespace sumac::reference
