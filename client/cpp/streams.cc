#include "client/cpp/streams.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/rpc.h"
#include "proto/convert.h"
#include "proto/datasets.h"

namespace sumac {
namespace {

void Report(const CallOptions& options, const Progress& progress) {
  if (options.progress) options.progress(progress);
}

// Cuts a tensor into pieces of whole elements, as a Source requires.
class Pieces {
 public:
  // Of null, there are none.
  static absl::StatusOr<Pieces> Of(const TensorView* tensor, const Call& call) {
    if (tensor == nullptr) return Pieces(nullptr, 0, 0);
    const int64_t total = tensor->spec.bytes();
    const int64_t element = SizeOf(tensor->spec.dtype);
    ABSL_ASSIGN_OR_RETURN(const int64_t room, call.RoomInMessage(std::min(total, kPieceBytes)));
    return Pieces(tensor, total, std::max(element, room - room % element));
  }

  int64_t total() const { return total_; }
  int64_t taken() const { return taken_; }

  bool done() const { return taken_ == total_; }

  // Empty after the last.
  absl::StatusOr<absl::Cord> Take(const CallOptions& options) {
    const int64_t size = std::min(piece_bytes_, total_ - taken_);
    if (size == 0) return absl::Cord();
    return ReadPiece(*tensor_, std::exchange(taken_, taken_ + size), size, options);
  }

 private:
  Pieces(const TensorView* tensor, int64_t total, int64_t piece_bytes)
      : tensor_(tensor), total_(total), piece_bytes_(piece_bytes) {}

  const TensorView* tensor_;
  int64_t total_;
  int64_t piece_bytes_;
  int64_t taken_ = 0;
};

// The messages of a ReduceStream: the request, and then the pieces of each tensor.
class RequestMessages {
 public:
  using Message = v1::ReduceStreamRequest;

  RequestMessages(const v1::ReduceRequest& head, std::vector<Pieces> tensors, bool watched)
      : head_(&head), tensors_(std::move(tensors)), watched_(watched) {
    for (const Pieces& tensor : tensors_) total_ += tensor.total();
  }

  int64_t total() const { return total_; }
  int64_t taken() const { return taken_; }

  // Gives false after the last.
  absl::StatusOr<bool> Next(const CallOptions& options, Message& message) {
    if (head_ != nullptr) {
      *message.mutable_request() = *std::exchange(head_, nullptr);
      message.set_report_progress(watched_);
      return true;
    }
    const auto next = std::ranges::find(tensors_, false, &Pieces::done);
    if (next == tensors_.end()) return false;
    ABSL_ASSIGN_OR_RETURN(const absl::Cord piece, next->Take(options));
    message.set_data(piece);
    taken_ += static_cast<int64_t>(piece.size());
    return true;
  }

 private:
  const v1::ReduceRequest* head_;
  std::vector<Pieces> tensors_;
  bool watched_;
  int64_t total_ = 0;
  int64_t taken_ = 0;
};

// The same for Merge and Finish. Each state has at least one message.
class StateMessages {
 public:
  using Message = v1::StatePiece;

  explicit StateMessages(std::vector<Pieces> states) : states_(std::move(states)) {
    for (const Pieces& state : states_) total_ += state.total();
  }

  int64_t total() const { return total_; }
  int64_t taken() const { return taken_; }

  absl::StatusOr<bool> Next(const CallOptions& options, Message& message) {
    if (index_ == std::ssize(states_)) return false;
    ABSL_ASSIGN_OR_RETURN(const absl::Cord piece, states_[index_].Take(options));
    message.set_state_index(index_);
    message.set_data(piece);
    taken_ += static_cast<int64_t>(piece.size());
    if (states_[index_].done()) ++index_;
    return true;
  }

 private:
  std::vector<Pieces> states_;
  int64_t index_ = 0;
  int64_t total_ = 0;
  int64_t taken_ = 0;
};

// Puts the replies of a stream together, in whatever order the results' pieces come.
class Results {
 public:
  absl::Status Add(const v1::ReduceStreamResponse& reply, Progress& progress) {
    if (reply.has_response() == outcome_.has_value()) return Broken("is out of order");
    if (reply.has_response()) {
      ABSL_ASSIGN_OR_RETURN(outcome_, OutcomeHeadFromProto(reply.response()));
      for (int i = 0; i < reply.response().ops_size(); ++i) {
        ABSL_ASSIGN_OR_RETURN(ops_.emplace_back(), OpFromProto(reply.response().ops(i)));
      }
      filled_.resize(outcome_->results.size());
      for (const Tensor& result : outcome_->results) progress.to_receive += result.data.size();
    }
    const auto size = static_cast<int64_t>(reply.data().size());
    if (size == 0) return absl::OkStatus();
    const int index = reply.result_index();
    if (index < 0 || index >= std::ssize(filled_)) return Broken("names a result that it lacks");
    Buffer& data = outcome_->results[index].data;
    if (size > data.size() - filled_[index]) return Broken("has too many bytes");
    CopyCordTo(reply.data(), data.data() + filled_[index]);
    filled_[index] += size;
    progress.received += size;
    return absl::OkStatus();
  }

  absl::StatusOr<Finished> Finish(const Progress& progress) {
    if (!outcome_ || progress.received < progress.to_receive) return Broken("has too few bytes");
    return Finished{std::move(ops_), *std::move(outcome_)};
  }

 private:
  static absl::Status Broken(std::string_view how) {
    return absl::InternalError(absl::StrCat("the server's reply ", how));
  }

  std::optional<Outcome> outcome_;
  std::vector<Op> ops_;
  std::vector<int64_t> filled_;
};

// One two-way stream, driven from the calling thread. A read and a write are pending at once, so
// that a server that replies early never waits for us, and the next piece is fetched meanwhile.
template <class Messages>
class Exchange {
 public:
  // `prepare` is one of the stub's PrepareAsync methods.
  template <class Prepare>
  Exchange(const Call& call, Prepare prepare, Messages messages)
      : call_(call),
        rpc_(call),
        stream_(rpc_.Keep((call.stub().*prepare)(rpc_.context(), rpc_.queue()))),
        reply_(rpc_.Keep(std::make_unique<v1::ReduceStreamResponse>())),
        messages_(std::move(messages)),
        progress_{.to_send = messages_.total()} {}

  absl::StatusOr<Finished> Run() {
    stream_.StartCall(rpc_.Begin(&started_));
    Drain();
    if (!rpc_.given_up()) stream_.Finish(rpc_.status(), rpc_.Begin());
    const absl::Status status = rpc_.End();
    ABSL_RETURN_IF_ERROR(failure_);
    ABSL_RETURN_IF_ERROR(status);
    return results_.Finish(progress_);
  }

  // After Run. A source is read only once.
  bool Reroute() const { return rpc_.Reroute() && messages_.taken() == 0; }

 private:
  // An operation's tag points to what follows its success, or is null.
  using Step = absl::Status (Exchange::*)();

  void Drain() {
    while (const std::optional<Rpc::Event> event = rpc_.Next()) {
      const bool ok = event->tag == &written_ ? writes_.GoesOnAfter(event->ok) : event->ok;
      if (!ok || event->tag == nullptr || !failure_.ok()) continue;
      failure_ = (this->**static_cast<Step*>(event->tag))();
      if (!failure_.ok()) rpc_.Cancel();
    }
  }

  absl::Status OnStarted() {
    stream_.Read(&reply_, rpc_.Begin(&read_));
    ABSL_RETURN_IF_ERROR(Fetch());
    return WriteNext();
  }

  absl::Status OnRead() {
    if (reply_.has_progress() && call_.options().reading != nullptr) {
      call_.options().reading(reply_.progress().done_bytes(), reply_.progress().total_bytes());
      stream_.Read(&reply_, rpc_.Begin(&read_));
      return absl::OkStatus();
    }
    ABSL_RETURN_IF_ERROR(results_.Add(reply_, progress_));
    call_.PassOnWarnings(reply_.response());
    stream_.Read(&reply_, rpc_.Begin(&read_));
    Report(call_.options(), progress_);
    return absl::OkStatus();
  }

  absl::Status OnWritten() {
    progress_.sent = messages_.taken() - static_cast<int64_t>(next_.data().size());
    Report(call_.options(), progress_);
    return WriteNext();
  }

  absl::Status WriteNext() {
    if (!has_next_) {
      stream_.WritesDone(rpc_.Begin());
      return absl::OkStatus();
    }
    // This serializes the message at once.
    stream_.Write(next_, rpc_.Begin(&written_));
    return Fetch();
  }

  absl::Status Fetch() {
    next_.Clear();
    ABSL_ASSIGN_OR_RETURN(has_next_, messages_.Next(call_.options(), next_));
    return absl::OkStatus();
  }

  Step started_ = &Exchange::OnStarted;
  Step read_ = &Exchange::OnRead;
  Step written_ = &Exchange::OnWritten;

  const Call& call_;
  Rpc rpc_;
  grpc::ClientAsyncReaderWriter<typename Messages::Message, v1::ReduceStreamResponse>& stream_;
  v1::ReduceStreamResponse& reply_;
  WriteWatch writes_;
  // What went wrong on this side, which the RPC's own status would only call Cancelled.
  absl::Status failure_;
  Messages messages_;
  Results results_;
  Progress progress_;
  typename Messages::Message next_;
  bool has_next_ = false;
};

template <class Prepare, class Messages>
absl::StatusOr<Finished> RunExchange(const Call& call, Prepare prepare, const Messages& messages) {
  while (true) {
    Exchange exchange(call, prepare, messages);
    absl::StatusOr<Finished> finished = exchange.Run();
    if (!exchange.Reroute()) return finished;
  }
}

// A write that fails is not an error here: the RPC's status gives its cause.
absl::Status WritePut(const Call& call, const v1::PutTensorRequest& head, Pieces& pieces, Rpc& rpc,
                      grpc::ClientAsyncWriter<v1::PutTensorRequest>& writer) {
  WriteWatch writes;
  const auto write = [&](const v1::PutTensorRequest& message) {
    writer.Write(message, rpc.Begin());
    return writes.GoesOnAfter(rpc.Succeeds()) && !rpc.given_up();
  };
  writer.StartCall(rpc.Begin());
  if (!rpc.Succeeds() || !write(head)) return absl::OkStatus();
  v1::PutTensorRequest message;
  while (!pieces.done()) {
    ABSL_ASSIGN_OR_RETURN(const absl::Cord piece, pieces.Take(call.options()));
    message.set_data(piece);
    if (!write(message)) return absl::OkStatus();
    Report(call.options(), {.sent = pieces.taken(), .to_send = pieces.total()});
  }
  writer.WritesDone(rpc.Begin());
  rpc.Next();
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckView(const TensorView& tensor) {
  ABSL_RETURN_IF_ERROR(CheckSpec(tensor.spec));
  if (tensor.source != nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError("the input has no source; make one with ViewOf");
}

absl::StatusOr<absl::Cord> ReadPiece(const TensorView& tensor, int64_t offset, int64_t size,
                                     const CallOptions& options) {
  if (size == 0) return absl::Cord();
  if (const std::byte* bytes =
          options.send_in_place ? tensor.source->Peek(offset, size) : nullptr) {
    return absl::MakeCordFromExternal(std::string_view(reinterpret_cast<const char*>(bytes), size),
                                      [owner = tensor.source] {});
  }
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(size));
  ABSL_RETURN_IF_ERROR(tensor.source->Read(offset, buffer.span()));
  return ToCord(std::move(buffer));
}

absl::StatusOr<Outcome> StreamReduce(const Call& call, const v1::ReduceRequest& head,
                                     std::span<const TensorView* const> sent) {
  std::vector<Pieces> pieces;
  for (const TensorView* tensor : sent) {
    ABSL_ASSIGN_OR_RETURN(const Pieces of_tensor, Pieces::Of(tensor, call));
    pieces.push_back(of_tensor);
  }
  const auto run = [&](bool watched) {
    return RunExchange(call, &v1::ReducerService::Stub::PrepareAsyncReduceStream,
                       RequestMessages(head, pieces, watched));
  };
  const bool watched = !head.has_tensor() && call.options().reading != nullptr;
  absl::StatusOr<Finished> finished = run(watched);
  // An older server cannot tell of its progress.
  if (watched && absl::StrContains(finished.status().message(), "stream has an unknown field"))
    finished = run(false);
  if (!finished.ok()) return finished.status();
  return std::move(finished->outcome);
}

absl::StatusOr<Elements> StreamGet(const Call& call, const v1::GetTensorRequest& request) {
  while (true) {
    Rpc rpc(call);
    auto& reader = rpc.Keep(call.stub().PrepareAsyncGetTensor(rpc.context(), request, rpc.queue()));
    auto& reply = rpc.Keep(std::make_unique<v1::ReduceStreamResponse>());
    const auto read = [&] {
      reader.Read(&reply, rpc.Begin());
      return rpc.Succeeds();
    };
    Results results;
    Progress progress;
    std::optional<Decoding> decoding;
    absl::Status taken;
    reader.StartCall(rpc.Begin());
    for (const bool started = rpc.Succeeds(); started && taken.ok() && !rpc.given_up() && read();) {
      taken = results.Add(reply, progress);
      if (reply.has_response()) decoding = DecodingIn(reply.response());
      call.PassOnWarnings(reply.response());
      Report(call.options(), progress);
    }
    if (!taken.ok()) rpc.Cancel();
    if (!rpc.given_up()) reader.Finish(rpc.status(), rpc.Begin());
    const absl::Status status = rpc.End();
    ABSL_RETURN_IF_ERROR(taken);
    if (rpc.Reroute()) continue;
    ABSL_RETURN_IF_ERROR(status);
    ABSL_ASSIGN_OR_RETURN(Finished finished, results.Finish(progress));
    if (finished.outcome.results.size() != 1)
      return absl::InternalError("the server's reply has not one tensor");
    return Elements{std::move(finished.outcome.results.front()), std::move(decoding)};
  }
}

absl::StatusOr<Finished> StreamStates(const Call& call, PrepareStates prepare,
                                      std::span<const StateView> states) {
  std::vector<Pieces> pieces;
  for (const StateView& state : states) {
    ABSL_RETURN_IF_ERROR(CheckView(state.bytes));
    ABSL_ASSIGN_OR_RETURN(const Pieces of_state, Pieces::Of(&state.bytes, call));
    pieces.push_back(of_state);
  }
  return RunExchange(call, prepare, StateMessages(std::move(pieces)));
}

absl::StatusOr<v1::PutTensorResponse> StreamPut(const Call& call, const v1::PutTensorRequest& head,
                                                const TensorView* input) {
  ABSL_ASSIGN_OR_RETURN(Pieces pieces, Pieces::Of(input, call));
  while (true) {
    Rpc rpc(call);
    auto& response = rpc.Keep(std::make_unique<v1::PutTensorResponse>());
    auto& writer =
        rpc.Keep(call.stub().PrepareAsyncPutTensor(rpc.context(), &response, rpc.queue()));
    const absl::Status read = WritePut(call, head, pieces, rpc, writer);
    if (!read.ok()) rpc.Cancel();
    if (!rpc.given_up()) writer.Finish(rpc.status(), rpc.Begin());
    const absl::Status status = rpc.End();
    ABSL_RETURN_IF_ERROR(read);
    if (rpc.Reroute() && pieces.taken() == 0) continue;
    ABSL_RETURN_IF_ERROR(status);
    return std::move(response);
  }
}

}  // namespace sumac
