// What an operator sees: starting, health, reflection, metrics, logs and stopping.

#include <csignal>
#include <thread>

#include "absl/strings/str_split.h"
#include "tests/e2e/test_server.h"

namespace sumac::e2e {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Stub = TestServer::Stub;

// Gives what a server that must not start says.
std::string Refusal(const std::string& flag) {
  Process server(
      {BuiltProgram("sumac-server"), "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", flag},
      "", {"CUDA_VISIBLE_DEVICES="});
  EXPECT_THAT(server.Wait(), ::testing::AnyOf(1, 2)) << flag;
  EXPECT_EQ(server.Output(), "");
  return server.Errors();
}

TEST(Start, ATakenPortOrABadFlagIsAnErrorThatNamesIt) {
  const TestServer first;
  const TemporaryFolder folder;
  EXPECT_THAT(Refusal("--listen=" + first.target()), HasSubstr("--listen " + first.target()));
  EXPECT_THAT(Refusal("--metrics-listen=" + first.metrics_address()),
              HasSubstr("--metrics-listen"));
  EXPECT_THAT(Refusal("--memory-limit=lots"), HasSubstr("'lots'"));
  EXPECT_THAT(Refusal("--data-root=" + (folder.path() / "absent").string()),
              HasSubstr("--data-root"));
  EXPECT_THAT(Refusal("--cuda=required"), HasSubstr("CUDA"));
  first.ExpectWell();
}

TEST(Start, AUnixSocketWorksAndIsNotTakenFromARunningServer) {
  const TemporaryFolder folder;
  const std::string address = "unix:" + (folder.path() / "socket").string();
  const TestServer server({"--listen=" + address});
  EXPECT_EQ(server.target(), address);
  EXPECT_THAT(Refusal("--listen=" + address), HasSubstr("taken"));
  server.ExpectWell();
}

TEST(Start, ServerInfoAndHealthShowTheSettings) {
  const TestServer server({"--threads=3"}, {"SUMAC_MEMORY_LIMIT=1GiB"});
  const auto info = server.Call(&Stub::GetServerInfo, {});
  ASSERT_OK(info);
  EXPECT_EQ(info->threads(), 3);
  EXPECT_EQ(info->limits().memory_limit_bytes(), 1024 * kMiB);
  EXPECT_EQ(info->limits().store_limit_bytes(), 512 * kMiB);
  EXPECT_EQ(info->limits().max_message_bytes(), 128 * kMiB);
  EXPECT_EQ(info->ops_size(), 18);
  EXPECT_EQ(info->known_ops_size(), v1::Op_descriptor()->value_count() - 1);
  EXPECT_EQ(info->dtypes_size(), v1::Dtype_descriptor()->value_count() - 1);
  EXPECT_EQ(info->gpus_size(), 0);
  EXPECT_EQ(server.Metric("sumac_build_info", {info->version(), info->simd_target()}), 1);
  EXPECT_TRUE(server.IsServing());
  EXPECT_TRUE(server.IsServing("sumac.v1.ReducerService"));
}

TEST(Start, AnAgedConnectionLetsItsCallFinish) {
  const TestServer server({"--max-connection-age=0.1"});
  v1::ReduceStreamRequest head;
  *head.mutable_request() = SumHead(1);
  RawCall call(server.channel(), "ReduceStream");
  call.Send(head);
  EXPECT_TRUE(Eventually([&] { return server.channel()->GetState(false) != GRPC_CHANNEL_READY; }));
  EXPECT_OK(call.Send(Text<v1::ReduceStreamRequest>("data: 'a'")).Close().Finish());
}

TEST(Reflection, LetsGrpcurlCallWithNoProtoFile) {
  const std::optional<std::string> grpcurl = FindTool("grpcurl");
  if (!grpcurl) GTEST_SKIP() << "grpcurl is not installed";
  const ServerProcess server;
  const std::string request =
      R"({"ops":["OP_SUM"],"axes":[0],)"
      R"("tensor":{"dtype":"DTYPE_FLOAT32","shape":[2,2],"values":[1,2,3,4]}})";
  Process call(
      {*grpcurl, "-plaintext", "-d", request, server.target(), "sumac.v1.ReducerService/Reduce"});
  EXPECT_EQ(call.Wait(), 0) << call.Errors();
  EXPECT_THAT(call.Output(), ContainsRegex(R"("values": \[\s+4,\s+6\s+\])"));
  Process health({*grpcurl, "-plaintext", server.target(), "grpc.health.v1.Health/Check"});
  EXPECT_EQ(health.Wait(), 0) << health.Errors();
  EXPECT_THAT(health.Output(), HasSubstr(R"("SERVING")"));
}

// Eight calls with five reductions that succeed, of 16 + 16 + 16 + 1000 + 16 bytes.
void MakeSomeCalls(const TestServer& server) {
  v1::ReduceRequest several = SmallSum();
  several.add_ops(v1::OP_MAX);
  v1::ReduceBatchRequest batch;
  *batch.add_requests() = SmallSum();
  batch.add_requests();
  EXPECT_OK(server.Reduce(SmallSum()));
  EXPECT_OK(server.Reduce(SmallSum()));
  EXPECT_OK(server.Reduce(several));
  EXPECT_FALSE(server.Reduce({}).ok());
  EXPECT_OK(server.Stream(SumOfOnes(1000)));
  EXPECT_OK(server.Call(&Stub::ReduceBatch, batch));
  EXPECT_FALSE(server.Call(&Stub::DeleteTensor, {}).ok());
  EXPECT_FALSE(server.Call(&Stub::DescribeFile, {}).ok());
  EXPECT_TRUE(server.WaitUntilIdle());
}

TEST(Metrics, CountsEqualTheCallsMade) {
  const TestServer server({"--memory-limit=1GiB"});
  MakeSomeCalls(server);
  const std::string reduce = R"(method="Reduce")";
  EXPECT_EQ(server.Metric("sumac_requests_total"), 8);
  EXPECT_EQ(server.Metric("sumac_requests_total", {reduce, R"(code="OK")"}), 3);
  EXPECT_EQ(server.Metric("sumac_requests_total", {reduce, R"(code="INVALID_ARGUMENT")"}), 1);
  EXPECT_EQ(server.Metric("sumac_requests_total", {"DeleteTensor", "NOT_FOUND"}), 1);
  EXPECT_EQ(server.Metric("sumac_requests_total", {"DescribeFile", "FAILED_PRECONDITION"}), 1);
  EXPECT_EQ(server.Metric("sumac_request_duration_seconds_count", {reduce}), 4);
  EXPECT_EQ(server.Metric("sumac_request_duration_seconds_bucket", {R"(le="100")"}), 8);
  EXPECT_EQ(server.Metric("sumac_batch_items_total", {"OK"}), 1);
  EXPECT_EQ(server.Metric("sumac_batch_items_total", {"INVALID_ARGUMENT"}), 1);
  EXPECT_EQ(server.Metric("sumac_queue_duration_seconds_count", {R"(device="cpu")"}), 5);
  EXPECT_EQ(server.Metric("sumac_compute_duration_seconds_count", {R"(op="sum")"}), 4);
  EXPECT_EQ(server.Metric("sumac_compute_duration_seconds_count", {R"(op="multiple")"}), 1);
  EXPECT_EQ(server.Metric("sumac_input_bytes_total", {R"(device="cpu")"}), 1064);
  EXPECT_EQ(server.Metric("sumac_memory_limit_bytes"), 1024 * kMiB);
}

TEST(Metrics, PromtoolFindsNoFault) {
  const std::optional<std::string> promtool = FindTool("promtool");
  if (!promtool) GTEST_SKIP() << "promtool is not installed; Debian has it in 'prometheus'";
  const TestServer server;
  MakeSomeCalls(server);
  Process check({*promtool, "check", "metrics"}, server.MetricsPage());
  EXPECT_EQ(check.Wait(), 0) << check.Output() << check.Errors();
}

TEST(Log, HasALineForEachSlowOrFailedCallAndNoneOfItsData) {
  const v1::ReduceRequest bad = Text("ops: OP_SUM tensor { dtype: DTYPE_INT8 values: -7777777 }");
  for (const bool all_are_slow : {false, true}) {
    const TestServer server({all_are_slow ? "--slow-call-time=0" : "--slow-call-time=1000"});
    EXPECT_THAT(server.Reduce(bad), Fails(StatusCode::kInvalidArgument, "7777777"));
    server.ExpectWell();
    const std::string log = server.Errors();
    EXPECT_THAT(log, HasSubstr(R"("failed_call","method":"Reduce","code":"INVALID_ARGUMENT")"));
    EXPECT_EQ(absl::StrContains(log, R"("slow_call","method":"Reduce","code":"OK")"), all_are_slow);
    EXPECT_THAT(log, HasSubstr(R"("peer":"ipv4:127.0.0.1:)"));
    EXPECT_THAT(log, Not(HasSubstr(R"("peer":"")")));
    EXPECT_THAT(log, Not(HasSubstr("7777777")));
    for (const std::string_view line : absl::StrSplit(log, '\n', absl::SkipEmpty())) {
      EXPECT_TRUE(line.starts_with(R"({"time":")") && line.ends_with('}')) << line;
    }
  }
}

TEST(Shutdown, HealthSaysNoWhileCallsAreStillTaken) {
  TestServer server({"--drain-delay=1000"});
  ASSERT_TRUE(server.IsServing());
  server.Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return !server.IsServing(); }));
  server.ExpectWell();
  server.Signal(SIGINT);
  EXPECT_EQ(server.Wait(), 0) << "a second signal cuts the drain short";
}

TEST(Shutdown, CallsInFlightFinishAndAHealthWatchDelaysNothing) {
  TestServer server({"--drain-timeout=1000"});
  RawCall watch(server.channel(), "/grpc.health.v1.Health/Watch");
  ASSERT_EQ(watch.SendBytes("").Close().Receive(), "\x08\x01");
  v1::ReduceStreamRequest head;
  *head.mutable_request() = SumHead(2);
  const auto piece = Text<v1::ReduceStreamRequest>("data: 'a'");
  RawCall call(server.channel(), "ReduceStream");
  call.Send(head).Send(piece);
  ASSERT_TRUE(Eventually([&] { return server.Metric("sumac_requests_in_flight") == 1; }));

  server.Signal(SIGTERM);
  EXPECT_EQ(watch.Receive(), "\x08\x02");
  EXPECT_TRUE(Eventually([&] { return server.channel()->GetState(false) != GRPC_CHANNEL_READY; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(400));
  EXPECT_OK(call.Send(piece).Close().Finish());
  EXPECT_EQ(server.Wait(), 0);
}

TEST(Shutdown, CallsThatOutlastTheDrainAreToldToTryAgain) {
  const TemporaryFolder root;
  TestServer server({"--drain-timeout=0.2", "--data-root", root.path()});
  RawCall endless(server.channel(), "Reduce");
  RawCall silent(server.channel(), "ReduceStream");
  endless.Send(EndlessJob(root)).Close();
  ASSERT_TRUE(Eventually([&] { return server.Metric("sumac_requests_in_flight") == 2; }));
  server.Signal(SIGTERM);
  EXPECT_THAT(endless.Finish(), Fails(StatusCode::kUnavailable, "shutting down"));
  EXPECT_THAT(silent.Finish(), Fails(StatusCode::kUnavailable, "shutting down"));
  EXPECT_EQ(server.Wait(), 0);
}

}  // namespace
}  // namespace sumac::e2e
