// Reduce, ReduceBatch and ReduceStream: their answers, and their errors.

#include <random>

#include "google/protobuf/unknown_field_set.h"
#include "tests/e2e/test_server.h"

namespace sumac::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Stub = TestServer::Stub;

TEST(Reduce, AnswersSeveralOpsInTheirOrder) {
  const TestServer server;
  v1::ReduceRequest request = SmallSum();
  request.MergeFrom(Text("ops: [OP_ARGMAX, OP_MIN] axes: -2 keep_dims: true"));
  const auto response = server.Reduce(request);
  ASSERT_OK(response);
  EXPECT_THAT(Elements<float>(response, 0), ElementsAre(4, 6));
  EXPECT_THAT(response->results(0).values(), ElementsAre(4, 6));
  EXPECT_THAT(response->results(1).int_values(), ElementsAre(1, 1));
  EXPECT_THAT(response->results(2).shape(), ElementsAre(1, 2));
  EXPECT_EQ(response->device(), v1::DEVICE_CPU);
  EXPECT_GT(response->compute_seconds(), 0);
}

TEST(Reduce, TakesMessagesFarOverGrpcsDefaultLimit) {
  const TestServer server;
  const auto response = server.Reduce(SumOfOnes(48 * kMiB + 1));
  ASSERT_THAT(Elements<uint64_t>(response), ElementsAre(48 * kMiB + 1));
  EXPECT_EQ(response->results(0).uint_values_size(), 0);
  server.ExpectWell();
}

struct BadRequest {
  v1::ReduceRequest request;
  StatusCode code;
  std::string words;
};

std::vector<BadRequest> BadRequests() {
  auto sum = [](std::string_view tensor, std::string_view rest = "") {
    return Text(absl::StrCat("ops: OP_SUM tensor {", tensor, "} ", rest));
  };
  auto many = [](std::string_view entry, int count) {
    return absl::StrJoin(std::vector<std::string_view>(count, entry), " ");
  };
  const std::string one = "dtype: DTYPE_INT8 shape: 1 data: 'a' ";
  std::vector<BadRequest> bad = {
      {Text(absl::StrCat("tensor {", one, "}")), kInvalid, "ops is empty"},
      {Text("ops: OP_SUM"), kInvalid, "no input"},
      {sum(one, "ops: 99"), kInvalid, "ops has the unknown value 99"},
      {sum("dtype: 77"), kInvalid, "dtype has the unknown value 77"},
      {sum(one, "device: 9"), kInvalid, "device has the unknown value 9"},
      {sum(one, "axes: 1"), kInvalid, "axis 1"},
      {sum("dtype: DTYPE_INT8 shape: -3"), kInvalid, "-3"},
      {sum("dtype: DTYPE_INT8 shape: [4294967296, 4294967296]"), kInvalid, "overflows"},
      {sum(one + many("shape: 1", 32)), kInvalid, "rank 33"},
      {sum(one, many("ops: OP_MAX", 32)), kInvalid, "ops has 33"},
      {sum("dtype: DTYPE_INT8 shape: 2 data: 'a'"), kInvalid, "too few bytes"},
      {sum("dtype: DTYPE_INT8 shape: 2 data: 'abc'"), kInvalid, "too many bytes"},
      {sum(one + "values: 1"), kInvalid, "both data and"},
      {sum("dtype: DTYPE_INT8 int_values: 300"), kInvalid, "int_values[0] is 300"},
      {sum("dtype: DTYPE_INT8 values: 0.5"), kInvalid, "values[0] is 0.5"},
      {sum("dtype: DTYPE_COMPLEX64 data: '12345678'", "ops: OP_MAX"), kInvalid, "max"},
      {sum(one + "quantization { scale: -1 }"), kInvalid, "scale is -1"},
      {sum(one, "slices {}"), kInvalid, "slices"},
      {sum("dtype: DTYPE_INT8 shape: 2 data: 'zz'", "result_dtype: DTYPE_INT8"),
       StatusCode::kOutOfRange, "does not fit int8"},
      {sum("dtype: DTYPE_INT8 shape: [0, 1000000000000]", "axes: 0"),
       StatusCode::kResourceExhausted, "raise --"},
      {sum(one, "device: DEVICE_CUDA"), StatusCode::kFailedPrecondition, ""},
      {Text("ops: OP_SUM file { path: 'a.npy' }"), StatusCode::kFailedPrecondition, "--data-root"},
      {Text("ops: OP_SUM stored { name: 'absent' }"), StatusCode::kNotFound, "'absent'"},
  };
  bad.push_back({sum(one), kInvalid, "unknown field, number 90"});
  bad.back().request.mutable_unknown_fields()->AddVarint(90, 1);
  bad.push_back({sum(one), kInvalid, "unknown field, number 91"});
  bad.back().request.mutable_tensor()->mutable_quantization()->mutable_unknown_fields()->AddVarint(
      91, 1);
  return bad;
}

TEST(BadRequests, GetTheirCodeAndCauseFromEveryMethodAndTheServerGoesOn) {
  const TestServer server;
  v1::ReduceBatchRequest batch;
  const std::vector<BadRequest> all = BadRequests();
  for (const BadRequest& bad : all) {
    SCOPED_TRACE(bad.request.ShortDebugString());
    EXPECT_THAT(server.Reduce(bad.request), Fails(bad.code, bad.words));
    // A stream takes no lists of values at all.
    const v1::Tensor& tensor = bad.request.tensor();
    const bool has_list = tensor.values_size() + tensor.int_values_size() > 0;
    EXPECT_THAT(server.Stream(bad.request), Fails(bad.code, has_list ? "elements" : bad.words));
    *batch.add_requests() = bad.request;
    *batch.add_requests() = SmallSum();
  }
  const auto answers = server.Call(&Stub::ReduceBatch, batch);
  ASSERT_OK(answers);
  ASSERT_EQ(answers->items_size(), batch.requests_size());
  for (int i = 0; i < std::ssize(all); ++i) {
    EXPECT_EQ(answers->items(2 * i).code(), static_cast<int>(all[i].code));
    EXPECT_THAT(answers->items(2 * i).message(), HasSubstr(all[i].words));
    EXPECT_THAT(Elements<float>(answers->items(2 * i + 1).response()), ElementsAre(10));
  }
  server.ExpectWell();
}

TEST(BadRequests, BytesThatAreNoMessageAreRefusedByEveryMethod) {
  const TestServer server;
  const auto* service = v1::ReduceRequest::descriptor()->file()->service(0);
  for (int i = 0; i < service->method_count(); ++i) {
    const std::string method(service->method(i)->name());
    SCOPED_TRACE(method);
    auto send = [&](std::string_view bytes) {
      return RawCall(server.channel(), method).SendBytes(bytes).Close().Finish();
    };
    EXPECT_THAT(send("\x0a\x7f cut short"), Fails(kInvalid, "not a well-formed"));
    EXPECT_THAT(send("\xf8\x07\x01"), Fails(kInvalid, "unknown field, number 127"));
    EXPECT_THAT(RawCall(server.channel(), method).Close().Finish(),
                Fails(kInvalid, "without sending a request"));
  }
  server.ExpectWell();
}

TEST(BadRequests, DamagedMessagesNeverHarmTheServer) {
  const TestServer server({"--memory-limit=64MiB"});
  v1::ReduceBatchRequest batch;
  *batch.add_requests() = SmallSum();
  *batch.add_requests() = SumOfOnes(20);
  *batch.add_requests() = Text("ops: [OP_STD, OP_L2] stored { name: 'x' } slices { step: 2 }");
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) {
    std::string bytes = batch.SerializeAsString();
    for (int j = 0; j <= i % 3; ++j) bytes[random() % bytes.size()] = static_cast<char>(random());
    const absl::Status status = RawCall(server.channel(), "ReduceBatch").SendBytes(bytes).Finish();
    EXPECT_TRUE(status.ok() || status.code() == kInvalid) << status;
  }
  server.ExpectWell();
}

TEST(BadRequests, ALongValueDoesNotOverflowTheStatus) {
  const TestServer server;
  v1::ReduceRequest request = Text("ops: OP_SUM");
  for (int i = 0; i < 50'000; ++i) request.mutable_stored()->mutable_name()->append("é");
  EXPECT_THAT(server.Reduce(request), Fails(StatusCode::kNotFound, "no stored tensor"));
}

TEST(BadRequests, WhatIsTooLargeIsToldTheWayOut) {
  const TestServer server({"--max-message-size=1MiB", "--memory-limit=32MiB"});
  constexpr auto kExhausted = StatusCode::kResourceExhausted;
  EXPECT_THAT(server.Reduce(SumOfOnes(kMiB)), Fails(kExhausted, "ReduceStream"));
  EXPECT_THAT(server.Stream(SumOfOnes(2 * kMiB)), Fails(kExhausted, "--max-message-size"));

  v1::ReduceRequest each_alone = SumOfOnes(kMiB / 2);
  each_alone.set_noop_with_empty_axes(true);
  EXPECT_THAT(server.Reduce(each_alone), Fails(kExhausted, "ReduceStream"));
  EXPECT_EQ(Elements<uint64_t>(server.Stream(each_alone)), std::vector<uint64_t>(kMiB / 2, 1));

  // Refused on its first message alone.
  v1::ReduceStreamRequest never;
  *never.mutable_request() = SumHead(8 * kMiB);
  never.mutable_request()->set_noop_with_empty_axes(true);
  EXPECT_THAT(RawCall(server.channel(), "ReduceStream").Send(never).Finish(),
              Fails(kExhausted, "--memory-limit"));
  server.ExpectWell();
  EXPECT_EQ(server.Metric("sumac_requests_total", {"RESOURCE_EXHAUSTED"}), 4);
}

TEST(BadRequests, AMessageThatGrpcRefusesIsNotTakenForTheEndOfAPut) {
  const TestServer server({"--max-message-size=1MiB"});
  for (int i = 0; i < 30; ++i) {
    RawCall put(server.channel(), "PutTensor");
    put.Send(Text<v1::PutTensorRequest>("name: 'w' tensor { dtype: DTYPE_INT8 data: 'a' }"));
    EXPECT_THAT(put.Send(SumOfOnes(70 * kMiB)).Finish(),
                Fails(StatusCode::kResourceExhausted, "larger than max"));
  }
  server.ExpectWell();
  EXPECT_EQ(server.Metric("sumac_stored_bytes"), 0);
}

TEST(ReduceBatch, TakesFromNoItemsTo4096) {
  const TestServer server;
  v1::ReduceBatchRequest batch;
  EXPECT_EQ(server.Call(&Stub::ReduceBatch, batch)->items_size(), 0);
  for (int i = 0; i < 4096; ++i) *batch.add_requests() = SumOfOnes(i % 1000 == 0 ? 3 * kMiB : i);
  const auto answers = server.Call(&Stub::ReduceBatch, batch);
  ASSERT_OK(answers);
  for (int i = 0; i < 4096; ++i) {
    ASSERT_THAT(Elements<uint64_t>(answers->items(i).response()),
                ElementsAre(i % 1000 == 0 ? 3 * kMiB : i));
  }
  batch.add_requests();
  EXPECT_THAT(server.Call(&Stub::ReduceBatch, batch), Fails(kInvalid, "requests has 4097"));
  server.ExpectWell();
}

TEST(ReduceBatch, ItemsOfOneSizeEachGetTheirOwnAnswer) {
  const TestServer server;
  const std::vector<std::string> kinds = {
      "ops: OP_SUM tensor { dtype: DTYPE_UINT8 shape: [2, 2] }",
      "ops: OP_MAX tensor { dtype: DTYPE_UINT8 shape: [2, 2] }",
      "ops: OP_MAX axes: 0 tensor { dtype: DTYPE_INT16 shape: [1, 2] }",
      "ops: OP_SUM slices { start: 1 } tensor { dtype: DTYPE_UINT8 shape: 4 }",
      "ops: OP_SUM absolute: true tensor { dtype: DTYPE_INT8 shape: 4 }",
      "ops: OP_SUM result_dtype: DTYPE_INT8 tensor { dtype: DTYPE_UINT8 shape: 4 }",
      "ops: OP_SUM decoding { scale: 2 } tensor { dtype: DTYPE_UINT8 shape: 4 }",
      "ops: OP_SUM partial {} tensor { dtype: DTYPE_UINT8 shape: 4 }",
      "ops: OP_SUM tensor { dtype: DTYPE_UINT8 shape: 5 }",
      "ops: OP_SUM device: DEVICE_CUDA tensor { dtype: DTYPE_UINT8 shape: 4 }"};
  v1::ReduceBatchRequest batch;
  for (const std::string& kind : kinds) {
    for (const char* data : {"\1\2\3\4", "\4\1\1\1", "\2\2\2\7", "zzzz", "\5\1\2\1", "\1\2\3"}) {
      (*batch.add_requests() = Text(kind)).mutable_tensor()->set_data(data);
    }
  }
  const auto answers = server.Call(&Stub::ReduceBatch, batch);
  ASSERT_OK(answers);
  for (int i = 0; i < batch.requests_size(); ++i) {
    const auto alone = server.Call(&Stub::Reduce, batch.requests(i));
    const v1::ReduceBatchItem& item = answers->items(i);
    ASSERT_EQ(item.code(), static_cast<int>(alone.status().code())) << i;
    if (!alone.ok()) continue;
    EXPECT_EQ(item.response().results(0).SerializeAsString(), alone->results(0).SerializeAsString())
        << i;
  }
  server.ExpectWell();
}

TEST(ReduceBatch, AnItemThatWouldOverflowTheReplyFailsAlone) {
  const TestServer server({"--max-message-size=1MiB"});
  v1::ReduceRequest wide = SumOfOnes(100'000);
  wide.set_noop_with_empty_axes(true);
  v1::ReduceBatchRequest batch;
  for (const v1::ReduceRequest& request : {wide, wide, SmallSum()}) *batch.add_requests() = request;
  const auto answers = server.Call(&Stub::ReduceBatch, batch);
  ASSERT_OK(answers);
  EXPECT_EQ(answers->items(0).code(), grpc::OK);
  EXPECT_EQ(answers->items(1).code(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_EQ(answers->items(2).code(), grpc::OK);
}

TEST(ReduceStream, AShortLongOrDisorderedStreamIsInvalid) {
  const TestServer server;
  v1::ReduceStreamRequest head;
  *head.mutable_request() = SumHead(6);
  const auto piece = Text<v1::ReduceStreamRequest>("data: 'abcd'");
  v1::ReduceStreamRequest both = head;
  both.MergeFrom(piece);
  auto call = [&] { return RawCall(server.channel(), "ReduceStream"); };
  EXPECT_THAT(call().Send(head).Send(piece).Close().Finish(), Fails(kInvalid, "too few bytes"));
  EXPECT_THAT(call().Send(head).Send(piece).Send(piece).Finish(),
              Fails(kInvalid, "too many bytes"));
  EXPECT_THAT(call().Send(piece).Finish(), Fails(kInvalid, "first message"));
  EXPECT_THAT(call().Send(both).Finish(), Fails(kInvalid, "first message"));
  EXPECT_THAT(call().Send(head).Send(piece).Send(head).Finish(), Fails(kInvalid, "later message"));
  *head.mutable_request() = SumHead(4);
  EXPECT_THAT(call().Send(head).Send(piece).SendBytes("\x12\x7f").Close().Finish(),
              Fails(kInvalid, "not a well-formed"));
  server.ExpectWell();
}

TEST(ReduceStream, GivesResultsOfAnySizeInPieces) {
  const TestServer server;
  v1::ReduceRequest request = SumOfOnes(3 * kMiB + 5);
  request.MergeFrom(Text("ops: OP_MAX noop_with_empty_axes: true"));
  const auto response = server.Stream(request);
  EXPECT_TRUE(Elements<uint64_t>(response, 0) == std::vector<uint64_t>(3 * kMiB + 5, 1));
  EXPECT_TRUE(Elements<uint8_t>(response, 1) == std::vector<uint8_t>(3 * kMiB + 5, 1));

  EXPECT_THAT(Elements<uint64_t>(server.Stream(SumHead(0))), ElementsAre(0));
  request = SumHead(0);
  request.set_noop_with_empty_axes(true);
  EXPECT_THAT(Elements<uint64_t>(server.Stream(request)), ElementsAre());
  server.ExpectWell();
}

TEST(SameBits, WhetherSentWholeOrInPiecesStoredOrInAFile) {
  std::mt19937 random(2);
  std::vector<double> values(37 * 1001 * 11);
  for (double& value : values) value = std::normal_distribution<double>(3, 100)(random);
  const std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * 8);
  auto tensor = Text<v1::Tensor>("dtype: DTYPE_FLOAT64 shape: [37, 1001, 11]");
  tensor.set_data(bytes);
  const TemporaryFolder root;
  root.Write("x.npy", NpyHeader("<f8", "37, 1001, 11") + bytes);
  const TestServer server({"--data-root", root.path(), "--threads=3"});
  ASSERT_OK(server.Put("x", tensor, "", {7, 2'500'001, 4099}));

  for (const char* axes : {"", "axes: 0", "axes: 1", "axes: 2", "axes: [0, 2]"}) {
    SCOPED_TRACE(axes);
    v1::ReduceRequest request =
        Text(absl::StrCat("ops: [OP_SUM, OP_STD, OP_ARGMIN, OP_LOGSUMEXP, OP_L2] ", axes));
    *request.mutable_tensor() = tensor;
    const auto whole = server.Reduce(request);
    ASSERT_OK(whole);
    auto expect_same = [&](const absl::StatusOr<v1::ReduceResponse>& other, const char* way) {
      for (int i = 0; i < request.ops_size(); ++i) {
        EXPECT_TRUE(Elements<uint64_t>(other, i) == Elements<uint64_t>(whole, i)) << way << i;
      }
    };
    expect_same(server.Stream(request), "in pieces of 1 MiB");
    expect_same(server.Stream(request, {1, 0, 3, 70'001, 13, 262'143}), "in odd pieces");
    expect_same(server.Stream(request, {100 * kMiB}), "in one piece");
    request.mutable_stored()->set_name("x");
    expect_same(server.Reduce(request), "stored");
    expect_same(server.Stream(request), "stored, streamed back");
    request.mutable_file()->set_path("x.npy");
    expect_same(server.Reduce(request), "in a file");

    request.clear_ops();
    request.add_ops(v1::OP_STD);
    EXPECT_TRUE(Elements<uint64_t>(server.Stream(request)) == Elements<uint64_t>(whole, 1));
  }
  server.ExpectWell();
}

}  // namespace
}  // namespace sumac::e2e
