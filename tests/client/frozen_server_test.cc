// The C++ client against a server that has stopped reading, so that the socket between them fills.

#include <chrono>
#include <csignal>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include "client/cpp/client.h"
#include "client/cpp/view.h"
#include "gtest/gtest.h"
#include "tests/client/sources.h"
#include "tests/e2e/server_process.h"

namespace sumac {
namespace {

using ::absl::StatusCode;

// 64 MiB: more than a socket holds, and less than the server's window.
constexpr int64_t kElements = 8 << 20;
// Time enough to fill the socket.
constexpr auto kWhile = std::chrono::milliseconds(500);

absl::StatusOr<Outcome> Sum(const Client& client, int64_t elements, const CallOptions& options) {
  return client.Reduce({.input = Counting({elements}), .reduction = {.ops = {Op::kSum}}}, options);
}

struct Upload {
  std::string name;
  std::function<absl::Status(const Client&, CallOptions)> run;
};

void PrintTo(const Upload& upload, std::ostream* out) { *out << upload.name; }

Upload SumIn(std::string name, Transport transport) {
  return {std::move(name), [transport](const Client& client, CallOptions options) {
            options.transport = transport;
            return Sum(client, kElements, options).status();
          }};
}

Upload Put() {
  return {"Put", [](const Client& client, const CallOptions& options) {
            return client.Put("x", Counting({kElements}), {}, options).status();
          }};
}

class FrozenServerTest : public testing::TestWithParam<Upload> {
 protected:
  void SetUp() override {
    // The client learns the server's window and its message limit.
    ASSERT_EQ(Sum(client_, 1 << 20, {}).status(), absl::OkStatus());
    server_.Signal(SIGSTOP);
  }

  void TearDown() override { server_.Signal(SIGCONT); }

  void ExpectNoHarmOnceItThaws() {
    server_.Signal(SIGCONT);
    EXPECT_EQ(ElementsOf<int64_t>(Sum(client_, 4, {}).value().results[0]).value()[0], 6);
    EXPECT_TRUE(server_.WaitUntilIdle());
    EXPECT_TRUE(client_.List().value().empty());
  }

  e2e::ServerProcess server_{{"--stream-window=256MiB"}};
  Client client_{{.target = server_.target()}};
};

TEST_P(FrozenServerTest, ATimeoutEndsTheCallAndThoseBehindIt) {
  std::string peer;
  EXPECT_EQ(GetParam().run(client_, {.timeout = kWhile, .peer = &peer}).code(),
            StatusCode::kDeadlineExceeded);
  const CallOptions brief = {.timeout = std::chrono::milliseconds(20)};
  EXPECT_EQ(Sum(client_, 4, brief).status().code(), StatusCode::kDeadlineExceeded);
  EXPECT_EQ(client_.IsServing(brief).status().code(), StatusCode::kDeadlineExceeded);
  peer = "the caller's again";
  ExpectNoHarmOnceItThaws();
  EXPECT_EQ(peer, "the caller's again");
}

TEST_P(FrozenServerTest, AStopEndsTheCall) {
  std::stop_source stop;
  const std::jthread stopper([&stop] {
    std::this_thread::sleep_for(kWhile);
    stop.request_stop();
  });
  EXPECT_EQ(GetParam().run(client_, {.stop = stop.get_token()}).code(), StatusCode::kCancelled);
  ExpectNoHarmOnceItThaws();
}

TEST_P(FrozenServerTest, TheClientCanBeDestroyedMeanwhile) {
  EXPECT_EQ(GetParam().run(client_, {.timeout = kWhile}).code(), StatusCode::kDeadlineExceeded);
  client_ = Client({.target = server_.target()});
  ExpectNoHarmOnceItThaws();
}

INSTANTIATE_TEST_SUITE_P(Each, FrozenServerTest,
                         testing::Values(SumIn("Stream", Transport::kStream),
                                         SumIn("OneMessage", Transport::kOneMessage), Put()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sumac
