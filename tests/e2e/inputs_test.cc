// Inputs that the server already has: stored tensors and files, and slices of them.

#include <atomic>
#include <numeric>
#include <thread>

#include "tests/e2e/test_server.h"

namespace sumac::e2e {
namespace {

using ::testing::ElementsAre;
using Stub = TestServer::Stub;

v1::Tensor OnesTensor(int64_t count) { return SumOfOnes(count).tensor(); }

v1::ReduceRequest SumOfStored(std::string_view name) {
  return Text(absl::StrCat("ops: OP_SUM stored { name: '", name, "' }"));
}

absl::Status Delete(const TestServer& server, std::string_view name) {
  v1::DeleteTensorRequest request;
  request.set_name(name);
  return server.Call(&Stub::DeleteTensor, request).status();
}

TEST(Store, KeepsATensorUntilItIsReplacedOrDeleted) {
  const TestServer server;
  const auto first = server.Put("w", OnesTensor(9 * kMiB), "", {3 * kMiB});
  ASSERT_OK(first);
  EXPECT_THAT(first->shape(), ElementsAre(9 * kMiB));
  EXPECT_EQ(first->device(), v1::DEVICE_CPU);
  EXPECT_EQ(server.Metric("sumac_stored_bytes"), 9 * kMiB);
  v1::ReduceRequest of_first = SumOfStored("w");
  of_first.mutable_stored()->set_version(first->version());
  EXPECT_THAT(Elements<uint64_t>(server.Reduce(of_first)), ElementsAre(9 * kMiB));

  EXPECT_THAT(server.Put("w", OnesTensor(5)), Fails(StatusCode::kAlreadyExists, "overwrite"));
  ASSERT_OK(server.Put("w", SmallSum().tensor(), "overwrite: true"));
  EXPECT_THAT(server.Reduce(of_first), Fails(StatusCode::kFailedPrecondition, first->version()));
  EXPECT_THAT(Elements<float>(server.Reduce(SumOfStored("w"))), ElementsAre(10));

  EXPECT_OK(Delete(server, "w"));
  EXPECT_THAT(Delete(server, "w"), Fails(StatusCode::kNotFound, "'w'"));
  EXPECT_EQ(server.Metric("sumac_stored_bytes"), 0);
  server.ExpectWell();
}

TEST(Store, APutAppearsWholeOrNotAtAll) {
  const TestServer server;
  ASSERT_OK(server.Put("w", OnesTensor(3)));
  const auto head = Text<v1::PutTensorRequest>(
      "name: 'w' overwrite: true tensor { dtype: DTYPE_UINT8 shape: 4 }");
  const auto half = Text<v1::PutTensorRequest>("data: 'ab'");
  auto put = [&] { return RawCall(server.channel(), "PutTensor"); };
  EXPECT_THAT(put().Send(head).Send(half).Close().Finish(), Fails(kInvalid, "too few"));
  EXPECT_THAT(put().Send(head).Send(half).Send(half).Send(half).Finish(),
              Fails(kInvalid, "too many"));
  EXPECT_THAT(put().Send(half).Finish(), Fails(kInvalid, "first message"));
  EXPECT_THAT(put().Send(head).Send(head).Finish(), Fails(kInvalid, "later message"));
  for (int i = 0; i < 20; ++i) {
    // All its bytes arrive, but the caller gives up in place of closing.
    RawCall given_up = put();
    given_up.Send(head).Send(half).Send(half);
    EXPECT_THAT(Elements<uint64_t>(server.Reduce(SumOfStored("w"))), ElementsAre(3));
  }
  server.ExpectWell();
  EXPECT_THAT(Elements<uint64_t>(server.Reduce(SumOfStored("w"))), ElementsAre(3));
  EXPECT_EQ(server.Metric("sumac_stored_bytes"), 3);
}

TEST(Store, ABadPutIsNamed) {
  const TestServer server;
  EXPECT_THAT(server.Put("", OnesTensor(1)), Fails(kInvalid, "name has 0 bytes"));
  EXPECT_THAT(server.Put("w", OnesTensor(1), "ttl_seconds: -1"), Fails(kInvalid, "ttl_seconds"));
  EXPECT_THAT(server.Put("w", OnesTensor(1), "ttl_seconds: nan"), Fails(kInvalid, "ttl_seconds"));
  EXPECT_THAT(server.Put("w", OnesTensor(1), "device: DEVICE_CUDA"),
              Fails(StatusCode::kFailedPrecondition, ""));
  EXPECT_THAT(server.Put("w", SumHead(INT64_MAX).tensor()),
              Fails(StatusCode::kResourceExhausted, "store is full"));
  server.ExpectWell();
}

TEST(Store, AFullStoreRefusesAndEvictsNothing) {
  const TestServer server({"--memory-limit=16MiB"});
  ASSERT_OK(server.Put("a", OnesTensor(8 * kMiB)));
  EXPECT_THAT(server.Put("b", OnesTensor(1)),
              Fails(StatusCode::kResourceExhausted, "--store-limit"));
  EXPECT_THAT(Elements<uint64_t>(server.Reduce(SumOfStored("a"))), ElementsAre(8 * kMiB));
  EXPECT_THAT(server.Reduce(SumOfOnes(9 * kMiB)),
              Fails(StatusCode::kResourceExhausted, "stored tensors take"));
  ASSERT_OK(Delete(server, "a"));
  EXPECT_OK(server.Put("b", OnesTensor(8 * kMiB)));
}

TEST(Store, FreesATensorWhoseTimeIsUp) {
  const TestServer server;
  EXPECT_GT(server.Put("kept", OnesTensor(7), "ttl_seconds: 1e300")->expires_in_seconds(), 1e9);
  ASSERT_OK(server.Put("brief", OnesTensor(kMiB), "ttl_seconds: 0.05"));
  EXPECT_TRUE(Eventually([&] { return server.Metric("sumac_stored_bytes") == 7; }));
  EXPECT_THAT(server.Reduce(SumOfStored("brief")), Fails(StatusCode::kNotFound, "expired"));
}

TEST(Store, ListsEveryTensorOnceAcrossPages) {
  const TestServer server;
  for (const char* name : {"e", "b", "d", "a", "c"})
    ASSERT_TRUE(server.Put(name, OnesTensor(2)).ok());
  auto request = Text<v1::ListTensorsRequest>("page_size: 2");
  std::string names;
  do {
    const auto page = server.Call(&Stub::ListTensors, request);
    ASSERT_OK(page);
    for (const v1::StoredTensorInfo& info : page->tensors()) names += info.name();
    ASSERT_OK(Delete(server, page->tensors(0).name()));
    names += '|';
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  EXPECT_EQ(names, "ab|cd|e|");
  request.set_page_token("made up");
  EXPECT_THAT(server.Call(&Stub::ListTensors, request), Fails(kInvalid, "page_token"));
}

TEST(Store, ReplacingOrDeletingDisturbsNoReduction) {
  const TestServer server;
  ASSERT_OK(server.Put("w", OnesTensor(4 * kMiB)));
  std::atomic<int> answered = 0;
  const std::jthread reducer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto response = server.Reduce(Text("ops: [OP_MEAN, OP_STD] stored { name: 'w' }"));
      if (absl::IsNotFound(response.status())) continue;
      EXPECT_THAT(Elements<double>(response), ElementsAre(1));
      ++answered;
    }
  });
  for (int i = 0; i < 12 || answered < 5; ++i) {
    if (i % 3 == 0) {
      EXPECT_OK(Delete(server, "w"));
    }
    ASSERT_OK(server.Put("w", OnesTensor(4 * kMiB + i), "overwrite: true"));
  }
}

// A data root with the numbers 0 to 11 as int8 of shape [3, 4], in both orders.
class Files : public ::testing::Test {
 protected:
  Files() {
    std::iota(numbers_.begin(), numbers_.end(), 0);
    folder_.Write("root/c.npy", NpyHeader("|i1", "3, 4") + numbers_);
    folder_.Write("root/f.npy", NpyHeader("|i1", "2, 3, 2", true) + numbers_);
    server_.emplace(std::vector<std::string>{"--data-root", folder_.path() / "root"});
  }

  absl::Status Sum(std::string_view file) const {
    return server_->Reduce(Text(absl::StrCat("ops: OP_SUM file {", file, "}"))).status();
  }

  std::string numbers_ = std::string(12, 0);
  TemporaryFolder folder_;
  std::optional<TestServer> server_;
};

TEST_F(Files, SlicesSelectAlikeFromAFileAndFromTheStore) {
  auto tensor = Text<v1::Tensor>("dtype: DTYPE_INT8 shape: [3, 4]");
  tensor.set_data(numbers_);
  ASSERT_OK(server_->Put("c", tensor));
  for (const char* input : {"file { path: 'c.npy' }", "stored { name: 'c' }"}) {
    v1::ReduceRequest request = Text(absl::StrCat(
        input, " ops: [OP_SUM, OP_ARGMAX] axes: 1 slices { start: -2 } slices { step: 2 }"));
    EXPECT_THAT(Elements<int64_t>(server_->Reduce(request), 0), ElementsAre(4 + 6, 8 + 10));
    EXPECT_THAT(Elements<int64_t>(server_->Stream(request), 1), ElementsAre(1, 1));
    request.mutable_slices(1)->set_step(0);
    EXPECT_THAT(server_->Reduce(request), Fails(kInvalid, "step"));
  }
  server_->ExpectWell();
}

TEST_F(Files, FortranOrderGivesRowMajorResults) {
  // The element at [i, j, k] is i + 2j + 6k.
  const auto response = server_->Reduce(Text("ops: OP_MIN axes: 2 file { path: 'f.npy' }"));
  ASSERT_THAT(Elements<int8_t>(response), ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_THAT(response->results(0).shape(), ElementsAre(2, 3));
  server_->ExpectWell();
}

TEST_F(Files, AMemberThatCannotBeReadFailsAlone) {
  const std::string header = R"({"good":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},)"
                             R"("odd":{"dtype":"F6_E3M2","shape":[1],"data_offsets":[2,3]}})";
  std::string size(8, 0);
  size[0] = static_cast<char>(header.size());
  folder_.Write("root/m.safetensors", size + header + "\1\2\3");
  const auto described =
      server_->Call(&Stub::DescribeFile, Text<v1::DescribeFileRequest>("path: 'm.safetensors'"));
  ASSERT_OK(described);
  ASSERT_EQ(described->tensors_size(), 2);
  EXPECT_EQ(described->tensors(0).name(), "good");
  EXPECT_EQ(described->tensors(0).dtype(), v1::DTYPE_UINT8);
  EXPECT_THAT(described->tensors(0).shape(), ElementsAre(2));
  EXPECT_THAT(described->tensors(1).unreadable_reason(), ::testing::HasSubstr("F6_E3M2"));
  EXPECT_OK(Sum("path: 'm.safetensors' name: 'good'"));
  EXPECT_THAT(Sum("path: 'm.safetensors' name: 'odd'"), Fails(kInvalid, "F6_E3M2"));
  EXPECT_THAT(Sum("path: 'm.safetensors' name: 'absent'"), Fails(StatusCode::kNotFound, "absent"));
}

TEST_F(Files, AMissingDamagedOrOutsideFileIsNamed) {
  folder_.Write("root/cut.npy", NpyHeader("|i1", "3, 4") + "short");
  const auto outside = folder_.Write("outside.npy", NpyHeader("|i1", "12") + numbers_);
  std::filesystem::create_symlink(outside, folder_.path() / "root/link.npy");
  for (const auto& [path, code] : std::vector<std::pair<std::string, StatusCode>>{
           {"absent.npy", StatusCode::kNotFound},
           {"cut.npy", kInvalid},
           {"../outside.npy", StatusCode::kPermissionDenied},
           {"link.npy", StatusCode::kPermissionDenied},
           {outside, StatusCode::kPermissionDenied}}) {
    const std::string field = absl::StrCat("path: '", path, "'");
    EXPECT_THAT(Sum(field), Fails(code, path));
    EXPECT_THAT(server_->Call(&Stub::DescribeFile, Text<v1::DescribeFileRequest>(field)),
                Fails(code, path));
  }
  server_->ExpectWell();
}

TEST_F(Files, DataAfterAFileRequestIsInvalid) {
  v1::ReduceStreamRequest head;
  *head.mutable_request() = EndlessJob(folder_);
  std::filesystem::rename(folder_.path() / "endless.npy", folder_.path() / "root/endless.npy");
  EXPECT_THAT(RawCall(server_->channel(), "ReduceStream")
                  .Send(head)
                  .Send(Text<v1::ReduceStreamRequest>("data: 'a'"))
                  .Finish(),
              Fails(kInvalid, "takes no data"));
  server_->ExpectWell();
}

}  // namespace
}  // namespace sumac::e2e
