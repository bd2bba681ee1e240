// Sumac's side of the kernel benchmark: the engine, and a loop that only reads the same memory.
// With a number of threads for its argument it speaks the protocol of workers.py. With none it
// prints the shapes, as the table that cases.py reads.

#include <fstream>
#include <iostream>
#include <latch>

#include "absl/strings/str_join.h"
#include "core/engine/engine.h"
#include "core/engine/machine.h"
#include "tests/bench/shapes.h"

namespace sumac::bench {
namespace {

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
uint64_t ReadAll(const uint64_t* words, int64_t count) {
  constexpr int kAtOnce = 16;
  uint64_t seen[kAtOnce] = {};
  for (int64_t i = 0; i + kAtOnce <= count; i += kAtOnce) {
#pragma GCC unroll 16
    for (int k = 0; k < kAtOnce; ++k) seen[k] |= words[i + k];
  }
  uint64_t all = 0;
  for (const uint64_t word : seen) all |= word;
  return all;
}

void Keep(uint64_t value) { asm volatile("" : : "r"(value) : "memory"); }

std::vector<int64_t> ReadList() {
  size_t count = 0;
  std::cin >> count;
  std::vector<int64_t> list(count);
  for (int64_t& item : list) std::cin >> item;
  return list;
}

class Worker {
 public:
  explicit Worker(int threads)
      : engine_(Engine::Create({.threads = threads, .cuda = CudaMode::kOff}).value()) {}

  void Serve() {
    std::cout << engine_->simd_target() << '\n';
    // Reading flushes the reply to the command before.
    for (std::string command; std::cin >> command;) {
      if (command == "load") Load();
      if (command == "drop") Drop();
      if (command == "reduce") Time([this] { Reduce(); });
      if (command == "read") Time([this] { Read(); });
      if (command == "save") Save();
    }
  }

 private:
  void Load() {
    std::string op;
    std::string dtype;
    std::cin >> op >> dtype;
    const std::vector<int64_t> shape = ReadList();
    spec_ = {ParseDType(dtype).value(), {shape.begin(), shape.end()}};
    reduction_ = {{ParseOp(op).value()}, ReadList()};
    input_ = Buffer::Allocate(spec_.bytes()).value();
    std::ifstream("input", std::ios::binary)
        .read(reinterpret_cast<char*>(input_.data()), input_.size());
    std::cout << "ok\n";
  }

  void Drop() {
    input_ = {};
    ReturnFreedMemory();
    std::cout << "ok\n";
  }

  void Save() {
    const Tensor result = std::move(Reduce().results[0]);
    std::ofstream("result", std::ios::binary)
        .write(reinterpret_cast<const char*>(result.data.data()), result.data.size());
    std::cout << DTypeName(result.spec.dtype) << '\n';
  }

  template <class Work>
  static void Time(Work work) {
    size_t count = 0;
    std::cin >> count;
    std::vector<double> times(count);
    for (double& time : times) {
      const auto start = Clock::now();
      work();
      time = Seconds(Clock::now() - start);
    }
    std::cout << absl::StrJoin(times, " ") << '\n';
  }

  Outcome Reduce() {
    return engine_
        ->Reduce(MakePlan(spec_, reduction_).value(), std::make_shared<MemorySource>(input_.span()))
        .value();
  }

  // An equal share on each worker, or all on this thread if there is but one.
  void Read() {
    const auto* words = reinterpret_cast<const uint64_t*>(input_.data());
    const int threads = engine_->threads();
    const int64_t share = input_.size() / 8 / threads;
    if (threads == 1) return Keep(ReadAll(words, share));
    auto done = std::make_shared<std::latch>(threads);
    for (int i = 0; i < threads; ++i) {
      engine_->Post([=] {
        Keep(ReadAll(words + i * share, share));
        done->count_down();
      });
    }
    done->wait();
  }

  std::unique_ptr<Engine> engine_;
  TensorSpec spec_;
  Reduction reduction_;
  Buffer input_;
};

void PrintShapes() {
  std::cout << "name\top\tdtype\tshape\taxes\n";
  for (const auto& [prefix, shapes] : {std::pair("", BenchShapes()), {"odd_", OtherShapes()}}) {
    for (const BenchShape& shape : shapes) {
      std::cout << prefix << shape.name << '\t' << OpName(shape.op) << '\t'
                << DTypeName(shape.dtype) << '\t' << absl::StrJoin(shape.shape, ",") << '\t'
                << absl::StrJoin(shape.axes, ",") << '\n';
    }
  }
}

}  // namespace
}  // namespace sumac::bench

int main(int argc, char** argv) {
  if (argc < 2) {
    sumac::bench::PrintShapes();
    return 0;
  }
  // As the server does by default.
  sumac::KeepFreedMemory(sumac::UsableMemory() / 8);
  sumac::bench::Worker(std::stoi(argv[1])).Serve();
  return 0;
}
