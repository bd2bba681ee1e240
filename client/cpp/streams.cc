#include "client/cpp/streams.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/rpc.h"
#include "proto/convert.h"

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

// Puts the replies of ReduceStream together, in whatever order the results' pieces come.
class Results {
 public:
  absl::Status Add(const v1::ReduceStreamResponse& reply, Progress& progress) {
    if (reply.has_response() == outcome_.has_value()) return Broken("is out of order");
    if (reply.has_response()) {
      ABSL_ASSIGN_OR_RETURN(outcome_, OutcomeHeadFromProto(reply.response()));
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

  absl::StatusOr<Outcome> Finish(const Progress& progress) {
    if (!outcome_ || progress.received < progress.to_receive) return Broken("has too few bytes");
    return *std::move(outcome_);
  }

 private:
  static absl::Status Broken(std::string_view how) {
    return absl::InternalError(absl::StrCat("the server's reply ", how));
  }

  std::optional<Outcome> outcome_;
  std::vector<int64_t> filled_;
};

// One ReduceStream, driven from the calling thread. A read and a write are pending at once, so that
// a server that replies early never waits for us, and the next piece is fetched meanwhile.
class Exchange {
 public:
  Exchange(const Call& call, Pieces pieces)
      : call_(call),
        rpc_(call),
        stream_(rpc_.Keep(call.stub().PrepareAsyncReduceStream(rpc_.context(), rpc_.queue()))),
        reply_(rpc_.Keep(std::make_unique<v1::ReduceStreamResponse>())),
        pieces_(pieces),
        progress_{.to_send = pieces.total()} {}

  absl::StatusOr<Outcome> Run(const v1::ReduceRequest& head) {
    *next_.mutable_request() = head;
    stream_.StartCall(rpc_.Begin(&started_));
    Drain();
    if (!rpc_.given_up()) stream_.Finish(rpc_.status(), rpc_.Begin());
    const absl::Status status = rpc_.End();
    ABSL_RETURN_IF_ERROR(failure_);
    ABSL_RETURN_IF_ERROR(status);
    return results_.Finish(progress_);
  }

  // After Run. A source is read only once.
  bool Reroute() const { return rpc_.Reroute() && pieces_.taken() == 0; }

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
    return WriteNext();
  }

  absl::Status OnRead() {
    ABSL_RETURN_IF_ERROR(results_.Add(reply_, progress_));
    call_.PassOnWarnings(reply_.response());
    stream_.Read(&reply_, rpc_.Begin(&read_));
    Report(call_.options(), progress_);
    return absl::OkStatus();
  }

  absl::Status OnWritten() {
    progress_.sent = pieces_.taken() - static_cast<int64_t>(next_.data().size());
    Report(call_.options(), progress_);
    if (!next_.data().empty()) return WriteNext();
    stream_.WritesDone(rpc_.Begin());
    return absl::OkStatus();
  }

  absl::Status WriteNext() {
    // This serializes the message at once.
    stream_.Write(next_, rpc_.Begin(&written_));
    next_.Clear();
    ABSL_ASSIGN_OR_RETURN(const absl::Cord piece, pieces_.Take(call_.options()));
    next_.set_data(piece);
    return absl::OkStatus();
  }

  Step started_ = &Exchange::OnStarted;
  Step read_ = &Exchange::OnRead;
  Step written_ = &Exchange::OnWritten;

  const Call& call_;
  Rpc rpc_;
  grpc::ClientAsyncReaderWriter<v1::ReduceStreamRequest, v1::ReduceStreamResponse>& stream_;
  v1::ReduceStreamResponse& reply_;
  WriteWatch writes_;
  // What went wrong on this side, which the RPC's own status would only call Cancelled.
  absl::Status failure_;
  Pieces pieces_;
  Results results_;
  Progress progress_;
  v1::ReduceStreamRequest next_;
};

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
  while (pieces.taken() < pieces.total()) {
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
                                     const TensorView* input) {
  ABSL_ASSIGN_OR_RETURN(const Pieces pieces, Pieces::Of(input, call));
  while (true) {
    Exchange exchange(call, pieces);
    absl::StatusOr<Outcome> outcome = exchange.Run(head);
    if (!exchange.Reroute()) return outcome;
  }
}

absl::StatusOr<v1::PutTensorResponse> StreamPut(const Call& call, const v1::PutTensorRequest& head,
                                                const TensorView& input) {
  ABSL_ASSIGN_OR_RETURN(Pieces pieces, Pieces::Of(&input, call));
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
