#include "client/cpp/channel.h"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/target.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "proto/credentials.h"

namespace sumac {
namespace {

// A replica that is stopping says so through its health, and gets no more calls.
constexpr char kBalancedConfig[] =
    R"({"loadBalancingConfig":[{"round_robin":{}}],"healthCheckConfig":{"serviceName":""}})";
// gRPC's own pauses, from one second to two minutes, would leave a restarted server unused.
constexpr int kFirstReconnectPauseMs = 100;
constexpr int kLongestReconnectPauseMs = 2000;
// In gRPC's own 30 seconds between two lookups of a name, all its replicas may be replaced.
constexpr int kLeastLookupPauseMs = 500;
// Ends the calls to a machine that has vanished, or frozen, without closing its connections.
constexpr int kKeepaliveMs = 30'000;

using Credentials = std::shared_ptr<grpc::ChannelCredentials>;

absl::StatusOr<Credentials> CredentialsOf(const ClientOptions& options) {
  if (!options.UsesTls()) return grpc::InsecureChannelCredentials();
  KeepOpenSslThroughExit();
  grpc::SslCredentialsOptions pem;
  if (!options.tls_ca.empty()) {
    ABSL_ASSIGN_OR_RETURN(const CredentialFile ca, ReadCredentialFile("--tls-ca", options.tls_ca));
    ABSL_RETURN_IF_ERROR(CheckCertificates(ca));
    pem.pem_root_certs = ca.text;
  }
  if (options.tls_cert.empty() != options.tls_key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key go together; give both or neither");
  }
  if (!options.tls_cert.empty()) {
    ABSL_ASSIGN_OR_RETURN(const auto chain, ReadCredentialFile("--tls-cert", options.tls_cert));
    ABSL_ASSIGN_OR_RETURN(const auto key, ReadCredentialFile("--tls-key", options.tls_key));
    ABSL_RETURN_IF_ERROR(CheckKeyPair(chain, key).status());
    pem.pem_cert_chain = chain.text;
    pem.pem_private_key = key.text;
  }
  return grpc::SslCredentials(pem);
}

absl::StatusOr<std::string> AuthorizationOf(const ClientOptions& options) {
  if (options.token.empty() && options.token_file.empty()) return "";
  CredentialFile file{.label = "--token", .text = options.token};
  if (!options.token_file.empty()) {
    ABSL_ASSIGN_OR_RETURN(file, ReadCredentialFile("--token-file", options.token_file));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ParseTokens(file));
  return "Bearer " + tokens.front();
}

absl::StatusOr<Channels> TryOpenChannels(const ClientOptions& options) {
  Channels channels;
  ABSL_ASSIGN_OR_RETURN(channels.authorization, AuthorizationOf(options));
  ABSL_ASSIGN_OR_RETURN(const Credentials credentials, CredentialsOf(options));
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // Else all Clients of a process would share one socket for a target.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestReconnectPauseMs);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectPauseMs);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kLeastLookupPauseMs);
  if (IsLoopback(options.target)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!options.tls_server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls_server_name);
  } else if (!options.authority.empty()) {
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, options.authority);
  }
  channels.direct = grpc::CreateCustomChannel(options.target, credentials, arguments);
  if (options.watch_health || !IsOneServer(options.target)) {
    arguments.SetServiceConfigJSON(kBalancedConfig);
    channels.balanced = grpc::CreateCustomChannel(options.target, credentials, arguments);
  }
  return channels;
}

// Empty if the account shows nothing that the options could mend.
std::string_view LikelyCause(const ClientOptions& options, std::string_view account) {
  const auto says = [account](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [account](std::string_view phrase) {
      return absl::StrContainsIgnoreCase(account, phrase);
    });
  };
  // A server that refuses a connection's first bytes just hangs up.
  const bool hung_up = says({"socket closed", "connection reset", "broken pipe", "end of tcp"});
  if (!options.UsesTls()) {
    return hung_up ? "it hung up, and may need TLS; give --tls, or --tls-ca with its authority"
                   : "";
  }
  if (says({"wrong version number", "wrong_version_number", "packet length too long"})) {
    return "it does not speak TLS; leave out the TLS flags, or give the server a certificate";
  }
  if (says({"is not in peer certificate", "hostname verification"})) {
    return "its certificate is for another name; give that name as --tls-server-name";
  }
  if (says({"certificate has expired", "not yet valid"})) {
    return "its certificate is not valid at this time; renew it, or check the clocks";
  }
  if (says({"certificate verify failed", "certificate_verify_failed"})) {
    return "its certificate is from an unknown authority; give that authority as --tls-ca";
  }
  // A client's certificate is refused with an alert, or once the handshake seems to be over.
  if (hung_up && says({"handshake"})) {
    return "it hung up at once, and may not speak TLS; leave out the TLS flags";
  }
  if (!hung_up && !says({"alert", "unwrap failed", "decryption error"})) return "";
  return options.tls_cert.empty()
             ? "it hung up, and may need a client certificate; give --tls-cert and --tls-key"
             : "it hung up, and may not trust --tls-cert; give one from its --tls-client-ca";
}

}  // namespace

Channels OpenChannels(const ClientOptions& options) {
  absl::StatusOr<Channels> channels = TryOpenChannels(options);
  if (channels.ok()) return *std::move(channels);
  // With no credentials, gRPC makes a channel that never connects.
  return {.direct = grpc::CreateChannel(options.target, nullptr), .fault = channels.status()};
}

std::string ExplainUnreachable(const ClientOptions& options, std::string_view account) {
  std::string cause(LikelyCause(options, account));
  // Only a certificate shows that a proxy has let the connection through.
  const std::string proxy = ProxyVariable(options.target);
  if (!proxy.empty() && !absl::StrContainsIgnoreCase(account, "certificate")) {
    cause = absl::StrCat("the proxy in $", proxy,
                         " did not lead to it; check that, or add the host to $no_proxy");
  }
  return absl::StrCat(
      "cannot reach a server at ", options.target, ": ",
      cause.empty() ? std::string(account) : absl::StrCat(cause, " (", account, ")"));
}

}  // namespace sumac
