// The server on its worst minute: huge, many, silent, deaf and vanishing callers.

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <deque>
#include <future>
#include <iostream>
#include <random>
#include <thread>

#include "grpcpp/create_channel_posix.h"
#include "tests/e2e/test_server.h"

namespace sumac::e2e {
namespace {

using ::testing::ElementsAre;
using Stub = TestServer::Stub;

void ExpectPeakUnder(const TestServer& server, int64_t mib) {
  if (IsSanitized()) return;
  std::cout << "peak resident size: " << server.PeakResidentBytes() / kMiB << " MiB\n";
  EXPECT_LT(server.PeakResidentBytes(), mib * kMiB);
}

bool IsBusy(const absl::Status& status) {
  return absl::IsUnavailable(status) && status.message().starts_with("busy");
}

void AtOnce(int callers, const std::function<void(int)>& call) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < callers; ++i) threads.emplace_back(call, i);
}

v1::ReduceStreamRequest StreamHead(const v1::ReduceRequest& request) {
  v1::ReduceStreamRequest head;
  *head.mutable_request() = request;
  return head;
}

// A tiny request for `bytes` of zeros.
v1::ReduceRequest LargeResult(int64_t bytes) {
  return Text(
      absl::StrCat("ops: OP_ANY axes: 0 tensor { dtype: DTYPE_INT8 shape: [0, ", bytes, "] }"));
}

void SumAStream(int64_t bytes) {
  const TestServer server;
  EXPECT_THAT(Elements<uint64_t>(server.Stream(SumOfOnes(bytes))), ElementsAre(bytes));
  ExpectPeakUnder(server, 200);
}

TEST(Load, AStreamLargerThanTheServerIsSummed) { SumAStream(300 * kMiB + 1); }

TEST(LoadLong, A5GiBStreamIsSummedInUnder200MiB) { SumAStream(5120 * kMiB); }

// A dropped connection would show as an UNAVAILABLE that is not "busy".
void Flood(int limit_mib, int callers, int64_t bytes, int rounds, bool one_connection) {
  const TestServer server({absl::StrCat("--memory-limit=", limit_mib, "MiB")});
  const v1::ReduceRequest request = SumOfOnes(bytes);
  std::atomic<int> answered = 0;
  AtOnce(callers, [&](int) {
    const auto channel = one_connection ? server.channel() : server.NewChannel();
    for (int round = 0; round < rounds; ++round) {
      const auto response = server.Call(&Stub::Reduce, request, 600, channel);
      if (IsBusy(response.status())) continue;
      EXPECT_THAT(Elements<uint64_t>(response), ElementsAre(bytes));
      ++answered;
    }
  });
  std::cout << answered << " of " << callers * rounds << " answered\n";
  EXPECT_GT(answered, 0);
  ExpectPeakUnder(server, limit_mib + 256);
  server.ExpectWell();
}

TEST(Load, CallersThatSendManyTimesTheBudgetAreAnsweredOrBusy) {
  Flood(32, 48, 8 * kMiB, 1, false);
}

TEST(LoadLong, SixtyFourCallersOf32MiBStayWithin512MiB) {
  Flood(512, 64, 32 * kMiB, 3, false);
  Flood(512, 64, 32 * kMiB, 1, true);
}

TEST(LoadLong, AThousandCallersOf4MiBStayWithin256MiB) { Flood(256, 1000, 4 * kMiB, 1, true); }

TEST(LoadLong, SixtyFourStreamsOf32MiBPiecesStayWithin512MiB) {
  const TestServer server({"--memory-limit=512MiB"});
  std::atomic<int> answered = 0;
  AtOnce(64, [&](int) {
    const auto response = server.Stream(SumOfOnes(64 * kMiB), {32 * kMiB});
    if (IsBusy(response.status())) return;
    EXPECT_THAT(Elements<uint64_t>(response), ElementsAre(64 * kMiB));
    ++answered;
  });
  EXPECT_GT(answered, 0);
  ExpectPeakUnder(server, 512 + 256);
  server.ExpectWell();
}

TEST(LoadLong, SixHundredStreamsStayWithin256MiB) {
  const TestServer server({"--memory-limit=256MiB"});
  std::atomic<int> answered = 0;
  AtOnce(600, [&](int) {
    const auto response = server.Stream(SumOfOnes(8 * kMiB));
    if (IsBusy(response.status())) return;
    EXPECT_THAT(Elements<uint64_t>(response), ElementsAre(8 * kMiB));
    ++answered;
  });
  std::cout << answered << " of 600 answered\n";
  EXPECT_GT(answered, 0);
  ExpectPeakUnder(server, 256 + 256);
  server.ExpectWell();
}

TEST(LoadLong, SilentCallersThatAllSendAtOnceStayWithin512MiB) {
  const TestServer server({"--memory-limit=512MiB"});
  std::deque<RawCall> calls;
  for (int i = 0; i < 64; ++i) calls.emplace_back(server.NewChannel(), "Reduce");
  ASSERT_TRUE(Eventually([&] {
    return server.Metric("sumac_requests_in_flight") == 64 &&
           server.Metric("sumac_memory_used_bytes") + server.Metric("sumac_waiting_calls") == 0;
  }));
  std::atomic<int> answered = 0;
  AtOnce(64, [&](int i) {
    const absl::Status status = calls[i].Send(SumOfOnes(32 * kMiB)).Finish();
    EXPECT_TRUE(status.ok() || IsBusy(status)) << status;
    if (status.ok()) ++answered;
  });
  EXPECT_GT(answered, 0);
  ExpectPeakUnder(server, 512 + 256);
  server.ExpectWell();
}

TEST(LoadLong, AMessageLargerThanTheBudgetIsRefusedWithinIt) {
  const TestServer server({"--memory-limit=512MiB"});
  EXPECT_THAT(server.Reduce(SumOfOnes(1500 * kMiB)), Fails(StatusCode::kResourceExhausted, ""));
  ExpectPeakUnder(server, 512 + 256);
  server.ExpectWell();
}

void SendCompressed(int callers, int64_t bytes) {
  const TestServer server({"--memory-limit=512MiB"});
  AtOnce(callers, [&](int i) {
    RawCall call(server.NewChannel(), "Reduce",
                 i % 4 != 0 ? GRPC_COMPRESS_GZIP : GRPC_COMPRESS_DEFLATE);
    EXPECT_THAT(call.Send(SumOfOnes(bytes)).Finish(),
                Fails(StatusCode::kUnimplemented, "disabled"));
  });
  ExpectPeakUnder(server, 512 + 256);
  server.ExpectWell();
}

TEST(Load, CompressedCallsAreRefused) { SendCompressed(4, kMiB); }

TEST(LoadLong, SixtyFourGzipCallersStayWithin512MiB) { SendCompressed(64, 32 * kMiB); }

std::string Repeated(std::string_view text, int64_t times) {
  std::string all(text);
  while (std::ssize(all) < std::ssize(text) * times) all += all;
  all.resize(text.size() * times);
  return all;
}

TEST(Load, MessagesThatWouldSwellAreRefusedBeforeTheyAreParsed) {
  const TestServer server({"--memory-limit=512MiB"});
  auto send = [&](const char* method, const std::string& bytes) {
    return RawCall(server.channel(), method).SendBytes(bytes).Finish();
  };
  using namespace std::string_view_literals;
  EXPECT_THAT(send("ReduceBatch", Repeated("\x0a\0"sv, 16'000'000)),
              Fails(StatusCode::kInvalidArgument, "requests has at least 4097"));
  EXPECT_THAT(send("Reduce", Repeated("\x22\0"sv, 4'000'000)),
              Fails(StatusCode::kInvalidArgument, "slices has at least 4097"));
  // 1,024 items of 4,096 empty slices each.
  EXPECT_THAT(send("ReduceBatch", Repeated("\x0a\x80\x40" + Repeated("\x22\0"sv, 4096), 1024)),
              Fails(StatusCode::kResourceExhausted, "--memory-limit"));
  // Unknown fields, number 127.
  EXPECT_THAT(send("GetServerInfo", Repeated("\xfa\x07\0"sv, 8'000'000)),
              Fails(StatusCode::kResourceExhausted, "--memory-limit"));
  ExpectPeakUnder(server, 200);
  server.ExpectWell();
}

TEST(Load, SilentCallersStarveNobody) {
  // Were the silent ones waited for, the others' deadlines would pass first.
  const TestServer server({"--memory-limit=512MiB", "--stream-idle-timeout=1000"});
  std::deque<RawCall> silent;
  for (int i = 0; i < 1000; ++i) {
    silent.emplace_back(server.channel(), i % 2 == 0 ? "Reduce" : "ReduceStream");
    if (i % 10 == 1) silent.back().Send(StreamHead(SumHead(1024 * kMiB)));
  }
  EXPECT_THAT(Elements<float>(server.Reduce(SmallSum(), 30)), ElementsAre(10));
  EXPECT_THAT(Elements<uint64_t>(server.Reduce(SumOfOnes(32 * kMiB), 30)), ElementsAre(32 * kMiB));
  EXPECT_THAT(Elements<uint64_t>(server.Stream(SumOfOnes(32 * kMiB))), ElementsAre(32 * kMiB));
  silent.clear();
  server.ExpectWell();
}

TEST(Load, WhatFitsLaterWaitsAndPastTheQueueIsBusy) {
  const TestServer server({"--memory-limit=64MiB", "--max-waiting-calls=1"});
  RawCall deaf(server.NewChannel(), "Reduce");
  deaf.Send(LargeResult(40 * kMiB));
  ASSERT_TRUE(Eventually([&] { return server.Metric("sumac_queue_duration_seconds_count") == 1; }));
  auto waiter = std::async([&] { return server.Reduce(LargeResult(30 * kMiB)); });
  ASSERT_TRUE(Eventually([&] { return server.Metric("sumac_waiting_calls") == 1; }));
  EXPECT_TRUE(IsBusy(server.Reduce(LargeResult(30 * kMiB)).status()));
  EXPECT_THAT(Elements<float>(server.Reduce(SmallSum())), ElementsAre(10));
  EXPECT_OK(deaf.Finish());
  const auto waited = waiter.get();
  ASSERT_EQ(Elements<char>(waited).size(), 30 * kMiB);
  EXPECT_GT(waited->queue_seconds(), 0);
  server.ExpectWell();
}

TEST(Load, AnIdleCallerEndsWithDeadlineExceeded) {
  const TestServer server({"--stream-idle-timeout=0.2"});
  RawCall unary(server.channel(), "Reduce");
  RawCall stream(server.channel(), "ReduceStream");
  RawCall put(server.channel(), "PutTensor");
  stream.Send(StreamHead(SumHead(100))).Send(Text<v1::ReduceStreamRequest>("data: 'a'"));
  put.Send(Text<v1::PutTensorRequest>("name: 'w' tensor { dtype: DTYPE_INT8 shape: 9 }"));
  for (RawCall* call : {&unary, &stream, &put}) {
    EXPECT_THAT(call->Finish(), Fails(StatusCode::kDeadlineExceeded, "--stream-idle-timeout"));
  }
  EXPECT_TRUE(server.WaitUntilIdle());
  EXPECT_EQ(server.Metric("sumac_stored_bytes"), 0);
}

TEST(Load, ACallerThatNeverReadsItsReplyIsCancelled) {
  const TestServer server({"--stream-idle-timeout=1"});
  RawCall unary(server.NewChannel(), "Reduce");
  RawCall stream(server.NewChannel(), "ReduceStream");
  unary.Send(LargeResult(16 * kMiB)).Close();
  stream.Send(StreamHead(LargeResult(16 * kMiB))).Close();
  EXPECT_TRUE(
      Eventually([&] { return server.Metric("sumac_requests_total", {"CANCELLED"}) == 2; }));
  EXPECT_TRUE(server.WaitUntilIdle());
  EXPECT_THAT(unary.Finish(), Fails(StatusCode::kCancelled, ""));
  EXPECT_THAT(stream.Finish(), Fails(StatusCode::kCancelled, ""));
}

// A connection that a test can cut as a network would.
class Wire {
 public:
  explicit Wire(const std::string& target) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET};
    address.sin_port = htons(std::stoi(target.substr(target.rfind(':') + 1)));
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    EXPECT_EQ(connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof(address)), 0);
    channel_ = grpc::CreateInsecureChannelFromFd(target, dup(socket_));
  }
  ~Wire() { close(socket_); }

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  void Cut() const { shutdown(socket_, SHUT_RDWR); }

 private:
  int socket_;
  std::shared_ptr<grpc::Channel> channel_;
};

TEST(Load, ADeadlineACancellationOrALostConnectionStopsTheWork) {
  const TemporaryFolder root;
  const v1::ReduceRequest endless = EndlessJob(root);
  const TestServer server({"--data-root", root.path()});
  server.ExpectWell();
  EXPECT_THAT(server.Reduce(endless, 0.5), Fails(StatusCode::kDeadlineExceeded, ""));
  EXPECT_TRUE(server.WaitUntilIdle());

  const Wire wire(server.target());
  RawCall cancelled(server.channel(), "Reduce");
  RawCall lost(wire.channel(), "Reduce");
  cancelled.Send(endless).Close();
  lost.Send(endless).Close();
  ASSERT_TRUE(Eventually([&] { return server.Metric("sumac_requests_in_flight") == 2; }));
  // Both are still running when these have had their share of the workers.
  EXPECT_THAT(Elements<uint64_t>(server.Reduce(SumOfOnes(8 * kMiB))), ElementsAre(8 * kMiB));
  cancelled.Cancel();
  wire.Cut();
  server.ExpectWell();
  EXPECT_EQ(server.Metric("sumac_requests_total", {"OK"}), 3);
  EXPECT_EQ(server.Metric("sumac_requests_total"), 6);
}

// Plays one whole call, of a kind that `choice` picks.
void Play(RawCall& call, const std::string& method, uint32_t choice) {
  const int64_t bytes = int64_t{1} << (10 + choice % 13);
  v1::ReduceRequest request = SumOfOnes(bytes);
  if (choice % 5 == 0) request = LargeResult(4 * bytes);
  if (choice % 7 == 0) request = Text("ops: OP_STD stored { name: 'w' }");
  if (choice % 11 == 0) request = Text("ops: OP_SUM file { path: 'endless.npy' }");
  if (method == "Reduce") {
    call.Send(request);
  } else if (method == "ReduceBatch") {
    v1::ReduceBatchRequest batch;
    for (int i = 0; i < 3; ++i) *batch.add_requests() = request;
    call.Send(batch);
  } else if (method == "PutTensor") {
    auto put = Text<v1::PutTensorRequest>("name: 'w' overwrite: true");
    *put.mutable_tensor() = SumHead(3 * bytes).tensor();
    call.Send(put);
    put.Clear();
    put.set_data(Ones(bytes));
    call.Send(put).Send(put).Send(put);
  } else if (request.tensor().data().empty()) {
    call.Send(StreamHead(request));
  } else {
    v1::ReduceStreamRequest piece;
    piece.set_data(Ones(bytes));
    call.Send(StreamHead(SumHead(3 * bytes))).Send(piece).Send(piece).Send(piece);
  }
  call.Close().Finish().IgnoreError();
}

TEST(Load, AThousandCallsBrokenOffAtRandomLeaveNothingBehind) {
  const TemporaryFolder root;
  EndlessJob(root);
  const TestServer server({"--memory-limit=48MiB", "--data-root", root.path()});
  AtOnce(8, [&](int seed) {
    std::mt19937 random(seed);
    const char* const methods[] = {"Reduce", "ReduceBatch", "ReduceStream", "PutTensor"};
    for (int i = 0; i < 125; ++i) {
      std::optional<Wire> wire;
      if (random() % 3 == 0) wire.emplace(server.target());
      const std::string method = methods[random() % 4];
      RawCall call(wire ? wire->channel() : server.channel(), method);
      const std::jthread player(Play, std::ref(call), method, random());
      std::this_thread::sleep_for(std::chrono::microseconds(random() % (1 << (random() % 16))));
      wire ? wire->Cut() : call.Cancel();
    }
  });
  server.ExpectWell();
  server.Call(&Stub::DeleteTensor, Text<v1::DeleteTensorRequest>("name: 'w'")).IgnoreError();
  EXPECT_TRUE(server.WaitUntilIdle());
  for (const char* gauge : {"sumac_memory_used_bytes", "sumac_stored_bytes", "sumac_queued_jobs",
                            "sumac_waiting_calls", "sumac_requests_in_flight"}) {
    EXPECT_TRUE(Eventually([&] { return server.Metric(gauge) == 0; })) << gauge;
  }
  EXPECT_GT(server.Metric("sumac_requests_total", {"CANCELLED"}), 100);
}

}  // namespace
}  // namespace sumac::e2e
