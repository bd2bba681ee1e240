#include "client/load/fleet.h"

#include <algorithm>
#include <condition_variable>
#include <set>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/connection.h"
#include "client/cpp/rpc.h"
#include "client/load/lookup.h"
#include "client/load/props.h"
#include "grpcpp/channel.h"

namespace sumac::load {
namespace {

using Stub = v1::ReducerService::Stub;

// For calls that carry no tensor.
constexpr Seconds kPatience(10);
// How soon a replica that an autoscaler has added takes part.
constexpr auto kResolveEvery = std::chrono::seconds(2);
// The same for a while after a replica has been unwell, since others may be about to replace it.
constexpr auto kResolveSoonEvery = std::chrono::milliseconds(100);
constexpr auto kResolveSoonFor = std::chrono::seconds(60);

}  // namespace

void Ping(const Link& link, const std::stop_token& stop) {
  const CallOptions options = {.stop = stop};
  Unary(Call(Connection::Of(*link.client), options), &Stub::PrepareAsyncGetServerInfo,
        v1::GetServerInfoRequest())
      .IgnoreError();
}

Fleet::Fleet(ClientOptions client, Options options, std::vector<Target> targets)
    : client_(std::move(client)), options_(std::move(options)), targets_(std::move(targets)) {}

absl::StatusOr<std::unique_ptr<Fleet>> Fleet::Connect(const ClientOptions& client,
                                                      const Options& options) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Target> targets, ParseTargets(client.target));
  std::unique_ptr<Fleet> fleet(new Fleet(client, options, std::move(targets)));
  for (const Target& target : fleet->targets_) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, Resolve(target));
    size_t unreached = 0;
    for (const std::string& address : addresses) {
      const absl::Status opened = fleet->Open(target, address, {});
      if (opened.ok()) continue;
      if (!absl::IsUnavailable(opened) && !absl::IsDeadlineExceeded(opened)) return opened;
      if (++unreached == addresses.size()) return opened;
      // A server seldom listens on both addresses of localhost.
      if (target.host == "localhost") continue;
      fleet->warnings_.push_back(absl::StrCat("The test began without an address of ", target.name,
                                              ": ", opened.message()));
    }
    fleet->listed_.push_back(addresses);
  }
  return fleet;
}

absl::Status Fleet::Open(const Target& target, const std::string& address,
                         const std::stop_token& stop) {
  if (replicas_.contains(address)) return absl::OkStatus();
  ClientOptions client = client_;
  client.target = address;
  client.watch_health = true;
  if (!target.host.empty()) client.authority = target.name;
  const CallOptions patient = {.timeout = kPatience, .stop = stop};
  std::deque<Link> links(*options_.connections);
  for (Link& link : links) {
    link.client.emplace(client);
    const Call call(Connection::Of(*link.client), patient);
    link.watched = call.channel();
    // This also connects, which no request should have to wait for.
    const auto info = Unary(call, &Stub::PrepareAsyncGetServerInfo, v1::GetServerInfoRequest());
    // A proxy may pass only the reductions on.
    if (absl::IsUnimplemented(info.status())) continue;
    if (absl::IsDeadlineExceeded(info.status())) {
      return absl::DeadlineExceededError(
          absl::StrCat("the server at ", address, " did not answer in ", kPatience.count(), " s"));
    }
    ABSL_RETURN_IF_ERROR(info.status());
    if (std::ranges::count(options_.mix, Device::kCuda, &Work::device) > 0 &&
        std::ranges::none_of(info->gpus(), &v1::GpuInfo::up)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "--device is cuda, but the server at ", address, " has no usable GPU; use --device cpu"));
    }
    if (std::ranges::count(options_.mix, Mode::kShared, &Work::mode) > 0) {
      ABSL_RETURN_IF_ERROR(JoinSharedFolder(call, address));
    }
    if (const int64_t limit = info->limits().max_message_bytes(); limit > 0) {
      surroundings_.max_message_bytes = std::min(surroundings_.max_message_bytes, limit);
    }
    const v1::ServerLimits& limits = info->limits();
    servers_[address] = {
        info->version(),           info->simd_target(),         info->threads(),
        info->gpus_size(),         limits.memory_limit_bytes(), limits.store_limit_bytes(),
        limits.max_message_bytes()};
  }
  uint64_t turn = replicas_.size() * links.size();
  auto& [name, replica] = *replicas_.try_emplace(address).first;
  replica.links = std::move(links);
  for (Link& link : replica.links) {
    link.address = name;
    link.turns = std::vector<std::atomic<uint64_t>>(options_.mix.size());
    for (std::atomic<uint64_t>& of_kind : link.turns) of_kind = turn;
    ++turn;
  }
  return absl::OkStatus();
}

absl::Status Fleet::JoinSharedFolder(const Call& call, const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<SharedFolder> folder, call.FindSharedFolder());
  if (folder != nullptr && surroundings_.shared_folder.empty())
    surroundings_.shared_folder = folder->path();
  if (folder != nullptr && surroundings_.shared_folder == folder->path()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "--mode is shared, but the server at ", address, " does not share ",
      surroundings_.shared_folder.empty() ? "a folder" : surroundings_.shared_folder,
      " with this process; start it with --shared-memory, on this machine and as this user"));
}

absl::Status Fleet::Begin(const Workloads& workloads, Seconds lifetime) {
  workloads_ = &workloads;
  expiry_ = Clock::now() + Ticks(lifetime);
  for (auto& [address, replica] : replicas_) {
    ABSL_RETURN_IF_ERROR(Join(replica, {})).SetPrepend()
        << "cannot store the tensors on " << address << ": ";
  }
  Publish();
  if (!std::ranges::all_of(targets_, &std::string::empty, &Target::host)) {
    follower_ = std::jthread([this](const std::stop_token& stop) { Follow(stop); });
  }
  return absl::OkStatus();
}

absl::Status Fleet::Join(Replica& replica, const std::stop_token& stop) {
  replica.has_tensors = std::ranges::any_of(options_.mix, HasProps);
  const CallOptions options = {.timeout = Patience(), .stop = stop};
  // Behind a proxy, each connection may lead to another server.
  for (const Link& link : replica.links) {
    for (const auto& workload : *workloads_) {
      const Seconds ttl = std::max(Seconds(expiry_ - Clock::now()), kPatience);
      ABSL_RETURN_IF_ERROR(SetUp(*link.client, *workload, ttl, options));
    }
  }
  replica.joined = true;
  return absl::OkStatus();
}

void Fleet::Follow(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  Clock::time_point resolved_at = Clock::now();
  Clock::time_point soon_until;
  while (!never.wait_for(lock, stop, kResolveSoonEvery, [&] { return stop.stop_requested(); })) {
    const Clock::time_point now = Clock::now();
    const bool unwell = met_unwell_.exchange(false);
    if (unwell) soon_until = now + kResolveSoonFor;
    if (now >= soon_until && now - resolved_at < kResolveEvery) continue;
    resolved_at = now;
    for (size_t i = 0; i < targets_.size(); ++i) {
      // What fails here is tried again in the next round.
      listed_[i] = Resolve(targets_[i]).value_or(listed_[i]);
      for (const std::string& address : listed_[i]) {
        if (!Open(targets_[i], address, stop).ok()) continue;
        Replica& replica = replicas_[address];
        if (!replica.joined) Join(replica, stop).IgnoreError();
        if (!unwell) continue;
        // It may have come back at its old address.
        for (const Link& link : replica.links) {
          grpc::experimental::ChannelResetConnectionBackoff(link.watched.get());
        }
      }
    }
    Publish();
  }
}

void Fleet::Publish() {
  std::set<std::string> listed;
  for (const auto& addresses : listed_) listed.insert(addresses.begin(), addresses.end());
  std::vector<Link*> rotation;
  for (int64_t i = 0; i < *options_.connections; ++i) {
    for (auto& [address, replica] : replicas_) {
      if (replica.joined && listed.contains(address)) rotation.push_back(&replica.links[i]);
    }
  }
  const std::lock_guard lock(mutex_);
  if (!rotation.empty()) rotation_.swap(rotation);
}

Link& Fleet::Pick() {
  const std::lock_guard lock(mutex_);
  Link* connecting = nullptr;
  for (size_t tried = 0; tried < rotation_.size(); ++tried) {
    Link* link = rotation_[next_++ % rotation_.size()];
    const grpc_connectivity_state state = link->watched->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return *(last_healthy_ = link);
    met_unwell_ = true;
    if (state != GRPC_CHANNEL_TRANSIENT_FAILURE) connecting = link;
  }
  if (connecting != nullptr) return *connecting;
  // The replica that was healthy last is the likeliest to be draining, and so to answer still.
  Link* any = rotation_[next_++ % rotation_.size()];
  return last_healthy_ == nullptr || any->address == last_healthy_->address ? *any : *last_healthy_;
}

Seconds Fleet::Patience() const { return std::max(6 * kPatience, *options_.timeout); }

absl::Status Fleet::Leave(const Replica& replica, std::string& wrong) const {
  for (const Link& link : replica.links) {
    for (const auto& workload : *workloads_) {
      const bool reads = workload->work().mode == Mode::kAccumulator;
      const CallOptions options = {.timeout = reads ? Patience() : kPatience};
      ABSL_RETURN_IF_ERROR(TakeDown(*link.client, *workload, options, wrong));
    }
  }
  return absl::OkStatus();
}

std::string Fleet::End() {
  follower_ = {};
  std::string wrong;
  for (auto& [address, replica] : replicas_) {
    if (!replica.has_tensors || Leave(replica, wrong).ok()) continue;
    warnings_.push_back(absl::StrCat(
        "The stored tensors could not be deleted from ", address,
        ". If it still runs, they expire in ",
        std::chrono::ceil<std::chrono::minutes>(expiry_ - Clock::now()).count(), " minutes."));
  }
  return wrong;
}

std::vector<std::string> Fleet::addresses() const {
  std::vector<std::string> addresses;
  for (const auto& [address, replica] : replicas_) {
    if (replica.joined) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace sumac::load
