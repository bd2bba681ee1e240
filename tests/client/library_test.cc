// The C++ client against the real server, and against scripted ones for what that does not do.

#include <algorithm>
#include <array>
#include <csignal>
#include <numeric>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/cpp/client.h"
#include "client/cpp/view.h"
#include "core/formats/npy_writer.h"
#include "gmock/gmock.h"
#include "grpcpp/grpcpp.h"
#include "sumac/v1/reducer.grpc.pb.h"
#include "tests/client/sources.h"
#include "tests/e2e/server_process.h"

namespace sumac {
namespace {

using ::absl::StatusCode;
using ::testing::HasSubstr;
using Numbers = std::vector<int64_t>;

constexpr int64_t kMillion = 1'000'000;
const Reduction kSum = {.ops = {Op::kSum}};

int64_t SumBelow(int64_t count) { return count * (count - 1) / 2; }

Numbers NumbersOf(const absl::StatusOr<Outcome>& outcome, int index = 0) {
  EXPECT_EQ(outcome.status(), absl::OkStatus());
  if (!outcome.ok()) return {};
  const std::span<const int64_t> elements = ElementsOf<int64_t>(outcome->results.at(index)).value();
  return {elements.begin(), elements.end()};
}

Numbers Iota(int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class ClientTest : public testing::Test {
 protected:
  int Calls(const std::string& method) {
    EXPECT_TRUE(server_.WaitUntilIdle());
    return static_cast<int>(server_.Metric("sumac_requests_total", {"method=\"" + method + "\""}));
  }

  e2e::TemporaryFolder root_;
  e2e::ServerProcess server_{{"--data-root=" + root_.path().string()}};
  Client client_{{.target = server_.target()}};
};

TEST_F(ClientTest, ASmallArrayGoesInOneMessage) {
  const std::vector<float> x = {1, 2, 3, 4};
  const auto outcome = client_.Reduce(
      {.input = ViewOf(x, {2, 2}).value(), .reduction = {.ops = {Op::kSum}, .axes = {0}}});
  ASSERT_EQ(outcome.status(), absl::OkStatus());
  EXPECT_TRUE(std::ranges::equal(ElementsOf<float>(outcome->results[0]).value(), std::array{4, 6}));
  EXPECT_FALSE(ElementsOf<double>(outcome->results[0]).ok());
  EXPECT_FALSE(ViewOf(x, {5}).ok());
  EXPECT_EQ(Calls("Reduce"), 1);
}

TEST_F(ClientTest, ALargeInputIsStreamedAPieceAtATimeWithProgress) {
  const auto source = std::make_shared<CountingSource>();
  Numbers sent;
  const CallOptions options = {.progress = [&](const Progress& now) { sent.push_back(now.sent); }};
  const Request request = {.input = Counting({kMillion}, source), .reduction = kSum};
  EXPECT_EQ(NumbersOf(client_.Reduce(request, options)), Numbers{SumBelow(kMillion)});
  EXPECT_EQ(source->largest_read, 1 << 20);
  ASSERT_GE(sent.size(), 8);
  EXPECT_TRUE(std::ranges::is_sorted(sent));
  EXPECT_EQ(sent.back(), 8 * kMillion);
  EXPECT_EQ(Calls("ReduceStream"), 1);
}

TEST_F(ClientTest, LargeResultsOfASmallInputAreStreamed) {
  const auto outcome = client_.Reduce(
      {.input = Counting({kMillion, 0}), .reduction = {.ops = {Op::kSum, Op::kProd}, .axes = {1}}});
  EXPECT_TRUE(NumbersOf(outcome, 0) == Numbers(kMillion, 0));
  EXPECT_TRUE(NumbersOf(outcome, 1) == Numbers(kMillion, 1));
  EXPECT_EQ(Calls("ReduceStream"), 1);
}

TEST_F(ClientTest, EveryTransportGivesTheSameAnswer) {
  const Numbers x = Iota(kMillion);
  const Request request = {.input = ViewOf(x, {kMillion, 1}).value(),
                           .reduction = {.ops = {Op::kMax}, .axes = {1}}};
  for (const Transport transport : {Transport::kOneMessage, Transport::kStream}) {
    for (const bool in_place : {false, true}) {
      EXPECT_TRUE(NumbersOf(client_.Reduce(
                      request, {.transport = transport, .send_in_place = in_place})) == x);
    }
  }
  EXPECT_EQ(Calls("Reduce"), 2);
}

TEST_F(ClientTest, SlicesOfASentTensorAreTakenBeforeSending) {
  const Numbers x = Iota(10);
  EXPECT_EQ(NumbersOf(client_.Reduce(
                {.input = ViewOf(x, {10}).value(), .slices = {{1, 8, 3}}, .reduction = kSum})),
            Numbers{1 + 4 + 7});
}

TEST_F(ClientTest, ASourcesFailureIsTheCallsAndStoresNothing) {
  const auto broken = [] {
    auto source = std::make_shared<CountingSource>();
    source->fail_from = 3 << 20;
    return Counting({kMillion}, source);
  };
  const absl::Status expected = absl::DataLossError("the disk broke");
  EXPECT_EQ(client_.Reduce({.input = broken(), .reduction = kSum}).status(), expected);
  EXPECT_EQ(client_.Put("x", broken()).status(), expected);
  EXPECT_TRUE(client_.List().value().empty());
  EXPECT_EQ(client_.Reduce({.reduction = kSum}).status().code(), StatusCode::kInvalidArgument);
}

TEST_F(ClientTest, AnEarlyRefusalEndsTheUploadWithTheServersMessage) {
  const Request request = {
      .input = Counting({kMillion * kMillion}), .reduction = kSum, .device = Device::kCuda};
  const absl::Status status = client_.Reduce(request).status();
  EXPECT_EQ(status.code(), StatusCode::kFailedPrecondition) << status;
  EXPECT_EQ(client_.Put("x", Counting({kMillion * kMillion})).status().code(),
            StatusCode::kResourceExhausted);
}

TEST_F(ClientTest, AStopOrADeadlineEndsAnEndlessUpload) {
  std::stop_source stop;
  const CallOptions stopping = {.stop = stop.get_token(), .progress = [&](const Progress& now) {
                                  if (now.sent > 0) stop.request_stop();
                                }};
  const auto endless = [] {
    return Request{.input = Counting({kMillion * kMillion}), .reduction = kSum};
  };
  EXPECT_EQ(client_.Reduce(endless(), stopping).status().code(), StatusCode::kCancelled);
  EXPECT_EQ(client_.List(stopping).status().code(), StatusCode::kCancelled);

  const CallOptions brief = {.timeout = std::chrono::milliseconds(200)};
  EXPECT_EQ(client_.Reduce(endless(), brief).status().code(), StatusCode::kDeadlineExceeded);
  server_.Signal(SIGSTOP);
  EXPECT_EQ(client_.Reduce(endless(), brief).status().code(), StatusCode::kDeadlineExceeded);
  server_.Signal(SIGCONT);
}

TEST_F(ClientTest, ABatchOfAnySizeAnswersEachRequestInOrder) {
  std::vector<Request> requests;
  for (int i = 0; i < 5000; ++i)
    requests.push_back({.input = Counting({i % 7}), .reduction = kSum});
  requests[10].input = StoredInput{"missing"};
  requests[20].reduction.axes = {5};
  requests[30].input = Counting({kMillion});
  const auto answers = client_.ReduceBatch(requests).value();
  ASSERT_EQ(answers.size(), requests.size());
  EXPECT_EQ(answers[10].status().code(), StatusCode::kNotFound);
  EXPECT_EQ(answers[20].status().code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(NumbersOf(answers[30]), Numbers{SumBelow(kMillion)});
  for (int i = 31; i < 5000; ++i) ASSERT_EQ(NumbersOf(answers[i]), Numbers{SumBelow(i % 7)});
  EXPECT_EQ(Calls("ReduceBatch"), 2);
}

TEST_F(ClientTest, StatesOfPartsMergeAndFinish) {
  const Numbers x = Iota(6);
  const auto row = [&](int64_t i, Transport transport) {
    const Request request = {.input = ViewOf(x, {3, 2}).value(),
                             .slices = {{i, i + 1}},
                             .reduction = {.ops = {Op::kSum, Op::kArgmax}, .axes = {0}}};
    return client_.Partial(request, {Place{{i, 0}, {3, 2}}}, {.transport = transport}).value();
  };
  const Buffer first = row(0, Transport::kBySize);
  const Buffer second = row(1, Transport::kOneMessage);
  const Buffer third = row(2, Transport::kStream);
  const Buffer merged = client_.Merge(std::vector<StateView>{third, first}).value();
  Finished finished = client_.Finish(std::vector<StateView>{merged, second.span()}).value();
  EXPECT_EQ(finished.ops, (std::vector{Op::kSum, Op::kArgmax}));
  const absl::StatusOr<Outcome> outcome = std::move(finished.outcome);
  EXPECT_EQ(NumbersOf(outcome, 0), (Numbers{6, 9}));
  EXPECT_EQ(NumbersOf(outcome, 1), (Numbers{2, 2}));
  EXPECT_EQ(client_.Finish({}).status().code(), StatusCode::kInvalidArgument);
}

TEST_F(ClientTest, AStoredTensorIsReducedListedReplacedAndDeleted) {
  const StoredInfo first =
      client_.Put("x", Counting({kMillion, 1}), {.ttl = std::chrono::hours(1)}).value();
  EXPECT_EQ(first.spec, (TensorSpec{DType::kInt64, {kMillion, 1}}));
  EXPECT_GT(first.expires_in_seconds, 3000);
  Request request = {.input = first.input(), .reduction = {.ops = {Op::kSum}, .axes = {1}}};
  EXPECT_TRUE(NumbersOf(client_.Reduce(request)) == Iota(kMillion));
  request.slices = {{.start = -2}};
  EXPECT_EQ(NumbersOf(client_.Reduce(request)), (Numbers{kMillion - 2, kMillion - 1}));

  EXPECT_EQ(client_.Put("x", Counting({1})).status().code(), StatusCode::kAlreadyExists);
  const StoredInfo second = client_.Put("x", Counting({0}), {.overwrite = true}).value();
  EXPECT_EQ(second.expires_in_seconds, std::nullopt);
  EXPECT_EQ(client_.Reduce(request).status().code(), StatusCode::kFailedPrecondition);
  EXPECT_EQ(client_.List().value().at(0).version, second.version);
  EXPECT_EQ(client_.Delete("x"), absl::OkStatus());
  EXPECT_EQ(client_.Delete("x").code(), StatusCode::kNotFound);
}

TEST_F(ClientTest, DeletingAVersionSparesItsReplacement) {
  const StoredInfo first = client_.Put("x", Counting({2})).value();
  const StoredInfo second = client_.Put("x", Counting({3}), {.overwrite = true}).value();
  EXPECT_EQ(client_.DeleteVersion(first.input()).code(), StatusCode::kFailedPrecondition);
  EXPECT_EQ(client_.DeleteVersion({"x"}).code(), StatusCode::kInvalidArgument);
  EXPECT_EQ(client_.DeleteVersion(second.input()), absl::OkStatus());
  EXPECT_TRUE(client_.List().value().empty());
}

TEST_F(ClientTest, AFileOfTheServerIsDescribedAndReduced) {
  const Numbers x = Iota(6);
  const Tensor tensor{{DType::kInt64, {2, 3}}, Buffer::CopyOf(std::as_bytes(std::span(x))).value()};
  OutputFile file = OutputFile::Create(root_.path() / "x.npy").value();
  ASSERT_EQ(WriteNpy(tensor, file), absl::OkStatus());
  ASSERT_EQ(OutputFile::Commit({&file, 1}), absl::OkStatus());
  EXPECT_EQ(client_.DescribeFile("x.npy").value().at(0).spec.value(), tensor.spec);
  EXPECT_EQ(NumbersOf(client_.Reduce({.input = FileInput{"x.npy"}, .reduction = kSum})),
            Numbers{15});
}

TEST(Client, ReducesWhatItMadeEmptyWhereItLies) {
  const e2e::TemporaryFolder folder;
  e2e::ServerProcess server({"--shared-memory=" + folder.path().string()});
  for (const bool shared : {true, false}) {
    const Client client({.target = server.target(), .shared_memory = shared ? "" : "off"});
    const SharedTensor x = client.Empty({DType::kInt64, {kMillion, 2}}).value();
    ASSERT_EQ(x.shared, shared);
    std::ranges::copy(std::as_bytes(std::span<const int64_t>(Iota(2 * kMillion))), x.bytes.begin());
    EXPECT_EQ(NumbersOf(client.Reduce({.input = x.view, .reduction = kSum})),
              Numbers{SumBelow(2 * kMillion)});
    EXPECT_EQ(
        NumbersOf(client.Reduce({.input = x.view, .slices = {{}, {.stop = 1}}, .reduction = kSum})),
        Numbers{2 * SumBelow(kMillion)});
    const Numbers rows =
        NumbersOf(client.Reduce({.input = x.view, .reduction = {.ops = {Op::kSum}, .axes = {1}}}));
    ASSERT_EQ(rows.size(), kMillion);
    EXPECT_EQ(rows.back(), 4 * kMillion - 3);
    ASSERT_TRUE(server.WaitUntilIdle());
    // Only the wire needs a stream for so much.
    EXPECT_EQ(server.Metric("sumac_requests_total", {"method=\"ReduceStream\""}) > 1, !shared);
  }
}

TEST(Client, KeepsUnderASmallMessageLimit) {
  const e2e::ServerProcess server({"--max-message-size=64KiB"});
  const Client client({.target = server.target()});
  EXPECT_EQ(client.GetServerInfo().value().limits.max_message_bytes, 64 << 10);
  const StoredInfo stored = client.Put("x", Counting({50000, 1})).value();
  std::vector<Request> requests = {
      {.input = stored.input(), .reduction = {.ops = {Op::kSum}, .axes = {1}}}};
  for (int i = 1; i <= 20; ++i)
    requests.push_back({.input = Counting({i * 1000}), .reduction = kSum});
  const auto answers = client.ReduceBatch(requests).value();
  EXPECT_TRUE(NumbersOf(answers[0]) == Iota(50000));
  for (int i = 1; i <= 20; ++i) EXPECT_EQ(NumbersOf(answers[i]), Numbers{SumBelow(i * 1000)});
}

TEST(Client, NamesATargetThatItCannotReach) {
  const e2e::TemporaryFolder folder;
  const std::string target = "unix:" + (folder.path() / "absent").string();
  const absl::Status status = Client({.target = target}).IsServing().status();
  EXPECT_EQ(status.code(), StatusCode::kUnavailable);
  EXPECT_THAT(status.message(), HasSubstr("cannot reach a server at " + target));
}

// Sends all of its replies before it reads any input, and lists one tensor a page.
class ScriptedServer final : public v1::ReducerService::Service {
 public:
  // Promises two int64 results of `count` elements, and sends `pieces`: an index and a size. Each
  // byte of a result is its index plus 1.
  ScriptedServer(int64_t count, std::vector<std::pair<int, int>> pieces)
      : count_(count), pieces_(std::move(pieces)) {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
  }

  Client client() const { return Client({.target = absl::StrCat("127.0.0.1:", port_)}); }

  absl::StatusOr<Outcome> Ask(int64_t elements) const {
    return client().Reduce(
        {.input = Counting({elements}), .reduction = {.ops = {Op::kMin, Op::kMax}}},
        {.transport = Transport::kStream});
  }

 private:
  grpc::Status GetServerInfo(grpc::ServerContext*, const v1::GetServerInfoRequest*,
                             v1::GetServerInfoResponse*) override {
    return grpc::Status::OK;
  }

  grpc::Status ReduceStream(grpc::ServerContext*,
                            grpc::ServerReaderWriter<v1::ReduceStreamResponse,
                                                     v1::ReduceStreamRequest>* stream) override {
    v1::ReduceStreamResponse reply;
    for (int i = 0; i < 2; ++i) {
      v1::Tensor& result = *reply.mutable_response()->add_results();
      result.set_dtype(v1::DTYPE_INT64);
      result.add_shape(count_);
    }
    stream->Write(reply);
    reply.Clear();
    for (const auto& [index, size] : pieces_) {
      reply.set_result_index(index);
      reply.set_data(std::string(size, static_cast<char>(index + 1)));
      stream->Write(reply);
    }
    for (v1::ReduceStreamRequest piece; stream->Read(&piece);) continue;
    return grpc::Status::OK;
  }

  grpc::Status ListTensors(grpc::ServerContext*, const v1::ListTensorsRequest* request,
                           v1::ListTensorsResponse* page) override {
    const std::string name = request->page_token() + "x";
    page->add_tensors()->set_name(name);
    page->mutable_tensors(0)->set_dtype(v1::DTYPE_BOOL);
    if (name.size() < 3) page->set_next_page_token(name);
    return grpc::Status::OK;
  }

  int64_t count_;
  std::vector<std::pair<int, int>> pieces_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

TEST(Client, ReadsEarlyAndInterleavedResultsWhileItSends) {
  std::vector<std::pair<int, int>> pieces;
  for (int i = 0; i < 32; ++i) pieces.emplace_back(i % 2, kMillion + (i < 16 ? 3 : -3));
  const auto outcome = ScriptedServer(2 * kMillion, pieces).Ask(4 * kMillion);
  EXPECT_TRUE(NumbersOf(outcome, 0) == Numbers(2 * kMillion, 0x0101010101010101));
  EXPECT_TRUE(NumbersOf(outcome, 1) == Numbers(2 * kMillion, 0x0202020202020202));
}

TEST(Client, RefusesAReplyThatDoesNotAddUp) {
  const auto complaint = [](std::vector<std::pair<int, int>> pieces) {
    return ScriptedServer(1, std::move(pieces)).Ask(1).status().ToString();
  };
  EXPECT_THAT(complaint({{0, 8}, {1, 7}}), HasSubstr("too few bytes"));
  EXPECT_THAT(complaint({{0, 9}, {1, 7}}), HasSubstr("too many bytes"));
  EXPECT_THAT(complaint({{2, 8}}), HasSubstr("names a result that it lacks"));
}

TEST(Client, ListsEveryPage) {
  const std::vector<StoredInfo> tensors = ScriptedServer(0, {}).client().List().value();
  ASSERT_EQ(tensors.size(), 3);
  EXPECT_EQ(tensors[2].name, "xxx");
}

TEST(ClientOfReplicas, FindsWhatItStored) {
  const e2e::ServerProcess one({});
  const e2e::ServerProcess other({});
  const Client client({.target = absl::StrCat("ipv4:", one.target(), ",", other.target())});
  const std::vector<float> x = {1, 2, 3};
  const StoredInfo stored = client.Put("x", ViewOf(x, {3}).value()).value();
  const Request request = {.input = stored.input(), .reduction = {.ops = {Op::kSum}}};
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(ElementsOf<float>(client.Reduce(request).value().results[0]).value()[0], 6);
    EXPECT_EQ(client.ReduceBatch({&request, 1}).value()[0].status(), absl::OkStatus());
    EXPECT_EQ(client.List().value().size(), 1);
  }
  EXPECT_EQ(client.Delete("x"), absl::OkStatus());
}

TEST(ClientOfReplicas, TakesThemInTurnAndLosesNoCallWhenOneStops) {
  e2e::ServerProcess leaving({"--drain-delay=600"});
  e2e::ServerProcess staying({"--drain-delay=600"});
  const Client client({.target = absl::StrCat("ipv4:", leaving.target(), ",", staying.target())});
  const auto next_two_peers = [&client] {
    std::set<std::string> peers;
    for (int i = 0; i < 2; ++i) {
      std::string peer;
      EXPECT_EQ(client.GetServerInfo({.peer = &peer}).status(), absl::OkStatus());
      peers.insert(peer);
    }
    return peers;
  };
  const std::set<std::string> one = {"ipv4:" + staying.target()};
  EXPECT_TRUE(e2e::Eventually([&] { return next_two_peers().size() == 2; }));

  leaving.Signal(SIGINT);
  EXPECT_TRUE(e2e::Eventually([&] { return next_two_peers() == one; }));
  leaving.Signal(SIGTERM);
  EXPECT_TRUE(e2e::Eventually([&] { return next_two_peers() == one && !leaving.Running(); }));

  // With no healthy replica left, one that is draining still answers.
  staying.Signal(SIGINT);
  EXPECT_TRUE(e2e::Eventually([&] { return client.IsServing() == absl::StatusOr<bool>(false); }));
  EXPECT_TRUE(e2e::Eventually([&] { return client.GetServerInfo().ok(); }));
}

}  // namespace
}  // namespace sumac
