#include "client/cpp/streams.h"

#include <algorithm>
#include <array>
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

// The messages of a ReduceStream: the request, and then the pieces of its tensors.
class RequestMessages {
 public:
  using Message = v1::ReduceStreamRequest;

  RequestMessages(const Message& head, Pieces pieces, Loan& loan)
      : head_(&head), pieces_(std::move(pieces)), loan_(&loan) {}

  int64_t total() const { return pieces_.total(); }
  int64_t taken() const { return pieces_.taken(); }

  // Gives false after the last.
  absl::StatusOr<bool> Next(const CallOptions& options, Message& message) {
    if (head_ != nullptr) {
      message = *std::exchange(head_, nullptr);
      return true;
    }
    if (pieces_.done()) return false;
    ABSL_RETURN_IF_ERROR(pieces_.TakeInto(message, *loan_, options));
    return true;
  }

 private:
  const Message* head_;
  Pieces pieces_;
  Loan* loan_;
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
  // `output` is the shared memory that the request offered.
  explicit Results(std::span<const std::byte> output) : output_(output) {}

  absl::Status Add(const v1::ReduceStreamResponse& reply, Progress& progress) {
    if (reply.has_response() == outcome_.has_value()) return Broken("is out of order");
    if (reply.has_response()) {
      ABSL_ASSIGN_OR_RETURN(outcome_, OutcomeHeadFromProto(reply.response(), output_));
      for (int i = 0; i < reply.response().ops_size(); ++i) {
        ABSL_ASSIGN_OR_RETURN(ops_.emplace_back(), OpFromProto(reply.response().ops(i)));
      }
      for (int i = 0; const Tensor& result : outcome_->results) {
        filled_.push_back(reply.response().results(i++).has_shared() ? result.data.size() : 0);
        progress.to_receive += result.data.size();
        progress.received += filled_.back();
      }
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

  absl::StatusOr<Finished> Finish(const Progress& progress, const grpc::ClientContext& ended) {
    if (!outcome_ || progress.received < progress.to_receive) return Broken("has too few bytes");
    outcome_->phases.send = SendSecondsOf(ended);
    return Finished{std::move(ops_), *std::move(outcome_)};
  }

 private:
  static absl::Status Broken(std::string_view how) {
    return absl::InternalError(absl::StrCat("the server's reply ", how));
  }

  std::span<const std::byte> output_;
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
  Exchange(const Call& call, Prepare prepare, Messages messages, std::span<const std::byte> output)
      : call_(call),
        rpc_(call),
        stream_(rpc_.Keep((call.stub().*prepare)(rpc_.context(), rpc_.queue()))),
        reply_(rpc_.Keep(std::make_unique<v1::ReduceStreamResponse>())),
        messages_(std::move(messages)),
        results_(output),
        progress_{.to_send = messages_.total()} {}

  absl::StatusOr<Finished> Run() {
    stream_.StartCall(rpc_.Begin(&started_));
    Drain();
    if (!rpc_.given_up()) stream_.Finish(rpc_.status(), rpc_.Begin());
    const absl::Status status = rpc_.End();
    ABSL_RETURN_IF_ERROR(failure_);
    ABSL_RETURN_IF_ERROR(status);
    return results_.Finish(progress_, *rpc_.context());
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
    progress_.sent = taken_before_next_;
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
    taken_before_next_ = messages_.taken();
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
  int64_t taken_before_next_ = 0;
};

template <class Prepare, class Messages>
absl::StatusOr<Finished> RunExchange(const Call& call, Prepare prepare, const Messages& messages,
                                     std::span<const std::byte> output = {}) {
  while (true) {
    Exchange exchange(call, prepare, messages, output);
    absl::StatusOr<Finished> finished = exchange.Run();
    if (!exchange.Reroute()) return finished;
  }
}

// For an RPC that takes one request, and replies as ReduceStream does. Fills `head`.
template <class Prepare, class Request>
absl::StatusOr<Outcome> Download(const Call& call, Prepare prepare, const Request& request,
                                 std::span<const std::byte> output, v1::ReduceResponse& head) {
  while (true) {
    Rpc rpc(call);
    auto& reader = rpc.Keep((call.stub().*prepare)(rpc.context(), request, rpc.queue()));
    auto& reply = rpc.Keep(std::make_unique<v1::ReduceStreamResponse>());
    const auto read = [&] {
      reader.Read(&reply, rpc.Begin());
      return rpc.Succeeds();
    };
    Results results(output);
    Progress progress;
    absl::Status taken;
    reader.StartCall(rpc.Begin());
    for (const bool started = rpc.Succeeds(); started && taken.ok() && !rpc.given_up() && read();) {
      taken = results.Add(reply, progress);
      if (reply.has_response()) head = reply.response();
      call.PassOnWarnings(reply.response());
      Report(call.options(), progress);
    }
    if (!taken.ok()) rpc.Cancel();
    if (!rpc.given_up()) reader.Finish(rpc.status(), rpc.Begin());
    const absl::Status status = rpc.End();
    ABSL_RETURN_IF_ERROR(taken);
    if (rpc.Reroute()) continue;
    ABSL_RETURN_IF_ERROR(status);
    ABSL_ASSIGN_OR_RETURN(Finished finished, results.Finish(progress, *rpc.context()));
    return std::move(finished.outcome);
  }
}

// A write that fails is not an error here: the RPC's status gives its cause.
template <class Request>
absl::Status WriteAll(const Call& call, const Request& head, Pieces& pieces, Loan& loan, Rpc& rpc,
                      grpc::ClientAsyncWriter<Request>& writer) {
  WriteWatch writes;
  const auto write = [&](const Request& message) {
    writer.Write(message, rpc.Begin());
    return writes.GoesOnAfter(rpc.Succeeds()) && !rpc.given_up();
  };
  writer.StartCall(rpc.Begin());
  if (!rpc.Succeeds() || !write(head)) return absl::OkStatus();
  while (!pieces.done()) {
    Request message;
    ABSL_RETURN_IF_ERROR(pieces.TakeInto(message, loan, call.options()));
    if (!write(message)) return absl::OkStatus();
    Report(call.options(), {.sent = pieces.taken(), .to_send = pieces.total()});
  }
  writer.WritesDone(rpc.Begin());
  rpc.Next();
  return absl::OkStatus();
}

// For an RPC that takes `head` and then pieces, and gives one response.
template <class Response, class Prepare, class Request>
absl::StatusOr<Response> Upload(const Call& call, Prepare prepare, const Request& head,
                                SentTensors sent) {
  const auto attempt = [&](std::shared_ptr<SharedFolder> folder) -> absl::StatusOr<Response> {
    ABSL_ASSIGN_OR_RETURN(Pieces pieces, Pieces::Of(sent, call));
    Loan loan(std::move(folder), pieces.total(), 0);
    while (true) {
      Rpc rpc(call);
      auto& response = rpc.Keep(std::make_unique<Response>());
      auto& writer = rpc.Keep((call.stub().*prepare)(rpc.context(), &response, rpc.queue()));
      const absl::Status read = WriteAll(call, head, pieces, loan, rpc, writer);
      if (!read.ok()) rpc.Cancel();
      if (!rpc.given_up()) writer.Finish(rpc.status(), rpc.Begin());
      const absl::Status status = rpc.End();
      ABSL_RETURN_IF_ERROR(read);
      if (rpc.Reroute() && pieces.taken() == 0) continue;
      ABSL_RETURN_IF_ERROR(status);
      loan.GiveBack();
      return std::move(response);
    }
  };
  return call.Sharing(BytesOf(sent) > kLeastSharedBytes, CanBeSentAgain(sent), attempt);
}

}  // namespace

absl::StatusOr<Outcome> StreamReduce(const Call& call, const v1::ReduceRequest& request,
                                     SentTensors sent, Loan loan) {
  ABSL_ASSIGN_OR_RETURN(const Pieces pieces, Pieces::Of(sent, call));
  v1::ReduceStreamRequest head;
  *head.mutable_request() = request;
  loan.Offer(*head.mutable_request());
  const auto run = [&](bool watched) {
    head.set_report_progress(watched);
    return RunExchange(call, &v1::ReducerService::Stub::PrepareAsyncReduceStream,
                       RequestMessages(head, pieces, loan), loan.output());
  };
  const bool watched = !request.has_tensor() && call.options().reading != nullptr;
  absl::StatusOr<Finished> finished = run(watched);
  // An older server cannot tell of its progress.
  if (watched && absl::StrContains(finished.status().message(), "stream has an unknown field"))
    finished = run(false);
  if (!finished.ok()) return finished.status();
  loan.GiveBack();
  return std::move(finished->outcome);
}

absl::StatusOr<Elements> StreamGet(const Call& call, v1::GetTensorRequest request, Loan loan) {
  loan.Offer(request);
  v1::ReduceResponse head;
  ABSL_ASSIGN_OR_RETURN(Outcome outcome,
                        Download(call, &v1::ReducerService::Stub::PrepareAsyncGetTensor, request,
                                 loan.output(), head));
  if (outcome.results.size() != 1)
    return absl::InternalError("the server's reply has not one tensor");
  loan.GiveBack();
  return Elements{std::move(outcome.results.front()), DecodingIn(head)};
}

absl::StatusOr<Finished> StreamStates(const Call& call, PrepareStates prepare,
                                      std::span<const StateView> states) {
  std::vector<Pieces> pieces;
  for (const StateView& state : states) {
    ABSL_RETURN_IF_ERROR(CheckView(state.bytes));
    ABSL_ASSIGN_OR_RETURN(const Pieces of_state, Pieces::Of(std::array{&state.bytes}, call));
    pieces.push_back(of_state);
  }
  return RunExchange(call, prepare, StateMessages(std::move(pieces)));
}

absl::StatusOr<v1::PutTensorResponse> StreamPut(const Call& call, const v1::PutTensorRequest& head,
                                                SentTensors sent) {
  return Upload<v1::PutTensorResponse>(call, &v1::ReducerService::Stub::PrepareAsyncPutTensor, head,
                                       sent);
}

absl::StatusOr<v1::CreateAccumulatorResponse> StreamCreate(const Call& call,
                                                           const v1::CreateAccumulatorRequest& head,
                                                           SentTensors sent) {
  return Upload<v1::CreateAccumulatorResponse>(
      call, &v1::ReducerService::Stub::PrepareAsyncCreateAccumulator, head, sent);
}

absl::StatusOr<v1::ContributeResponse> StreamContribution(const Call& call,
                                                          const v1::ContributeRequest& head,
                                                          SentTensors sent) {
  return Upload<v1::ContributeResponse>(call, &v1::ReducerService::Stub::PrepareAsyncContribute,
                                        head, sent);
}

absl::StatusOr<Outcome> StreamRead(const Call& call, const v1::ReadAccumulatorRequest& request,
                                   v1::ReduceResponse& head) {
  return Download(call, &v1::ReducerService::Stub::PrepareAsyncReadAccumulator, request, {}, head);
}

}  // namespace sumac
