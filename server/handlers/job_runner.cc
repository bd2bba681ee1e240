#include "server/handlers/job_runner.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/query/sweep_query.h"
#include "proto/convert.h"
#include "proto/datasets.h"
#include "proto/value_lists.h"
#include "server/shared/shared_input.h"

namespace sumac::server {
namespace {

// Bounds on what a result takes beside its elements: on the wire, and as a message in memory.
constexpr int64_t kResultWireBytes = 48;
constexpr int64_t kDimensionWireBytes = 10;
constexpr int64_t kResultMemory = 512;
// A larger input takes longer to reduce than its file does to open again.
constexpr int64_t kQuickInputBytes = 4 << 20;

template <typename Request>
std::string InputText(const Request& request) {
  if (request.has_stored()) return absl::StrCat("stored ", request.stored().name());
  if (!request.has_file()) return "sent";
  const v1::FileTensor& file = request.file();
  return absl::StrCat("file ", file.path(), file.more_paths().empty() ? "" : " and more",
                      file.name().empty() ? "" : ", tensor ", file.name());
}

// Goes on from the budget's refusal.
std::string_view WhatTakesMemory(const ResolvedQuery& query) {
  if (query.slabs.grid != nullptr)
    return ". That includes the input's chunks, each of which is decoded whole";
  if (query.sweep == nullptr || query.reduction.q.empty()) return "";
  if (query.reduction.relative_error)
    return ". Each output has buckets for its quantiles; raise relative_error";
  return ". An exact quantile holds all of an input that is sent; set relative_error, or use a "
         "file";
}

}  // namespace

absl::StatusOr<Block> JobRunner::SentInput(const v1::Tensor& tensor) {
  if (tensor.has_shared()) {
    ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call_.grant().SharedMemory());
    return SharedBlock(*space->folder, tensor, /*in_place=*/!job_.ranks_groups);
  }
  ABSL_ASSIGN_OR_RETURN(TensorSpec spec, SpecFromProto(tensor));
  ABSL_ASSIGN_OR_RETURN(absl::Cord elements, ElementsFromProto(tensor, spec));
  return Block{.spec = std::move(spec),
               .source = std::make_shared<CordSource>(std::move(elements)),
               .sent = true};
}

template <typename Request>
absl::StatusOr<Block> JobRunner::InputOnServer(const Request& request, bool in_place) {
  if (request.has_file()) {
    ABSL_ASSIGN_OR_RETURN(Joined joined, files_.Find(request.file(), job_.warnings, in_place));
    return std::move(joined.block);
  }
  if (!request.has_stored()) {
    return absl::InvalidArgumentError(absl::StrCat("the request has no input; set ",
                                                   job_.copy ? "" : "tensor, ", "stored or file"));
  }
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<const Stored> stored,
      call_.grant().FindTensor(request.stored().name(), request.stored().version()));
  // The source keeps the whole entry, and so its share of the store.
  return Block{
      .spec = stored->spec, .source = {stored, stored->source.get()}, .decoding = stored->decoding};
}

absl::StatusOr<OperandQuery> JobRunner::OperandOf(const v1::Operand& operand, Role role,
                                                  bool in_place) {
  ABSL_ASSIGN_OR_RETURN(Block block, sent_operands_[role]   ? *sent_operands_[role]
                                     : operand.has_tensor() ? SentInput(operand.tensor())
                                                            : InputOnServer(operand, in_place));
  return OperandQuery{std::move(block),
                      SlicesFromProto(operand.slices()),
                      DecodingIn(operand),
                      {operand.shape().begin(), operand.shape().end()}};
}

absl::Status JobRunner::Prepare(const v1::ReduceRequest& request,
                                std::optional<int64_t> reply_room) {
  job_.warnings.clear();
  job_.waiting = nullptr;
  Query query{.partial = PartialFromProto(request),
              .dropped_axes = {request.dropped_axes().begin(), request.dropped_axes().end()}};
  ABSL_ASSIGN_OR_RETURN(query.reduction, ReductionFromProto(request));
  ABSL_ASSIGN_OR_RETURN(query.slices, SlicesFromProto(request));
  ABSL_ASSIGN_OR_RETURN(job_.device, DeviceFromProto(request.device()));
  const std::vector<Op>& ops = query.reduction.ops;
  job_.only_op = ops.size() == 1 ? std::optional(ops.front()) : std::nullopt;
  if (alone_) {
    call_.record().NoteInput(request.tensor().has_shared() ? "shared" : InputText(request), ops);
  }

  // A quantile may read its elements twice, and must find them unchanged.
  const bool in_place = query.reduction.q.empty();
  job_.ranks_groups = !in_place && request.has_groups();
  job_.offered = request.has_output() ? &request.output() : nullptr;
  ABSL_ASSIGN_OR_RETURN(Block block, streamed_              ? Block{*streamed_}
                                     : request.has_tensor() ? SentInput(request.tensor())
                                                            : InputOnServer(request, in_place));
  if (alone_) call_.record().NoteSpec(block.spec);
  for (const Role role : kRoles) {
    if (const v1::Operand* const operand = OperandIn(request, role)) {
      ABSL_ASSIGN_OR_RETURN(query.operands[role], OperandOf(*operand, role, in_place),
                            _.SetPrepend() << kRoleNames[role] << ": ");
    }
  }
  job_.value_lists = reply_room && WantsValueLists(request);
  job_.reply_room = reply_room;
  if (!query.operands[kGroups] || query.reduction.group_count || query.partial) {
    ABSL_ASSIGN_OR_RETURN(job_.query, Resolve(block, std::move(query)));
    ABSL_RETURN_IF_ERROR(SizeJob(reply_room));
    const ResolvedQuery& resolved = job_.query;
    if (!alone_ && !request.tensor().data().empty() && resolved.input.source == block.source &&
        resolved.sweep == nullptr && !resolved.completion.changes_results() &&
        !request.has_output()) {
      repeatable_ = resolved.plan;
    }
    return absl::OkStatus();
  }
  // All other faults are found before any label is read.
  query.reduction.group_count = 1;
  ABSL_RETURN_IF_ERROR(Resolve(block, query).status());
  ABSL_ASSIGN_OR_RETURN(job_.query, ResolveHighestLabel(*query.operands[kGroups]));
  job_.waiting = std::make_unique<Asked>(std::move(block), std::move(query));
  return SizeJob(reply_room);
}

absl::Status JobRunner::PrepareGrouped(const Outcome& highest_label) {
  const std::unique_ptr<Asked> asked = std::move(job_.waiting);
  ABSL_ASSIGN_OR_RETURN(asked->query.reduction.group_count, GroupCountOf(highest_label));
  ABSL_ASSIGN_OR_RETURN(job_.query, Resolve(asked->input, std::move(asked->query)));
  return SizeJob(job_.reply_room);
}

absl::Status JobRunner::PrepareCopy(const v1::GetTensorRequest& request) {
  job_ = {.offered = request.has_output() ? &request.output() : nullptr, .copy = true};
  if (alone_) call_.record().NoteInput(InputText(request));
  ABSL_ASSIGN_OR_RETURN(const Block block, InputOnServer(request));
  if (alone_) call_.record().NoteSpec(block.spec);
  ABSL_ASSIGN_OR_RETURN(job_.query, ResolveCopy(block, SlicesFromProto(request.slices()),
                                                DecodingIn(request), request.dropped_axes()));
  job_.decoding = job_.query.reduction.decoding;
  return SizeJob(std::nullopt);
}

absl::Status JobRunner::PrepareCopy(const v1::Tensor& tensor) {
  job_ = {.copy = true};
  ABSL_ASSIGN_OR_RETURN(const Block block, SentInput(tensor));
  ABSL_ASSIGN_OR_RETURN(job_.query, ResolveCopy(block, {}, std::nullopt, {}));
  return SizeJob(std::nullopt);
}

absl::Status JobRunner::FindOutput() {
  job_.output.reset();
  if (job_.offered == nullptr || job_.waiting != nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(SharedSpace* const space, call_.grant().SharedMemory());
  ABSL_ASSIGN_OR_RETURN(job_.output, SharedOutput::For(*space->folder, *job_.offered, job_.query));
  if (job_.output) {
    job_.output->Direct(job_.query);
    job_.value_lists = false;
  }
  return absl::OkStatus();
}

absl::Status JobRunner::SizeJob(std::optional<int64_t> reply_room) {
  ABSL_RETURN_IF_ERROR(FindOutput());
  job_.input_bytes = job_.query.input.spec.bytes();
  const int64_t results = job_.output ? 0 : job_.query.result_bytes();
  const int64_t place = job_.output ? kResultWireBytes + std::ssize(job_.offered->region()) : 0;
  int64_t lists = 0;
  job_.reply_bytes = results;
  for (const TensorSpec& result : job_.query.results) {
    job_.reply_bytes += kResultWireBytes + place + kDimensionWireBytes * std::ssize(result.shape);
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

absl::Status JobRunner::Run(const v1::ReduceRequest& request, std::optional<int64_t> reply_room) {
  repeatable_.reset();
  absl::InlinedVector<const v1::FileTensor*, 1> files;
  if (request.has_file()) files.push_back(&request.file());
  for (const Role role : kRoles) {
    const v1::Operand* const operand = OperandIn(request, role);
    if (operand != nullptr && operand->has_file()) files.push_back(&operand->file());
  }
  if (files.empty()) {
    files_.Close();
    return Admit(Prepare(request, reply_room));
  }
  files_.Run(
      files, [this, &request, reply_room] { return Prepare(request, reply_room); },
      [this](absl::Status prepared) { return Admit(std::move(prepared)); });
  return absl::OkStatus();
}

absl::Status JobRunner::Repeat(absl::Cord elements) {
  job_.query.plan = *repeatable_;
  job_.query.input = {repeatable_->input, std::make_shared<CordSource>(std::move(elements))};
  return Admit(absl::OkStatus());
}

absl::Status JobRunner::RunCopy(const v1::GetTensorRequest& request, SpecCheck check) {
  check_ = std::move(check);
  if (!request.has_file()) return Admit(PrepareCopy(request));
  files_.Run(
      std::array{&request.file()}, [this, &request] { return PrepareCopy(request); },
      [this](absl::Status prepared) { return Admit(std::move(prepared)); });
  return absl::OkStatus();
}

absl::Status JobRunner::RunCopy(const v1::Tensor& tensor, SpecCheck check) {
  check_ = std::move(check);
  return Admit(PrepareCopy(tensor));
}

absl::Status JobRunner::Run(const Block& input, Query query, Device device) {
  const std::vector<Op>& ops = query.reduction.ops;
  job_ = {.device = device, .only_op = ops.size() == 1 ? std::optional(ops.front()) : std::nullopt};
  absl::StatusOr<ResolvedQuery> resolved = Resolve(input, std::move(query));
  if (!resolved.ok()) return Refuse(resolved.status());
  job_.query = *std::move(resolved);
  return Admit(SizeJob(std::nullopt));
}

absl::Status JobRunner::Refuse(absl::Status why) {
  // Its input may be a stored tensor, or a file's mapping.
  job_ = {};
  repeatable_.reset();
  return finished_(std::move(why));
}

absl::Status JobRunner::Admit(absl::Status prepared) {
  if (prepared.ok() && check_ != nullptr) prepared = check_(job_.query.results.front());
  if (!prepared.ok()) return Refuse(std::move(prepared));
  if (job_.input_bytes > kQuickInputBytes || streamed_) files_.Close();
  waited_seconds_ = 0;
  if (call_.memory().TryGrow(job_.memory)) return Start();
  files_.Close();
  return call_.Reserve(job_.memory, [this, since = Clock::now()](absl::Status granted) {
    waited_seconds_ = Seconds(Clock::now() - since);
    if (absl::IsResourceExhausted(granted)) {
      granted = absl::ResourceExhaustedError(
          absl::StrCat(granted.message(), WhatTakesMemory(job_.query)));
    }
    return granted.ok() ? Start() : Refuse(std::move(granted));
  });
}

absl::Status JobRunner::Start() {
  Engine& engine = *call_.runtime().engine;
  if (job_.waiting != nullptr) {
    // With a signal of its own, so that its progress is not taken for the job's.
    engine.Submit(std::move(job_.query), {Device::kAny, std::make_shared<StopSignal>(call_.stop())},
                  call_.Resume([this](absl::StatusOr<Outcome> highest) {
                    call_.memory().Release(job_.memory);
                    return Admit(highest.ok() ? PrepareGrouped(*highest) : highest.status());
                  }));
    return absl::OkStatus();
  }
  if (streamed_) {
    ABSL_ASSIGN_OR_RETURN(stream_,
                          engine.OpenStream(std::move(job_.query), {job_.device, call_.stop()}));
    return opened_();
  }
  running_bytes_ = job_.input_bytes;
  engine.Submit(std::move(job_.query), {job_.device, call_.stop()}, WhenDone());
  return absl::OkStatus();
}

absl::Status JobRunner::OpenStream(const v1::ReduceRequest& request, const TensorSpec& input,
                                   absl::AnyInvocable<absl::Status()> opened) {
  streamed_ = input;
  opened_ = std::move(opened);
  return Run(request, std::nullopt);
}

void JobRunner::FillResponse(Outcome outcome, v1::ReduceResponse& response) const {
  if (job_.output) return FillResponseHead(outcome, response);
  OutcomeToProto(std::move(outcome), job_.value_lists, response);
  if (alone_) call_.TellPhases(*response.mutable_phases());
  for (const std::string& warning : job_.warnings) response.add_warnings(warning);
}

void JobRunner::FillResponseHead(const Outcome& outcome, v1::ReduceResponse& response) const {
  OutcomeHeadToProto(outcome, response);
  if (job_.output) job_.output->Describe(response);
  SetDecoding(job_.decoding, response);
  if (alone_) call_.TellPhases(*response.mutable_phases());
  for (const std::string& warning : job_.warnings) response.add_warnings(warning);
}

void JobRunner::CloseStream() { stream_->Close(WhenDone()); }

Done JobRunner::WhenDone() {
  return call_.Resume([this](absl::StatusOr<Outcome> outcome) {
    return outcome.ok() && job_.output ? FillOutput(*std::move(outcome))
                                       : Finish(std::move(outcome));
  });
}

absl::Status JobRunner::FillOutput(Outcome outcome) {
  const bool slow = job_.output->FillsSlowly(outcome.results);
  // A failure is this job's alone, and does not end a batch.
  const auto filling = std::make_shared<absl::StatusOr<Outcome>>(std::move(outcome));
  const auto turn = [this, filling] {
    const absl::StatusOr<bool> more = job_.output->Fill((*filling)->results);
    if (!more.ok()) *filling = more.status();
    return more.value_or(false);
  };
  if (slow) {
    call_.OffloadTurns(turn, [this, filling] { return Finish(std::move(*filling)); });
    return absl::OkStatus();
  }
  for (bool more = true; more;) more = turn();
  return Finish(std::move(*filling));
}

absl::Status JobRunner::Finish(absl::StatusOr<Outcome> outcome) {
  stream_.reset();
  sent_operands_ = {};
  running_bytes_ = 0;
  call_.memory().Release(job_.memory - (outcome.ok() ? job_.reply_memory : 0));
  if (outcome.ok() && !job_.copy) {
    // A GPU's queue is no pool's, and so has been taken for work.
    if (outcome->device == Device::kCuda) {
      call_.record().clock()->Move(&Phases::compute, &Phases::queue, outcome->queue_seconds);
    }
    outcome->queue_seconds += waited_seconds_;
    call_.runtime().metrics.CountReduction(*outcome, job_.only_op, job_.input_bytes);
  }
  return finished_(std::move(outcome));
}

}  // namespace sumac::server
