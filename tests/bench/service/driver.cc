// The one client of the service benchmark. It has the same server sum the same float32 tensor over
// and over, and checks every answer. run.py sends it one trial a line:
//
//   WAY BYTES CALLERS SECONDS sum|count TARGET...
//
// and it answers with the number of calls, the warm-up's too, and the timed calls in a second. The
// callers are threads that block, and share one connection to each target. `count` is for servers
// that reply with the number of bytes. Its one argument is the folder for the way "file".

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <numeric>
#include <random>
#include <sstream>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/client.h"
#include "client/cpp/view.h"
#include "core/backend/job.h"
#include "core/formats/npy_writer.h"
#include "grpcpp/grpcpp.h"
#include "proto/convert.h"
#include "sumac/v1/reducer.grpc.pb.h"
#include "tests/bench/service/sockets.h"

namespace sumac::bench {
namespace {

constexpr int64_t kItemBytes = 1024;

struct Trial {
  std::string way;
  int64_t bytes = 0;
  int callers = 0;
  double seconds = 0;
  bool counts = false;
  std::vector<std::string> targets;
};

// Makes one call, and checks its answer.
using Caller = std::function<absl::Status()>;

template <typename T>
std::string BytesOf(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

absl::Status CheckAnswer(const absl::Cord& given, const std::string& expected) {
  return given == expected ? absl::OkStatus() : absl::DataLossError("the answer is wrong");
}

absl::Status CheckAnswer(const v1::ReduceResponse& response, const std::string& expected) {
  return CheckAnswer(response.results().empty() ? absl::Cord() : response.results(0).data(),
                     expected);
}

// Lends the elements to gRPC, so that the client copies nothing.
absl::Cord Lend(std::span<const float> elements) {
  return absl::MakeCordFromExternal(
      {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()}, [] {});
}

v1::ReduceRequest SumRequest() {
  v1::ReduceRequest request;
  request.add_ops(v1::OP_SUM);
  return request;
}

v1::ReduceRequest SumRequest(std::span<const float> elements) {
  v1::ReduceRequest request = SumRequest();
  SpecToProto({DType::kFloat32, {std::ssize(elements)}}, *request.mutable_tensor());
  request.mutable_tensor()->set_data(Lend(elements));
  return request;
}

// Small integers, whose sum is exact in any order.
struct Input {
  explicit Input(int64_t bytes) : elements(bytes / sizeof(float)) {
    std::minstd_rand random(1);
    for (float& element : elements) element = static_cast<float>(random() % 15) - 7;
    sum = SumOf(elements);
  }

  static std::string SumOf(std::span<const float> elements) {
    return BytesOf(static_cast<float>(std::accumulate(elements.begin(), elements.end(), 0.0)));
  }

  std::vector<float> elements;
  std::string sum;
  bool stored = false;
  bool written = false;
};

struct Server {
  explicit Server(const std::string& target)
      : stub(grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), {})),
        client({.target = target}) {}

  v1::ReducerService::Stub stub;
  Client client;
  int socket = -1;
};

Caller OverTcp(int socket, std::span<const float> elements) {
  return [=] {
    const auto size = static_cast<int64_t>(elements.size_bytes());
    int64_t count = 0;
    const bool done = Send(socket, &size, sizeof(size)) && Send(socket, elements.data(), size) &&
                      Receive(socket, &count, sizeof(count));
    return done && count == size ? absl::OkStatus() : absl::DataLossError("bytes were lost");
  };
}

Caller InOneMessage(Server& server, v1::ReduceRequest request, std::string expected) {
  return [&server, request = std::move(request), expected = std::move(expected)]() -> absl::Status {
    grpc::ClientContext context;
    v1::ReduceResponse response;
    ABSL_RETURN_IF_ERROR(FromGrpcStatus(server.stub.Reduce(&context, request, &response)));
    return CheckAnswer(response, expected);
  };
}

Caller InStream(Server& server, std::span<const float> elements, std::string expected) {
  return [&server, elements, expected = std::move(expected)]() -> absl::Status {
    grpc::ClientContext context;
    const auto stream = server.stub.ReduceStream(&context);
    v1::ReduceStreamRequest message;
    *message.mutable_request() = SumRequest(elements);
    message.mutable_request()->mutable_tensor()->clear_data();
    for (std::span<const float> rest = elements; stream->Write(message) && !rest.empty();) {
      const size_t count = std::min(rest.size(), kPieceBytes / sizeof(float));
      message.clear_request();
      message.set_data(Lend(rest.first(count)));
      rest = rest.subspan(count);
    }
    stream->WritesDone();
    absl::Cord answer;
    for (v1::ReduceStreamResponse reply; stream->Read(&reply);) answer.Append(reply.data());
    ABSL_RETURN_IF_ERROR(FromGrpcStatus(stream->Finish()));
    return CheckAnswer(answer, expected);
  };
}

Caller InBatch(Server& server, std::span<const float> elements) {
  constexpr size_t kItem = kItemBytes / sizeof(float);
  v1::ReduceBatchRequest batch;
  std::vector<std::string> sums;
  for (; elements.size() >= kItem; elements = elements.subspan(kItem)) {
    *batch.add_requests() = SumRequest(elements.first(kItem));
    sums.push_back(Input::SumOf(elements.first(kItem)));
  }
  return [&server, batch = std::move(batch), sums = std::move(sums)]() -> absl::Status {
    grpc::ClientContext context;
    v1::ReduceBatchResponse response;
    ABSL_RETURN_IF_ERROR(FromGrpcStatus(server.stub.ReduceBatch(&context, batch, &response)));
    if (response.items_size() != std::ssize(sums)) return absl::DataLossError("items were lost");
    for (int i = 0; i < response.items_size(); ++i) {
      ABSL_RETURN_IF_ERROR(CheckAnswer(response.items(i).response(), sums[i]));
    }
    return absl::OkStatus();
  };
}

Caller ThroughLibrary(Server& server, const TensorView& view, std::string expected) {
  return [&server, view, expected = std::move(expected)]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Outcome outcome,
                          server.client.Reduce({.input = view, .reduction = {.ops = {Op::kSum}}}));
    return CheckAnswer(ToCord(std::move(outcome.results[0].data)), expected);
  };
}

// Keeps inputs and connections from one trial to the next.
class Driver {
 public:
  explicit Driver(std::string folder) : folder_(std::move(folder)) {}

  absl::Status Run(const Trial& trial) {
    std::vector<Caller> callers(trial.callers);
    for (size_t i = 0; i < callers.size(); ++i) {
      ABSL_ASSIGN_OR_RETURN(callers[i], MakeCaller(trial, trial.targets[i % trial.targets.size()]));
    }
    // A server that has stood idle has to fault its memory in again.
    ABSL_ASSIGN_OR_RETURN(const int64_t warm_up, Repeat(callers, trial.seconds / 8));
    const Clock::time_point start = Clock::now();
    ABSL_ASSIGN_OR_RETURN(const int64_t calls, Repeat(callers, trial.seconds));
    const double rate = static_cast<double>(calls) / Seconds(Clock::now() - start);
    std::cout << warm_up + calls << ' ' << rate << std::endl;
    return absl::OkStatus();
  }

 private:
  // Has each caller call at least once, and on until `seconds` have passed. Gives the calls made.
  static absl::StatusOr<int64_t> Repeat(std::span<const Caller> callers, double seconds) {
    const Clock::time_point start = Clock::now();
    std::vector<absl::Status> statuses(callers.size());
    std::atomic<int64_t> calls = 0;
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < callers.size(); ++i) {
      threads.emplace_back([&, i] {
        do {
          statuses[i] = callers[i]();
          ++calls;
        } while (statuses[i].ok() && Seconds(Clock::now() - start) < seconds);
      });
    }
    threads.clear();
    for (const absl::Status& status : statuses) ABSL_RETURN_IF_ERROR(status);
    return calls.load();
  }

  absl::StatusOr<Caller> MakeCaller(const Trial& trial, const std::string& target) {
    Server& server = servers_.try_emplace(target, target).first->second;
    Input& input = inputs_.try_emplace(trial.bytes, trial.bytes).first->second;
    const std::span<const float> elements = input.elements;
    const std::string expected = trial.counts ? BytesOf(trial.bytes) : input.sum;
    ABSL_ASSIGN_OR_RETURN(const TensorView view, ViewOf(elements, {std::ssize(elements)}));
    if (trial.way == "message") return InOneMessage(server, SumRequest(elements), expected);
    if (trial.way == "stream") return InStream(server, elements, expected);
    if (trial.way == "batch") return InBatch(server, elements);
    if (trial.way == "library") return ThroughLibrary(server, view, expected);
    if (trial.way == "tcp") {
      if (server.socket < 0) {
        server.socket = OpenSocket();
        const sockaddr_in address = Loopback(std::stoi(target.substr(target.rfind(':') + 1)));
        if (connect(server.socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address))) {
          return absl::ErrnoToStatus(errno, "connect");
        }
      }
      return OverTcp(server.socket, elements);
    }

    const std::string name = absl::StrCat(trial.bytes, ".npy");
    v1::ReduceRequest request = SumRequest();
    if (trial.way == "stored") {
      if (!std::exchange(input.stored, true)) {
        ABSL_RETURN_IF_ERROR(server.client.Put(name, view).status());
      }
      request.mutable_stored()->set_name(name);
    } else if (trial.way == "file") {
      if (!std::exchange(input.written, true)) {
        ABSL_ASSIGN_OR_RETURN(Buffer copy, Buffer::CopyOf(std::as_bytes(elements)));
        ABSL_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(folder_ + "/" + name));
        ABSL_RETURN_IF_ERROR(WriteNpy({view.spec, std::move(copy)}, file));
        ABSL_RETURN_IF_ERROR(OutputFile::Commit({&file, 1}));
      }
      request.mutable_file()->set_path(name);
    } else {
      return absl::InvalidArgumentError("there is no such way");
    }
    return InOneMessage(server, std::move(request), expected);
  }

  const std::string folder_;
  std::map<int64_t, Input> inputs_;
  std::map<std::string, Server> servers_;
};

int Main(const char* folder) {
  Driver driver(folder);
  for (std::string line; std::getline(std::cin, line);) {
    Trial trial;
    std::string answer;
    std::istringstream words(line);
    words >> trial.way >> trial.bytes >> trial.callers >> trial.seconds >> answer;
    trial.counts = answer == "count";
    for (std::string target; words >> target;) trial.targets.push_back(target);
    const absl::Status status =
        trial.targets.empty() ? absl::InvalidArgumentError("no target") : driver.Run(trial);
    if (!status.ok()) {
      std::cerr << "the trial '" << line << "' failed: " << status << '\n';
      return 1;
    }
  }
  return 0;
}

}  // namespace
}  // namespace sumac::bench

int main(int argc, char** argv) { return sumac::bench::Main(argc > 1 ? argv[1] : "."); }
