#include "tests/e2e/server_process.h"

#include <arpa/inet.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

namespace sumac::e2e {
namespace {

int MemoryFile(std::string_view content = "") {
  const int file = memfd_create("sumac-test", MFD_CLOEXEC);
  if (file < 0 || pwrite(file, content.data(), content.size(), 0) != std::ssize(content)) {
    throw std::runtime_error("cannot make a file in memory");
  }
  return file;
}

std::string Content(int file) {
  std::ostringstream content;
  content << std::ifstream(absl::StrCat("/proc/self/fd/", file)).rdbuf();
  return content.str();
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> ServerCommand(const std::vector<std::string>& flags) {
  std::vector<std::string> command = {BuiltProgram("sumac-server"), "--listen=127.0.0.1:0",
                                      "--metrics-listen=127.0.0.1:0", "--cuda=off",
                                      "--drain-delay=0"};
  command.insert(command.end(), flags.begin(), flags.end());
  return command;
}

int64_t StatusBytes(pid_t pid, std::string_view field) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stoll(line.substr(field.size())) * 1024;
  }
  throw std::runtime_error(absl::StrCat("process ", pid, " has no ", field));
}

}  // namespace

bool IsSanitized() {
#ifdef SUMAC_SANITIZED
  return true;
#else
  return false;
#endif
}

std::string BuiltProgram(std::string_view name) { return absl::StrCat(SUMAC_BIN_DIR, "/", name); }

std::optional<std::string> FindTool(std::string_view name) {
  const char* path = std::getenv("PATH");
  const std::string folders = absl::StrCat(path == nullptr ? "" : path, ":", SUMAC_TOOL_DIR);
  for (const std::string_view folder : absl::StrSplit(folders, ':', absl::SkipEmpty())) {
    std::string tool = absl::StrCat(folder, "/", name);
    if (access(tool.c_str(), X_OK) == 0) return tool;
  }
  return std::nullopt;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

Process::Process(const std::vector<std::string>& command, std::string_view input,
                 const std::vector<std::string>& environment)
    : output_(MemoryFile()), errors_(MemoryFile()) {
  std::vector<std::string> variables = environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!absl::StartsWith(*variable, "SUMAC_")) variables.emplace_back(*variable);
  }
  const std::vector<char*> argv = Pointers(command);
  const std::vector<char*> envp = Pointers(variables);
  const int input_file = MemoryFile(input);
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(input_file, STDIN_FILENO);
    dup2(output_, STDOUT_FILENO);
    dup2(errors_, STDERR_FILENO);
    execve(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  close(input_file);
  if (pid_ < 0) throw std::runtime_error("cannot start " + command[0]);
}

Process::~Process() {
  Signal(SIGKILL);
  Wait();
  close(output_);
  close(errors_);
}

bool Process::Running() {
  if (int status = 0; !exit_status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    exit_status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !exit_status_;
}

void Process::Signal(int signal) {
  if (Running()) kill(pid_, signal);
}

int Process::Wait() {
  while (!Eventually([this] { return !Running(); })) Signal(SIGKILL);
  return *exit_status_;
}

std::string Process::Output() const { return Content(output_); }

std::string Process::Errors() const { return Content(errors_); }

ServerProcess::ServerProcess(const std::vector<std::string>& flags,
                             const std::vector<std::string>& environment)
    : Process(ServerCommand(flags), "", environment) {
  Eventually([this] { return Output().ends_with('\n') || !Running(); });
  const std::string line = Output();
  const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(" =\n"));
  if (words.size() != 6 ||
      line != absl::StrCat("listening grpc=", words[2], " metrics=", words[4], "\n")) {
    throw std::runtime_error(absl::StrCat("the server did not start: ", line, Errors()));
  }
  target_ = words[2];
  metrics_address_ = words[4];
}

ServerProcess::~ServerProcess() {
  Signal(SIGTERM);
  const int status = Wait();
  const std::string log = Errors();
  EXPECT_EQ(status, 0) << log.substr(log.size() - std::min<size_t>(log.size(), 20'000));
}

std::string ServerProcess::MetricsPage() const {
  sockaddr_in address{.sin_family = AF_INET};
  address.sin_port = htons(std::stoi(metrics_address_.substr(metrics_address_.rfind(':') + 1)));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const std::string_view request = "GET /metrics HTTP/1.0\r\n\r\n";
  std::string reply;
  if (connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 &&
      send(connection, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
    char chunk[4096];
    for (ssize_t size = 0; (size = read(connection, chunk, sizeof(chunk))) > 0;) {
      reply.append(chunk, size);
    }
  }
  close(connection);
  const size_t body = reply.find("\r\n\r\n");
  if (body == std::string::npos) throw std::runtime_error("/metrics did not answer");
  return reply.substr(body + 4);
}

double ServerProcess::Metric(std::string_view name, const std::vector<std::string>& labels) const {
  const std::string page = MetricsPage();
  double sum = 0;
  for (const std::string_view line : absl::StrSplit(page, '\n')) {
    auto has = [&](const std::string& label) { return absl::StrContains(line, label); };
    if (line.substr(0, line.find_first_of("{ ")) == name && std::ranges::all_of(labels, has)) {
      sum += std::stod(std::string(line.substr(line.rfind(' '))));
    }
  }
  return sum;
}

bool ServerProcess::WaitUntilIdle() const {
  return Eventually([this] {
    return Metric("sumac_requests_in_flight") == 0 &&
           Metric("sumac_memory_used_bytes") == Metric("sumac_stored_bytes");
  });
}

int64_t ServerProcess::ResidentBytes() const { return StatusBytes(pid(), "VmRSS:"); }

int64_t ServerProcess::PeakResidentBytes() const { return StatusBytes(pid(), "VmHWM:"); }

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "sumac-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::Write(const std::filesystem::path& name,
                                             std::string_view content) const {
  const std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace sumac::e2e
