#include "server/handlers/job_runner.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "proto/convert.h"
#include "proto/datasets.h"
#include "proto/value_lists.h"

namespace sumac::server {
namespace {

// Bounds on what a result takes beside its elements: on the wire, and as a message in memory.
constexpr int64_t kResultWireBytes = 48;
constexpr int64_t kDimensionWireBytes = 10;
constexpr int64_t kResultMemory = 512;
// A larger input takes longer to reduce than its file does to open again.
constexpr int64_t kQuickInputBytes = 4 << 20;

absl::StatusOr<Block> SentInput(const v1::Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(TensorSpec spec, SpecFromProto(tensor));
  ABSL_ASSIGN_OR_RETURN(absl::Cord elements, ElementsFromProto(tensor, spec));
  return Block{std::move(spec), std::make_shared<CordSource>(std::move(elements))};
}

}  // namespace

template <typename Request>
absl::StatusOr<Block> JobRunner::InputOnServer(const Request& request) {
  if (request.has_file()) {
    ABSL_ASSIGN_OR_RETURN(Joined joined, files_.Find(request.file(), job_.warnings));
    return std::move(joined.block);
  }
  if (!request.has_stored()) {
    return absl::InvalidArgumentError(absl::StrCat("the request has no input; set ",
                                                   job_.copy ? "" : "tensor, ", "stored or file"));
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const StoredTensor> stored,
      call_.runtime().store.Find(request.stored().name(), request.stored().version()));
  // The source keeps the whole entry, and so its share of the store.
  return Block{
      .spec = stored->spec, .source = {stored, stored->source.get()}, .decoding = stored->decoding};
}

absl::Status JobRunner::Prepare(const v1::ReduceRequest& request, std::optional<int64_t> reply_room,
                                const TensorSpec* streamed) {
  job_.warnings.clear();
  Query query{.partial = PartialFromProto(request)};
  ABSL_ASSIGN_OR_RETURN(query.reduction, ReductionFromProto(request));
  ABSL_ASSIGN_OR_RETURN(query.slices, SlicesFromProto(request));
  ABSL_ASSIGN_OR_RETURN(job_.device, DeviceFromProto(request.device()));
  const std::vector<Op>& ops = query.reduction.ops;
  job_.only_op = ops.size() == 1 ? std::optional(ops.front()) : std::nullopt;

  ABSL_ASSIGN_OR_RETURN(const Block block, streamed != nullptr    ? Block{*streamed}
                                           : request.has_tensor() ? SentInput(request.tensor())
                                                                  : InputOnServer(request));
  ABSL_ASSIGN_OR_RETURN(job_.query, Resolve(block, std::move(query)));
  job_.value_lists = reply_room && WantsValueLists(request);
  return SizeJob(reply_room);
}

absl::Status JobRunner::PrepareCopy(const v1::GetTensorRequest& request) {
  job_ = {.copy = true};
  ABSL_ASSIGN_OR_RETURN(const Block block, InputOnServer(request));
  ABSL_ASSIGN_OR_RETURN(job_.query, ResolveCopy(block, SlicesFromProto(request.slices()),
                                                DecodingIn(request), request.dropped_axes()));
  job_.decoding = job_.query.reduction.decoding;
  return SizeJob(std::nullopt);
}

absl::Status JobRunner::SizeJob(std::optional<int64_t> reply_room) {
  job_.input_bytes = job_.query.input.spec.bytes();
  const int64_t results = job_.query.result_bytes();
  int64_t lists = 0;
  job_.reply_bytes = results;
  for (const TensorSpec& result : job_.query.results) {
    job_.reply_bytes += kResultWireBytes + kDimensionWireBytes * std::ssize(result.shape);
    if (job_.value_lists && results <= *reply_room) lists += ValueListBytes(result);
  }
  int64_t warnings = 0;
  for (const std::string& warning : job_.warnings)
    warnings += kResultWireBytes + std::ssize(warning);
  job_.reply_bytes += lists + warnings;
  if (reply_room && job_.reply_bytes > *reply_room) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the results take up to ", job_.reply_bytes, " bytes, and the reply has room for ",
        *reply_room, "; ask with ReduceStream, or raise --max-message-size"));
  }
  // Lists and warnings are there twice: in the message, and serialized.
  const int64_t packaging = 2 * (lists + warnings) + kResultMemory * std::ssize(job_.query.results);
  job_.reply_memory = CappedSum({results, packaging});
  job_.memory =
      CappedSum({std::max(results, call_.runtime().engine->MemoryNeeded(job_.query)), packaging});
  return absl::OkStatus();
}

template <typename Start>
absl::Status JobRunner::Reserve(Start start) {
  waited_seconds_ = 0;
  if (call_.memory().TryGrow(job_.memory)) return start();
  files_.Close();
  return call_.Reserve(job_.memory, [this, start = std::move(start),
                                     since = Clock::now()](absl::Status granted) mutable {
    waited_seconds_ = Seconds(Clock::now() - since);
    if (absl::IsResourceExhausted(granted) && job_.query.slabs.grid != nullptr) {
      granted = absl::ResourceExhaustedError(absl::StrCat(
          granted.message(), ". That includes the input's chunks, each of which is decoded whole"));
    }
    return granted.ok() ? start() : Refuse(std::move(granted));
  });
}

absl::Status JobRunner::Run(const v1::ReduceRequest& request, std::optional<int64_t> reply_room) {
  if (!request.has_file()) {
    files_.Close();
    return Admit(Prepare(request, reply_room));
  }
  files_.Run(
      request.file(), [this, &request, reply_room] { return Prepare(request, reply_room); },
      [this](absl::Status prepared) { return Admit(std::move(prepared)); });
  return absl::OkStatus();
}

absl::Status JobRunner::RunCopy(const v1::GetTensorRequest& request, SpecCheck check) {
  check_ = std::move(check);
  if (!request.has_file()) return Admit(PrepareCopy(request));
  files_.Run(
      request.file(), [this, &request] { return PrepareCopy(request); },
      [this](absl::Status prepared) { return Admit(std::move(prepared)); });
  return absl::OkStatus();
}

absl::Status JobRunner::Refuse(absl::Status why) {
  // Its input may be a stored tensor, or a file's mapping.
  job_ = {};
  return finished_(std::move(why));
}

absl::Status JobRunner::Admit(absl::Status prepared) {
  if (prepared.ok() && check_ != nullptr) prepared = check_(job_.query.results.front());
  if (!prepared.ok()) return Refuse(std::move(prepared));
  if (job_.input_bytes > kQuickInputBytes) files_.Close();
  return Reserve([this] {
    running_bytes_ = job_.input_bytes;
    call_.runtime().engine->Submit(std::move(job_.query), {job_.device, call_.stop()}, WhenDone());
    return absl::OkStatus();
  });
}

absl::Status JobRunner::OpenStream(const v1::ReduceRequest& request, const TensorSpec& input,
                                   absl::AnyInvocable<absl::Status()> opened) {
  ABSL_RETURN_IF_ERROR(Prepare(request, std::nullopt, &input));
  return Reserve([this, opened = std::move(opened)]() mutable -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(stream_, call_.runtime().engine->OpenStream(std::move(job_.query),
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
  SetDecoding(job_.decoding, response);
  for (const std::string& warning : job_.warnings) response.add_warnings(warning);
}

void JobRunner::CloseStream() { stream_->Close(WhenDone()); }

Done JobRunner::WhenDone() {
  return call_.Resume(
      [this](absl::StatusOr<Outcome> outcome) { return Finish(std::move(outcome)); });
}

absl::Status JobRunner::Finish(absl::StatusOr<Outcome> outcome) {
  stream_.reset();
  running_bytes_ = 0;
  call_.memory().Release(job_.memory - (outcome.ok() ? job_.reply_memory : 0));
  if (outcome.ok() && !job_.copy) {
    outcome->queue_seconds += waited_seconds_;
    call_.runtime().metrics.CountReduction(*outcome, job_.only_op, job_.input_bytes);
  }
  return finished_(std::move(outcome));
}

}  // namespace sumac::server
