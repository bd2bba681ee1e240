// sumac_caller TARGET: calls in a loop on several threads, with the C++ client, until its standard
// input ends. Then prints how many calls ended with each status, and one message of each.

#include <iostream>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/cpp/client.h"
#include "client/cpp/view.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const sumac::Client client({.target = argv[1]});
  const std::vector<float> x = {1, 2, 3, 4};
  const sumac::Request request = {.input = sumac::ViewOf(x, {4}).value(),
                                  .reduction = {.ops = {sumac::Op::kSum}}};
  std::mutex mutex;
  std::map<absl::StatusCode, std::pair<int64_t, std::string>> endings;
  std::vector<std::jthread> callers;
  for (const auto transport : {sumac::Transport::kOneMessage, sumac::Transport::kOneMessage,
                               sumac::Transport::kOneMessage, sumac::Transport::kStream}) {
    callers.emplace_back([&, transport](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const absl::Status status = client.Reduce(request, {.transport = transport}).status();
        if (!status.ok()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        const std::lock_guard lock(mutex);
        auto& [count, message] = endings[status.code()];
        if (count++ == 0) message = status.message();
      }
    });
  }
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  callers.clear();
  for (const auto& [code, ending] : endings) {
    std::cout << code << ' ' << ending.first << ' ' << ending.second << '\n';
  }
  return 0;
}
