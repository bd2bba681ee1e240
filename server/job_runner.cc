#include "server/job_runner.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "proto/convert.h"
#include "proto/value_lists.h"
#include "server/log.h"

namespace sumac::server {
namespace {

// Bounds on what a result takes beside its elements: on the wire, and as a message in memory.
constexpr int64_t kResultWireBytes = 48;
constexpr int64_t kDimensionWireBytes = 10;
constexpr int64_t kResultMemory = 512;
// A larger input takes longer to reduce than its file does to open again.
constexpr int64_t kQuickInputBytes = 4 << 20;

// The input of a request that names no file.
absl::StatusOr<TensorView> InputInMemory(const Runtime& runtime, const v1::ReduceRequest& request,
                                         std::span<const Slice> slices) {
  if (request.has_tensor()) {
    ABSL_ASSIGN_OR_RETURN(TensorSpec spec, SpecFromProto(request.tensor()));
    ABSL_ASSIGN_OR_RETURN(absl::Cord elements, ElementsFromProto(request.tensor(), spec));
    return TensorView{std::move(spec), std::make_shared<CordSource>(std::move(elements))};
  }
  if (!request.has_stored()) {
    return absl::InvalidArgumentError("the request has no input; set tensor, stored or file");
  }
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const StoredTensor> stored,
                        runtime.store.Find(request.stored().name(), request.stored().version()));
  // The source keeps the whole entry, and so its share of the store.
  return ApplySlices({stored->spec, {stored, stored->source.get()}}, slices);
}

// Sizes come from callers, so their sums may not fit; no budget is as large as the cap.
int64_t CappedSum(std::initializer_list<int64_t> sizes) {
  constexpr int64_t kCap = int64_t{1} << 61;
  int64_t sum = 0;
  for (const int64_t size : sizes) sum = std::min(kCap, sum + std::min(kCap, size));
  return sum;
}

}  // namespace

absl::StatusOr<FileReduction> JobRunner::PrepareFile(const v1::FileTensor& named,
                                                     std::span<const Slice> slices,
                                                     const Reduction& reduction, Job& job) {
  ABSL_ASSIGN_OR_RETURN(TensorFile* const file, files_.Open(named.path()));
  ABSL_ASSIGN_OR_RETURN(FileTensor tensor, file->Find(named.name()));
  for (const std::string& warning : file->warnings()) job.warnings.push_back(Printable(warning));
  if (tensor.place.file != nullptr) {
    job.mapped = MappedSource::Create(tensor.place.file, tensor.place.start, tensor.spec.bytes());
    if (job.mapped != nullptr) tensor.stored = job.mapped;
  }
  return PrepareReduction(tensor, slices, reduction);
}

absl::StatusOr<JobRunner::Job> JobRunner::Prepare(const v1::ReduceRequest& request,
                                                  std::optional<int64_t> reply_room,
                                                  const TensorSpec* streamed) {
  const Runtime& runtime = call_.runtime();
  Job job;
  ABSL_ASSIGN_OR_RETURN(Reduction reduction, ReductionFromProto(request));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Slice> slices, SlicesFromProto(request));
  ABSL_ASSIGN_OR_RETURN(job.device, DeviceFromProto(request.device()));
  if (reduction.ops.size() == 1) job.only_op = reduction.ops.front();

  TensorView input;
  std::optional<FileReduction> file;
  if (streamed != nullptr) {
    input.spec = *streamed;
  } else if (request.has_file()) {
    ABSL_ASSIGN_OR_RETURN(file, PrepareFile(request.file(), slices, reduction, job));
    input = std::move(file->input);
    reduction = std::move(file->reduction);
    job.restore = std::move(file->restore);
  } else {
    ABSL_ASSIGN_OR_RETURN(input, InputInMemory(runtime, request, slices));
  }
  ABSL_ASSIGN_OR_RETURN(job.plan, MakePlan(input.spec, reduction));
  job.source = std::move(input.source);
  job.input_bytes = input.spec.bytes();

  const Plan& asked = file ? file->asked : job.plan;
  const int64_t results = asked.result_bytes();
  job.value_lists = reply_room && WantsValueLists(request);
  int64_t lists = 0;
  job.reply_bytes = results;
  for (const ResultPlan& result : asked.results) {
    job.reply_bytes += kResultWireBytes + kDimensionWireBytes * std::ssize(result.spec.shape);
    if (job.value_lists && results <= *reply_room) lists += ValueListBytes(result.spec);
  }
  int64_t warnings = 0;
  for (const std::string& warning : job.warnings)
    warnings += kResultWireBytes + std::ssize(warning);
  job.reply_bytes += lists + warnings;
  if (reply_room && job.reply_bytes > *reply_room) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the results take up to ", job.reply_bytes, " bytes, and the reply has room for ",
        *reply_room, "; ask with ReduceStream, or raise --max-message-size"));
  }
  // Lists and warnings are there twice: in the message, and serialized.
  const int64_t packaging = 2 * (lists + warnings) + kResultMemory * std::ssize(asked.results);
  const bool in_order = job.source == nullptr || job.source->sequential();
  job.reply_memory = CappedSum({results, packaging});
  job.memory = CappedSum({std::max(results, runtime.engine->MemoryNeeded(job.plan, in_order)),
                          file ? file->memory_bytes : 0, packaging});
  return job;
}

template <typename Start>
absl::Status JobRunner::Reserve(Start start) {
  waited_seconds_ = 0;
  if (call_.memory().TryGrow(job_.memory)) return start();
  files_.Close();
  return call_.Reserve(job_.memory, [this, start = std::move(start),
                                     since = Clock::now()](absl::Status granted) mutable {
    waited_seconds_ = Seconds(Clock::now() - since);
    if (granted.ok()) return start();
    job_ = {};
    return finished_(std::move(granted));
  });
}

absl::Status JobRunner::Run(const v1::ReduceRequest& request, std::optional<int64_t> reply_room) {
  if (!request.has_file()) {
    files_.Close();
    return Admit(Prepare(request, reply_room));
  }
  files_.Run([this, &request, reply_room] { return Prepare(request, reply_room); },
             [this](absl::StatusOr<Job> job) { return Admit(std::move(job)); });
  return absl::OkStatus();
}

absl::Status JobRunner::Admit(absl::StatusOr<Job>&& job) {
  if (!job.ok()) return finished_(std::move(job).status());
  job_ = *std::move(job);
  if (job_.input_bytes > kQuickInputBytes) files_.Close();
  return Reserve([this] {
    call_.runtime().engine->Submit(std::move(job_.plan), std::move(job_.source),
                                   {job_.device, call_.stop()}, WhenDone());
    return absl::OkStatus();
  });
}

absl::Status JobRunner::OpenStream(const v1::ReduceRequest& request, const TensorSpec& input,
                                   absl::AnyInvocable<absl::Status()> opened) {
  ABSL_ASSIGN_OR_RETURN(job_, Prepare(request, std::nullopt, &input));
  return Reserve([this, opened = std::move(opened)]() mutable -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(stream_, call_.runtime().engine->OpenStream(std::move(job_.plan),
                                                                      {job_.device, call_.stop()}));
    return opened();
  });
}

void JobRunner::FillResponse(Outcome outcome, v1::ReduceResponse& response) const {
  OutcomeToProto(std::move(outcome), job_.value_lists, response);
  for (const std::string& warning : job_.warnings) response.add_warnings(warning);
}

void JobRunner::FillResponseHead(const Outcome& outcome, v1::ReduceResponse& response) const {
  OutcomeHeadToProto(outcome, response);
  for (const std::string& warning : job_.warnings) response.add_warnings(warning);
}

void JobRunner::CloseStream() { stream_->Close(WhenDone()); }

Done JobRunner::WhenDone() {
  return call_.Resume([this](absl::StatusOr<Outcome> outcome) {
    if (const auto mapped = std::exchange(job_.mapped, nullptr)) {
      if (absl::Status read = mapped->Check(); !read.ok()) outcome = std::move(read);
    }
    if (!outcome.ok() || job_.restore == nullptr) return Finish(std::move(outcome));
    call_.Offload(
        [this, outcome = *std::move(outcome)]() mutable -> absl::StatusOr<Outcome> {
          ABSL_RETURN_IF_ERROR(job_.restore(outcome.results));
          return std::move(outcome);
        },
        [this](absl::StatusOr<Outcome> restored) { return Finish(std::move(restored)); });
    return absl::OkStatus();
  });
}

absl::Status JobRunner::Finish(absl::StatusOr<Outcome> outcome) {
  stream_.reset();
  call_.memory().Shrink(job_.memory - (outcome.ok() ? job_.reply_memory : 0));
  if (outcome.ok()) {
    outcome->queue_seconds += waited_seconds_;
    call_.runtime().metrics.CountReduction(*outcome, job_.only_op, job_.input_bytes);
  }
  return finished_(std::move(outcome));
}

}  // namespace sumac::server
