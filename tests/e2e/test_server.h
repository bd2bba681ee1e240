// A real server with a plain stub to it, and the calls that the tests share. The project's own
// client is not used: these tests also send what it never would.

#ifndef SUMAC_TESTS_E2E_TEST_SERVER_H_
#define SUMAC_TESTS_E2E_TEST_SERVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/grpcpp.h"
#include "proto/convert.h"
#include "sumac/v1/reducer.grpc.pb.h"
#include "tests/e2e/server_process.h"
#include "tests/status_matchers.h"

namespace sumac::e2e {

using ::absl::StatusCode;

inline constexpr int64_t kMiB = 1 << 20;
inline constexpr auto kInvalid = StatusCode::kInvalidArgument;

template <typename Message = v1::ReduceRequest>
Message Text(std::string_view text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// Its sum is 10.
v1::ReduceRequest SmallSum();

// The sum of `count` uint8 elements: without them, and with ones.
v1::ReduceRequest SumHead(int64_t count);
v1::ReduceRequest SumOfOnes(int64_t count);
// Ones in shared chunks, so that any number of them take little memory.
absl::Cord Ones(int64_t count);

// The elements of one result; none, and a failed test, if the call failed.
template <typename T>
std::vector<T> Elements(const absl::StatusOr<v1::ReduceResponse>& response, int index = 0) {
  EXPECT_TRUE(response.ok()) << response.status();
  if (!response.ok()) return {};
  const absl::Cord& data = response->results(index).data();
  std::vector<T> elements(data.size() / sizeof(T));
  CopyCordTo(data, reinterpret_cast<std::byte*>(elements.data()));
  return elements;
}

// The start of a .npy file, such as NpyHeader("<f4", "2, 3").
std::string NpyHeader(std::string_view type, std::string_view shape, bool fortran_order = false);

// Writes endless.npy: 256 GiB of zeros that take no disk, and minutes to reduce. Gives a request.
v1::ReduceRequest EndlessJob(const TemporaryFolder& data_root);

// Any method as a stream of bytes, which reads and writes only when the test says so.
class RawCall {
 public:
  // A `method` with no slash is one of ReducerService.
  RawCall(std::shared_ptr<grpc::Channel> channel, const std::string& method,
          grpc_compression_algorithm compression = GRPC_COMPRESS_NONE);
  ~RawCall();

  RawCall& Send(const google::protobuf::Message& message);
  RawCall& SendBytes(std::string_view bytes);
  RawCall& Close();
  void Cancel() { context_.TryCancel(); }
  // Nothing at the end of the replies.
  std::optional<std::string> Receive();
  // Discards the replies that are left. Does not close the sending side.
  absl::Status Finish();

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::string path_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream_;
  bool finished_ = false;
};

// Thread-safe, but for the methods of Process.
class TestServer : public ServerProcess {
 public:
  using Stub = v1::ReducerService::Stub;

  explicit TestServer(const std::vector<std::string>& flags = {},
                      const std::vector<std::string>& environment = {});

  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  // On a connection of its own, which buffers little of what is not read.
  std::shared_ptr<grpc::Channel> NewChannel() const;

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const std::type_identity_t<Request>& request, double seconds = 120,
                                const std::shared_ptr<grpc::Channel>& channel = nullptr) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() +
                         std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6)));
    Response response;
    Stub stub(channel == nullptr ? channel_ : channel);
    ABSL_RETURN_IF_ERROR(FromGrpcStatus((stub.*method)(&context, request, &response)));
    return response;
  }

  absl::StatusOr<v1::ReduceResponse> Reduce(const v1::ReduceRequest& request,
                                            double seconds = 120) const {
    return Call(&Stub::Reduce, request, seconds);
  }

  // Both send the tensor's `data` apart, in pieces whose sizes go round `cuts`. Stream puts the
  // results together again.
  absl::StatusOr<v1::ReduceResponse> Stream(v1::ReduceRequest request,
                                            const std::vector<int64_t>& cuts = {kMiB}) const;
  absl::StatusOr<v1::StoredTensorInfo> Put(const std::string& name, v1::Tensor tensor,
                                           std::string_view options = "",
                                           const std::vector<int64_t>& cuts = {kMiB}) const;

  // Whether health says SERVING.
  bool IsServing(const std::string& service = "") const;

  // Fails the test unless the server answers, and then holds nothing but stored tensors.
  void ExpectWell() const;

 private:
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace sumac::e2e

#endif  // SUMAC_TESTS_E2E_TEST_SERVER_H_
