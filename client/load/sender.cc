#include "client/load/sender.h"

#include <atomic>
#include <cmath>
#include <memory>
#include <mutex>
#include <numbers>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/connection.h"
#include "client/load/stall_gate.h"
#include "client/load/watchdog.h"
#include "grpcpp/generic/generic_stub.h"
#include "proto/convert.h"

namespace sumac::load {
namespace {

// A replica may turn unhealthy between being picked and being called, and so may the next.
constexpr int kMostPicks = 3;

// What lasts from one pick to the next.
struct Outgoing {
  Fleet& fleet;
  StallGate& gate;
  Watchdog& watchdog;
  const Workload& workload;
  size_t kind;
  Clock::time_point deadline;
  CallOptions options;
  OnReply done;
  int picks = 0;
};

// Picks a connection, and sends the request on it.
void Dispatch(Outgoing request);

const std::string& MethodOf(Mode mode) {
  static const std::string kService = absl::StrCat("/", v1::ReducerService::service_full_name());
  static const std::string kUnary = kService + "/Reduce";
  static const std::string kStream = kService + "/ReduceStream";
  static const std::string kBatch = kService + "/ReduceBatch";
  static const std::string kContribute = kService + "/Contribute";
  if (mode == Mode::kStream) return kStream;
  if (mode == Mode::kAccumulator) return kContribute;
  return mode == Mode::kBatch ? kBatch : kUnary;
}

// One RPC. Lasts until gRPC is done with it, which may be long after its request has ended.
class Exchange final : public grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
                       public Watchdog::Watched {
 public:
  static void Run(Outgoing request, Link& link) {
    // Not make_shared, whose memory the watchdog would hold on to.
    const std::shared_ptr<Exchange> exchange(new Exchange(std::move(request), link));
    exchange->self_ = exchange;
    exchange->request_.watchdog.Watch(exchange);
    exchange->Start();
    exchange->started_ = true;
  }

 private:
  Exchange(Outgoing request, Link& link)
      : request_(std::move(request)),
        link_(link),
        input_(static_cast<int64_t>(link_.turns[request_.kind]++ % workload().size())),
        unsent_(workload().Messages(input_)),
        call_(Connection::Of(*link_.client), request_.options),
        context_(call_) {
    context_.set_deadline(std::chrono::system_clock::now() + (request_.deadline - Clock::now()));
  }

  void Start() {
    grpc::GenericStub stub(call_.channel());
    if (mode() != Mode::kStream && mode() != Mode::kAccumulator) {
      stub.UnaryCall(&context_, MethodOf(mode()), {}, unsent_.data(), &received_,
                     [this](const grpc::Status& status) { OnDone(status); });
      return;
    }
    // The headers go with the first message. Apart, on a connection that is going away, gRPC
    // would report a failed write and yet repeat the call on a new one, where it would hang.
    context_.set_initial_metadata_corked(true);
    stub.PrepareBidiStreamingCall(&context_, MethodOf(mode()), {}, this);
    StartRead(&received_);
    if (mode() == Mode::kAccumulator) {
      head_ = workload().NewContribution(input_);
      Write(head_);
    } else {
      WriteNext();
    }
    StartCall();
  }

  const Workload& workload() const { return request_.workload; }
  Mode mode() const { return workload().work().mode; }

  void WriteNext() { Write(std::exchange(unsent_, unsent_.subspan(1)).front()); }

  void Write(const grpc::ByteBuffer& message) {
    StartWrite(&message,
               unsent_.empty() ? grpc::WriteOptions().set_last_message() : grpc::WriteOptions());
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    if (!ended_ && writes_.GoesOnAfter(ok) && !unsent_.empty()) WriteNext();
  }

  void OnReadDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    if (!ok || ended_) return;
    if (reply_.wrong.empty()) mode() == Mode::kStream ? Gather() : TakeReceipt();
    StartRead(&received_);
  }

  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<Exchange> self = std::move(self_);
    std::unique_lock lock(mutex_);
    if (!ended_) End(status, std::move(lock));
  }

  // gRPC has from one look to the next to end a call that is over.
  bool Look() override {
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !started_) return true;
    if (ended_) return false;
    const bool stopped = request_.options.stop.stop_requested();
    if (!std::exchange(over_, stopped || Clock::now() >= request_.deadline)) return true;
    End({stopped ? grpc::CANCELLED : grpc::DEADLINE_EXCEEDED, "the connection has stalled"},
        std::move(lock));
    return false;
  }

  void End(const grpc::Status& status, std::unique_lock<std::mutex> lock) {
    ended_ = true;
    reply_.ended = Clock::now();
    reply_.kind = request_.kind;
    reply_.status = FromGrpcStatus(status);
    StallGate::Note(link_, reply_.status);
    const bool never_left = NeverLeft(status);
    if (!never_left) reply_.replica = link_.address;
    if (status.ok()) CheckReply();
    // Once `done` has run, all that this refers to may be gone.
    const Reply reply = std::move(reply_);
    Outgoing request = std::move(request_);
    lock.unlock();
    if (never_left && ++request.picks < kMostPicks) {
      Dispatch(std::move(request));
    } else {
      request.done(reply);
    }
  }

  template <class Message>
  bool Parse(Message& message) {
    if (grpc::SerializationTraits<Message>::Deserialize(&received_, &message).ok()) return true;
    reply_.wrong = "the reply cannot be parsed";
    return false;
  }

  void TakeReceipt() {
    v1::ContributeResponse receipt;
    if (!Parse(receipt)) return;
    reply_.phases = PhasesFromProto(receipt.phases());
    if (!receipt.counted()) reply_.wrong = "a new id was not counted";
  }

  // Puts the replies of a stream together as the one response that a unary call would give.
  void Gather() {
    v1::ReduceStreamResponse piece;
    if (!Parse(piece)) return;
    if (piece.has_response() == gathered_.has_value()) {
      reply_.wrong = "the stream's replies are out of order";
      return;
    }
    if (piece.has_response()) gathered_ = std::move(*piece.mutable_response());
    if (piece.data().empty()) return;
    gathered_bytes_ += static_cast<int64_t>(piece.data().size());
    if (piece.result_index() < 0 || piece.result_index() >= gathered_->results_size() ||
        gathered_bytes_ > workload().result_bytes()) {
      reply_.wrong = "the stream has bytes that belong to no result";
      return;
    }
    v1::Tensor& result = *gathered_->mutable_results(piece.result_index());
    absl::Cord data = result.data();
    result.clear_data();
    data.Append(piece.data());
    result.set_data(data);
  }

  void CheckReply() {
    if (mode() == Mode::kBatch) {
      if (v1::ReduceBatchResponse batch; Parse(batch)) CheckBatch(batch);
    } else if (mode() == Mode::kAccumulator) {
      if (!reply_.phases && reply_.wrong.empty()) reply_.wrong = "the call ended without a reply";
    } else if (mode() != Mode::kStream) {
      if (v1::ReduceResponse response; Parse(response)) Check(input_, response);
    } else if (gathered_) {
      Check(input_, *gathered_);
      if (reply_.phases) reply_.phases->send = SendSecondsOf(context_);
    } else if (reply_.wrong.empty()) {
      reply_.wrong = "the stream ended without a reply";
    }
  }

  void CheckBatch(const v1::ReduceBatchResponse& batch) {
    const int64_t sent = *workload().work().batch_size;
    if (batch.items_size() != sent) {
      reply_.wrong = absl::StrCat("a batch of ", sent, " got ", batch.items_size(), " items");
      return;
    }
    if (batch.has_phases()) reply_.phases = PhasesFromProto(batch.phases());
    for (int i = 0; i < sent; ++i) {
      const v1::ReduceBatchItem& item = batch.items(i);
      if (item.code() == grpc::OK) {
        Check((input_ + i) % workload().size(), item.response());
      } else {
        reply_.status.Update({static_cast<absl::StatusCode>(item.code()), item.message()});
      }
    }
  }

  void Check(int64_t input, const v1::ReduceResponse& response) {
    reply_.server_times.push_back(
        {Seconds(response.queue_seconds()), Seconds(response.compute_seconds())});
    if (response.has_phases()) reply_.phases = PhasesFromProto(response.phases());
    if (reply_.wrong.empty()) reply_.wrong = workload().Check(input, response).message();
  }

  std::shared_ptr<Exchange> self_;
  std::atomic<bool> started_ = false;
  // Keeps the watchdog out while gRPC calls back.
  std::mutex mutex_;
  bool over_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  Outgoing request_;
  Link& link_;
  const int64_t input_;
  std::span<const grpc::ByteBuffer> unsent_;
  const Call call_;
  Call::Context context_;
  WriteWatch writes_;
  grpc::ByteBuffer head_;
  grpc::ByteBuffer received_;
  std::optional<v1::ReduceResponse> gathered_;
  int64_t gathered_bytes_ = 0;
  Reply reply_;
};

void Dispatch(Outgoing request) {
  Link& link = request.fleet.Pick();
  if (!StallGate::IsStalled(link)) {
    Exchange::Run(std::move(request), link);
    return;
  }
  const auto release = [request, &link](absl::Status status) {
    if (status.ok()) {
      Exchange::Run(request, link);
    } else {
      request.done({.status = std::move(status),
                    .replica = link.address,
                    .ended = Clock::now(),
                    .kind = request.kind});
    }
  };
  request.gate.Hold({&link, request.deadline, request.options.stop, release});
}

// Multiples of the golden ratio fall evenly over any stretch, however short.
size_t KindOf(uint64_t request, const Workloads& workloads) {
  double all = 0;
  for (const auto& workload : workloads) all += workload->work().share;
  double left = all * std::fmod(static_cast<double>(request) * std::numbers::phi, 1);
  size_t kind = 0;
  for (; kind + 1 < workloads.size() && left >= workloads[kind]->work().share; ++kind) {
    left -= workloads[kind]->work().share;
  }
  return kind;
}

}  // namespace

Send MakeSender(Fleet& fleet, const Workloads& workloads) {
  return [&fleet, gate = std::make_shared<StallGate>(), watchdog = std::make_shared<Watchdog>(),
          &workloads, sent = std::make_shared<std::atomic<uint64_t>>()](
             Clock::time_point deadline, std::stop_token stop, OnReply done) {
    const size_t kind = KindOf((*sent)++, workloads);
    Dispatch({fleet,
              *gate,
              *watchdog,
              *workloads[kind],
              kind,
              deadline,
              {.stop = std::move(stop)},
              std::move(done)});
  };
}

}  // namespace sumac::load
