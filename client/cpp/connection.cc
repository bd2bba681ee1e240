#include "client/cpp/connection.h"

#include <algorithm>
#include <array>
#include <limits>
#include <random>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/client.h"
#include "client/cpp/rpc.h"
#include "client/cpp/target.h"
#include "core/plan/phase_names.h"
#include "proto/convert.h"
#include "proto/regions.h"
#include "utf8_validity.h"

namespace sumac {
namespace {

// No workable server limits its messages to less.
constexpr int64_t kAlwaysFits = 16 << 10;
// Room for all of a message but its elements: 32 results of rank 32 take about 3 KiB.
constexpr int64_t kEnvelopeBytes = 8 << 10;
// A longer timeout is none, and would overflow the clock.
constexpr std::chrono::duration<double> kLongestTimeout = std::chrono::years(100);
// Longer than a new lookup of the name and the longest pause between two connections together.
constexpr auto kPatience = std::chrono::seconds(3);
constexpr auto kPause = std::chrono::milliseconds(25);

constexpr auto kGetServerInfo = &v1::ReducerService::Stub::PrepareAsyncGetServerInfo;

bool IsFailing(grpc::Channel& channel) {
  return channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE;
}

}  // namespace

absl::Status CheckText(std::string_view field, std::string_view text) {
  if (utf8_range::IsStructurallyValid(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " '", absl::CHexEscape(text), "' is not UTF-8"));
}

bool NeverLeft(const grpc::Status& status) {
  // gRPC tells it in no other way.
  constexpr std::array kOpenings = {"connections to all backends failing",
                                    "failed to connect to all addresses", "errors resolving",
                                    "DNS resolution failed", "empty address list"};
  return status.error_code() == grpc::UNAVAILABLE &&
         std::ranges::any_of(kOpenings, [message = status.error_message()](const char* opening) {
           return message.starts_with(opening);
         });
}

double SendSecondsOf(const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find(kSendTrailer);
  double seconds = 0;
  const bool given = found != trailers.end() &&
                     absl::SimpleAtod({found->second.data(), found->second.size()}, &seconds);
  return given ? seconds : 0;
}

Client::Client(const ClientOptions& options) : connection_(std::make_shared<Connection>(options)) {}

Connection::Connection(const ClientOptions& options)
    : options_(options), channels_(OpenChannels(options)), direct_stub_(channels_.direct) {
  if (channels_.balanced != nullptr) balanced_stub_.emplace(channels_.balanced);
}

Call::Context::Context(const Call& call) : cancel_(call.options_.stop, [this] { TryCancel(); }) {
  set_deadline(call.deadline_);
  const std::string& authorization = call.connection_.channels_.authorization;
  if (!authorization.empty()) AddMetadata("authorization", authorization);
}

Call::Call(Connection& connection, const CallOptions& options, Route route)
    : connection_(connection),
      options_(options),
      may_balance_(route == Route::kHealthyServers && connection.balanced_stub_),
      // With no healthy address left, a server that is draining still answers, and a proxy in front
      // of it may lead to another.
      balanced_(may_balance_ && !IsFailing(*connection.channels_.balanced)) {
  using std::chrono::system_clock;
  if (options.timeout && *options.timeout < kLongestTimeout) {
    const auto timeout = std::max(*options.timeout, std::chrono::duration<double>::zero());
    deadline_ = system_clock::now() + std::chrono::ceil<system_clock::duration>(timeout);
  }
}

bool Call::Reroute(const grpc::Status& status) const {
  using std::chrono::system_clock;
  constexpr auto kAnswered = system_clock::time_point::max();
  if (!connection_.balanced_stub_) return false;
  if (!NeverLeft(status)) {
    if (status.ok()) connection_.patient_until_.store(kAnswered, std::memory_order_relaxed);
    return false;
  }
  if (std::exchange(balanced_, false)) return true;
  const auto now = system_clock::now();
  auto until = kAnswered;
  if (connection_.patient_until_.compare_exchange_strong(until, now + kPatience)) {
    until = now + kPatience;
  }
  if (IsOneServer(connection_.options_.target) || now + kPause >= std::min(until, deadline_) ||
      options_.stop.stop_requested()) {
    return false;
  }
  std::this_thread::sleep_for(kPause);
  balanced_ = may_balance_;
  return true;
}

absl::Status Call::Explain(const grpc::Status& status) const {
  if (!connection_.channels_.fault.ok()) return connection_.channels_.fault;
  if (status.error_code() == grpc::UNAUTHENTICATED && connection_.channels_.authorization.empty()) {
    return absl::UnauthenticatedError(absl::StrCat("the server at ", connection_.options_.target,
                                                   " needs a token; give --token-file or --token"));
  }
  // The server may have been started again, with other flags.
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED || NeverLeft(status)) Forget();
  if (status.error_code() == grpc::UNAVAILABLE && IsFailing(*channel())) {
    return absl::UnavailableError(ExplainUnreachable(connection_.options_, status.error_message()));
  }
  return FromGrpcStatus(status);
}

absl::StatusOr<int64_t> Call::RoomInMessage(int64_t wanted) const {
  if (wanted <= kAlwaysFits) return wanted;
  ABSL_ASSIGN_OR_RETURN(const Connection::Facts facts, Facts());
  const int64_t limit =
      facts.max_message_bytes > 0 ? facts.max_message_bytes : std::numeric_limits<int32_t>::max();
  return std::clamp<int64_t>(std::max(limit - kEnvelopeBytes, limit / 2), 1, wanted);
}

absl::StatusOr<Connection::Facts> Call::Facts() const {
  {
    const std::lock_guard lock(connection_.mutex_);
    if (connection_.facts_) return *connection_.facts_;
  }
  ABSL_ASSIGN_OR_RETURN(const auto info, Unary(*this, kGetServerInfo, v1::GetServerInfoRequest()));
  const Connection::Facts facts = {info.limits().max_message_bytes(), info.shared_memory()};
  Remember(facts);
  return facts;
}

void Call::Remember(std::optional<Connection::Facts> facts) const {
  const std::lock_guard lock(connection_.mutex_);
  connection_.facts_.swap(facts);
}

absl::StatusOr<std::shared_ptr<SharedFolder>> Call::FindSharedFolder() const {
  const std::string& own_path = connection_.options_.shared_memory;
  // Of several servers, some would be elsewhere.
  if (own_path == "off" || (own_path.empty() && !IsOneServer(connection_.options_.target))) {
    return nullptr;
  }
  ABSL_ASSIGN_OR_RETURN(Connection::Facts facts, Facts());
  if (facts.shared_memory.empty()) return nullptr;
  if (facts.folder) return *facts.folder;
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<SharedFolder> folder,
                        Probe(own_path.empty() ? facts.shared_memory : own_path));
  facts.folder = folder;
  Remember(std::move(facts));
  return folder;
}

absl::StatusOr<std::shared_ptr<SharedFolder>> Call::Probe(const std::string& path) const {
  const absl::StatusOr<std::shared_ptr<OwnRegion>> region = OwnRegion::Create(path, kProofBytes);
  if (!region.ok()) return nullptr;
  std::string secret(kProofBytes, '\0');
  std::random_device random;
  for (char& byte : secret) byte = static_cast<char>(random());
  std::ranges::copy(std::as_bytes(std::span(secret)), (*region)->bytes().begin());
  v1::GetServerInfoRequest request;
  request.set_shared_probe((*region)->name());
  ABSL_ASSIGN_OR_RETURN(const auto info, Unary(*this, kGetServerInfo, request));
  return info.shared_proof() == secret ? std::make_shared<SharedFolder>(path) : nullptr;
}

bool Call::IsUnreachable(const absl::Status& status) {
  return absl::StrContains(status.message(), kUnreachableRegion) ||
         absl::StrContains(status.message(), "has an unknown field");
}

void Call::NoteResults(std::span<const Tensor> results) const {
  int64_t bytes = 0;
  for (const Tensor& result : results) bytes += result.data.size();
  connection_.usual_result_bytes_ = bytes;
}

}  // namespace sumac
