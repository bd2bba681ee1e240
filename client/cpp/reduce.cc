// Client's reductions: chooses between one message, a stream, a place in a batch and shared memory.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/inputs.h"
#include "client/cpp/rpc.h"
#include "client/cpp/streams.h"
#include "core/plan/plan.h"
#include "proto/convert.h"
#include "proto/datasets.h"

namespace sumac {
namespace {

using Stub = v1::ReducerService::Stub;

// Beyond one piece, a stream overlaps reading, sending and reducing, and so repays its set-up.
constexpr int64_t kOneMessageBytes = kPieceBytes;
// A larger batch saves no more overhead, and holds more memory on both sides.
constexpr int64_t kBatchBytes = 4 * kPieceBytes;
// Protocol Buffers cannot write a larger message.
constexpr int64_t kLargestMessageBytes = (int64_t{1} << 31) - (1 << 16);

// A request that has been checked, and whose elements have not been read.
struct Prepared {
  v1::ReduceRequest message;
  // What to send, its slices applied: the operands in the order of their roles, and then the input.
  struct Sent {
    TensorView view;
    std::optional<Role> role;
  };
  std::vector<Sent> sent;
  // Only the server knows the size of a stored or file tensor's results, which then count as none.
  int64_t result_bytes = 0;
  bool results_may_be_large = false;

  std::vector<const TensorView*> views() const {
    std::vector<const TensorView*> views;
    views.reserve(sent.size());
    for (const Sent& each : sent) views.push_back(&each.view);
    return views;
  }
  // To send or of the results, whichever are more.
  int64_t bytes() const { return std::max(BytesOf(views()), result_bytes); }
  v1::Tensor& TensorOf(std::optional<Role> role) {
    return *(role ? AddOperand(message, *role).mutable_tensor() : message.mutable_tensor());
  }
};

// In the order of the roles.
std::array<const std::optional<Operand>*, kRoles.size()> OperandsOf(const Request& request) {
  return {&request.weights, &request.where, &request.minus, &request.groups};
}

// For the request's input, or for the operand in `role`.
template <class Named, class Message>
absl::Status AddTensor(const Named& named, std::optional<Role> role, Message& message,
                       Prepared& prepared) {
  if (const auto* view = std::get_if<TensorView>(&named.input)) {
    ABSL_RETURN_IF_ERROR(CheckView(*view));
    ABSL_ASSIGN_OR_RETURN(TensorView sliced, ApplySlices(*view, named.slices));
    SpecToProto(sliced.spec, *message.mutable_tensor());
    prepared.sent.push_back({std::move(sliced), role});
    return absl::OkStatus();
  }
  SlicesToProto(named.slices, *message.mutable_slices());
  const auto* stored = std::get_if<StoredInput>(&named.input);
  return stored != nullptr
             ? InputToProto(*stored, *message.mutable_stored())
             : InputToProto(std::get<FileInput>(named.input), *message.mutable_file());
}

absl::StatusOr<Prepared> Prepare(const Request& request,
                                 const std::optional<PartialOptions>& partial = {}) {
  Prepared prepared;
  v1::ReduceRequest& message = prepared.message;
  const Reduction& reduction = request.reduction;
  ReductionToProto(reduction, message);
  message.set_device(ToProto(request.device));
  message.mutable_dropped_axes()->Assign(request.dropped_axes.begin(), request.dropped_axes.end());
  if (partial) PartialToProto(*partial, message);
  bool plain = !partial && request.dropped_axes.empty();
  for (const Role role : kRoles) {
    const std::optional<Operand>& operand = *OperandsOf(request)[role];
    if (!operand) continue;
    plain = false;
    v1::Operand& added = AddOperand(message, role);
    ABSL_RETURN_IF_ERROR(AddTensor(*operand, role, added, prepared)).SetPrepend()
        << kRoleNames[role] << ": ";
    SetDecoding(operand->decoding, added);
    added.mutable_shape()->Assign(operand->shape.begin(), operand->shape.end());
  }
  ABSL_RETURN_IF_ERROR(AddTensor(request, std::nullopt, message, prepared));
  if (plain && message.has_tensor()) {
    ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(prepared.sent.back().view.spec, reduction));
    prepared.result_bytes = plan.result_bytes();
    return prepared;
  }
  prepared.results_may_be_large = partial || request.groups || !reduction.axes.empty() ||
                                  reduction.noop_with_empty_axes || !reduction.windows.empty() ||
                                  !reduction.bins.empty();
  return prepared;
}

// Reads all that is to be sent into the message.
absl::Status AttachElements(Prepared& prepared, const CallOptions& options) {
  int64_t total = 0;
  for (const auto& [view, role] : std::exchange(prepared.sent, {})) {
    total += view.spec.bytes();
    if (total > kLargestMessageBytes) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the input has ", total, " bytes, too many for one message; use Transport::kStream"));
    }
    ABSL_ASSIGN_OR_RETURN(const absl::Cord data, ReadPiece(view, 0, view.spec.bytes(), options));
    prepared.TensorOf(role).set_data(data);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> FitsOneMessage(const Call& call, const Prepared& prepared) {
  const int64_t bytes = prepared.bytes();
  if (bytes > kOneMessageBytes) return false;
  ABSL_ASSIGN_OR_RETURN(const int64_t room, call.RoomInMessage(bytes));
  return bytes <= room;
}

absl::StatusOr<Outcome> CheckResultCount(absl::StatusOr<Outcome> outcome, int64_t count) {
  if (!outcome.ok() || std::ssize(outcome->results) == count) return outcome;
  return absl::InternalError(absl::StrCat("the server's reply has ", outcome->results.size(),
                                          " results for ", count, " ops"));
}

int ResultCount(const v1::ReduceRequest& message) {
  return message.has_partial() ? 1 : message.ops_size();
}

absl::StatusOr<Buffer> StateOf(absl::StatusOr<Outcome> outcome) {
  ABSL_ASSIGN_OR_RETURN(Outcome state, CheckResultCount(std::move(outcome), 1));
  return std::move(state.results.front().data);
}

absl::StatusOr<Outcome> ReduceInOneMessage(const Call& call, Prepared prepared) {
  ABSL_RETURN_IF_ERROR(AttachElements(prepared, call.options()));
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        Unary(call, &Stub::PrepareAsyncReduce, prepared.message));
  call.PassOnWarnings(response);
  return CheckResultCount(OutcomeFromProto(response), ResultCount(prepared.message));
}

int64_t ExpectedResultBytes(const Call& call, const Prepared& prepared) {
  return prepared.results_may_be_large ? call.usual_result_bytes() : prepared.result_bytes;
}

absl::StatusOr<Outcome> ReduceInStream(const Call& call, const Prepared& prepared,
                                       std::shared_ptr<SharedFolder> folder) {
  const std::vector<const TensorView*> sent = prepared.views();
  Loan loan(std::move(folder), BytesOf(sent), ExpectedResultBytes(call, prepared));
  ABSL_ASSIGN_OR_RETURN(Outcome outcome,
                        StreamReduce(call, prepared.message, sent, std::move(loan)));
  if (prepared.results_may_be_large) call.NoteResults(outcome.results);
  return CheckResultCount(std::move(outcome), ResultCount(prepared.message));
}

absl::StatusOr<Outcome> ReduceOnce(const Call& call, Prepared prepared, Transport transport,
                                   std::shared_ptr<SharedFolder> folder) {
  std::erase_if(prepared.sent, [&](const Prepared::Sent& sent) {
    return folder != nullptr && folder->Place(sent.view, prepared.TensorOf(sent.role));
  });
  bool one_message = transport == Transport::kOneMessage;
  const bool watched = call.options().reading != nullptr && !prepared.message.has_tensor();
  if (transport == Transport::kBySize && !prepared.results_may_be_large && !watched) {
    ABSL_ASSIGN_OR_RETURN(one_message, FitsOneMessage(call, prepared));
  }
  if (one_message) return ReduceInOneMessage(call, std::move(prepared));
  return ReduceInStream(call, prepared, std::move(folder));
}

absl::StatusOr<Outcome> ReduceAlone(const Call& call, const Prepared& prepared,
                                    Transport transport) {
  const std::vector<const TensorView*> sent = prepared.views();
  const bool large =
      std::max(BytesOf(sent), ExpectedResultBytes(call, prepared)) > kLeastSharedBytes;
  const bool in_region =
      std::ranges::any_of(sent, [](const TensorView* view) { return RegionOf(*view) != nullptr; });
  return call.Sharing(in_region || (large && transport != Transport::kOneMessage),
                      CanBeSentAgain(sent), [&](std::shared_ptr<SharedFolder> folder) {
                        return ReduceOnce(call, prepared, transport, std::move(folder));
                      });
}

// Gathers requests into ReduceBatch RPCs of a size that the server takes.
class Batcher {
 public:
  Batcher(const Call& call, size_t count) : call_(call) { answers_.resize(count); }

  absl::Status Add(size_t index, const Request& request) {
    absl::StatusOr<Prepared> prepared = Prepare(request);
    if (!prepared.ok()) return Answer(index, prepared.status());
    ABSL_ASSIGN_OR_RETURN(const bool small, FitsOneMessage(call_, *prepared));
    // Its elements could not be sent again, should the reply have no room for it.
    const bool unsure = prepared->results_may_be_large && !prepared->sent.empty();
    if (!small || unsure) return Answer(index, ReduceAlone(call_, *prepared, Transport::kStream));

    // Each result of the reply repeats about as much as the request says of the input.
    const auto head_bytes = static_cast<int64_t>(prepared->message.ByteSizeLong());
    const int64_t bytes =
        prepared->bytes() + (head_bytes + kItemBytes) * (prepared->message.ops_size() + 1);
    ABSL_ASSIGN_OR_RETURN(const int64_t room,
                          call_.RoomInMessage(std::min(bytes_ + bytes, kBatchBytes)));
    if (bytes_ + bytes > room || batch_.requests_size() == kMaxBatchItems) {
      ABSL_RETURN_IF_ERROR(Flush());
    }
    if (absl::Status read = AttachElements(*prepared, call_.options()); !read.ok()) {
      return Answer(index, std::move(read));
    }
    *batch_.add_requests() = std::move(prepared->message);
    places_.push_back({index, prepared->results_may_be_large});
    bytes_ += bytes;
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<absl::StatusOr<Outcome>>> Finish() {
    ABSL_RETURN_IF_ERROR(Flush());
    return std::move(answers_);
  }

 private:
  // Tags, lengths, the device and the timings.
  static constexpr int64_t kItemBytes = 32;

  struct Place {
    size_t index;
    bool results_may_be_large;
  };

  absl::Status Answer(size_t index, absl::StatusOr<Outcome> answer) {
    answers_[index] = std::move(answer);
    return absl::OkStatus();
  }

  absl::StatusOr<Outcome> ReadItem(int i, const v1::ReduceBatchItem& item) const {
    const absl::Status status(static_cast<absl::StatusCode>(item.code()), item.message());
    const v1::ReduceRequest& request = batch_.requests(i);
    call_.PassOnWarnings(item.response());
    if (status.ok()) return CheckResultCount(OutcomeFromProto(item.response()), request.ops_size());
    if (!absl::IsResourceExhausted(status)) return status;
    // The reply had no room left for this item, which may yet succeed alone.
    if (places_[i].results_may_be_large)
      return ReduceInStream(call_, {.message = request}, nullptr);
    return ReduceInOneMessage(call_, {.message = request});
  }

  absl::Status Flush() {
    if (places_.empty()) return absl::OkStatus();
    absl::StatusOr<v1::ReduceBatchResponse> response =
        Unary(call_, &Stub::PrepareAsyncReduceBatch, batch_);
    if (absl::IsResourceExhausted(response.status())) {
      response.emplace();
      for (size_t i = 0; i < places_.size(); ++i) {
        response->add_items()->set_code(grpc::RESOURCE_EXHAUSTED);
      }
    }
    ABSL_RETURN_IF_ERROR(response.status());
    if (response->items_size() != batch_.requests_size()) {
      return absl::InternalError(absl::StrCat("the server's reply has ", response->items_size(),
                                              " items for ", batch_.requests_size(), " requests"));
    }
    for (int i = 0; i < response->items_size(); ++i) {
      answers_[places_[i].index] = ReadItem(i, response->items(i));
      if (auto& answer = answers_[places_[i].index]; answer.ok() && response->items(i).code() == 0)
        answer->phases = PhasesFromProto(response->phases());
    }
    batch_.Clear();
    places_.clear();
    bytes_ = 0;
    return absl::OkStatus();
  }

  const Call& call_;
  std::vector<absl::StatusOr<Outcome>> answers_;
  v1::ReduceBatchRequest batch_;
  // One for each request of `batch_`.
  std::vector<Place> places_;
  int64_t bytes_ = 0;
};

// A stored tensor is on the replica that Put went to.
Call::Route RouteOf(std::span<const Request> requests) {
  const bool stored = std::ranges::any_of(requests, [](const Request& request) {
    return std::holds_alternative<StoredInput>(request.input) ||
           std::ranges::any_of(OperandsOf(request), [](const std::optional<Operand>* operand) {
             return *operand && std::holds_alternative<StoredInput>((*operand)->input);
           });
  });
  return stored ? Call::Route::kOneServer : Call::Route::kHealthyServers;
}

}  // namespace

absl::StatusOr<Outcome> Client::Reduce(const Request& request, const CallOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const Prepared prepared, Prepare(request));
  return ReduceAlone(Call(*connection_, options, RouteOf({&request, 1})), prepared,
                     options.transport);
}

absl::StatusOr<SharedTensor> Client::Empty(const TensorSpec& spec,
                                           const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckSpec(spec));
  ABSL_ASSIGN_OR_RETURN(const auto folder, Call(*connection_, options).FindSharedFolder());
  if (folder != nullptr && spec.elements() > 0) {
    if (const auto region = OwnRegion::Create(folder->path(), spec.bytes()); region.ok()) {
      return SharedTensor{{spec, *region}, (*region)->bytes(), /*shared=*/true};
    }
  }
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(spec.bytes()));
  const std::span<std::byte> bytes = buffer.span();
  return SharedTensor{{spec, std::make_shared<MemorySource>(std::move(buffer))}, bytes};
}

absl::StatusOr<Buffer> Client::Partial(const Request& request, const PartialOptions& partial,
                                       const CallOptions& options) const {
  const Call call(*connection_, options, RouteOf({&request, 1}));
  ABSL_ASSIGN_OR_RETURN(const Prepared prepared, Prepare(request, partial));
  return StateOf(ReduceAlone(call, prepared, options.transport));
}

absl::StatusOr<Buffer> Client::Merge(std::span<const StateView> states,
                                     const CallOptions& options) const {
  const Call call(*connection_, options);
  ABSL_ASSIGN_OR_RETURN(Finished merged, StreamStates(call, &Stub::PrepareAsyncMerge, states));
  return StateOf(std::move(merged.outcome));
}

absl::StatusOr<Finished> Client::Finish(std::span<const StateView> states,
                                        const CallOptions& options) const {
  const Call call(*connection_, options);
  ABSL_ASSIGN_OR_RETURN(Finished finished, StreamStates(call, &Stub::PrepareAsyncFinish, states));
  ABSL_ASSIGN_OR_RETURN(finished.outcome,
                        CheckResultCount(std::move(finished.outcome), std::ssize(finished.ops)));
  return finished;
}

absl::StatusOr<std::vector<absl::StatusOr<Outcome>>> Client::ReduceBatch(
    std::span<const Request> requests, const CallOptions& options) const {
  const Call call(*connection_, options, RouteOf(requests));
  Batcher batcher(call, requests.size());
  for (size_t i = 0; i < requests.size(); ++i) ABSL_RETURN_IF_ERROR(batcher.Add(i, requests[i]));
  return batcher.Finish();
}

}  // namespace sumac
