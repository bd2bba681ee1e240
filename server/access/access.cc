#include "server/access/access.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "server/access/callers_file.h"
#include "server/telemetry/log.h"

namespace sumac::server {
namespace {

namespace tls = grpc::experimental;

bool IsLocal(std::string_view address) {
  if (address.starts_with("unix:")) return true;
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(address.substr(0, address.rfind(':')), "["), "]"));
  in_addr v4{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  in6_addr v6{};
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) {
    return std::ranges::equal(v6.s6_addr, in6addr_loopback.s6_addr);
  }
  return absl::EqualsIgnoreCase(host, "localhost");
}

}  // namespace

absl::StatusOr<Access> Access::Load(Runtime& runtime) {
  const Flags& flags = runtime.flags;
  KeepOpenSslThroughExit();
  Access access(runtime);
  if (!flags.tls_cert.empty()) {
    ABSL_RETURN_IF_ERROR(access.LoadTls());
  }
  if (!flags.callers.empty()) {
    ABSL_RETURN_IF_ERROR(access.Watch(
        {{"--callers", flags.callers}}, [&runtime](const Files& files) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(const std::vector<TokenHolder> holders, ParseCallers(files[0].text),
                                _.SetPrepend() << files[0].label << ": ");
          runtime.tokens.Replace(holders);
          return absl::OkStatus();
        }));
  }
  if (flags.token_file.empty()) return access;
  ABSL_RETURN_IF_ERROR(access.Watch(
      {{"--token-file", flags.token_file}}, [&runtime](const Files& files) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> parsed, ParseTokens(files[0]));
        std::vector<TokenHolder> holders;
        holders.reserve(parsed.size());
        for (const std::string& token : parsed) holders.push_back({token, Caller::Anonymous()});
        runtime.tokens.Replace(holders);
        return absl::OkStatus();
      }));
  return access;
}

// gRPC's own file watcher would take up a key that does not match, and then fail every handshake.
absl::Status Access::LoadTls() {
  const Flags& flags = runtime_->flags;
  const auto provider = std::make_shared<tls::InMemoryCertificateProvider>();
  const auto use_pair = [provider, runtime = runtime_](const Files& files) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(runtime->certificate_expiry, CheckKeyPair(files[0], files[1]));
    const tls::IdentityKeyOrSignerCertPair pair{.private_key = files[1].text,
                                                .certificate_chain = files[0].text};
    return provider->UpdateIdentityKeyCertPair(std::vector{pair});
  };
  ABSL_RETURN_IF_ERROR(
      Watch({{"--tls-cert", flags.tls_cert}, {"--tls-key", flags.tls_key}}, use_pair));
  ABSL_ASSIGN_OR_RETURN(auto options, tls::TlsServerCredentialsOptions::Create(provider));
  if (!flags.tls_client_ca.empty()) {
    ABSL_RETURN_IF_ERROR(Watch({{"--tls-client-ca", flags.tls_client_ca}},
                               [provider](const Files& files) -> absl::Status {
                                 ABSL_RETURN_IF_ERROR(CheckCertificates(files[0]));
                                 return provider->UpdateRoot(files[0].text);
                               }));
    options.set_root_certificate_provider(provider);
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  credentials_ = tls::TlsServerCredentials(options);
  return absl::OkStatus();
}

absl::StatusOr<Access::Files> Access::Read(const std::vector<Path>& paths) {
  Files files;
  for (const Path& path : paths) {
    ABSL_ASSIGN_OR_RETURN(files.emplace_back(), ReadCredentialFile(path.flag, path.path));
  }
  return files;
}

absl::Status Access::Watch(std::vector<Path> paths, Apply apply) {
  ABSL_ASSIGN_OR_RETURN(const Files files, Read(paths));
  ABSL_RETURN_IF_ERROR(apply(files));
  // A pipe can be read only once.
  const bool rereadable = std::ranges::all_of(paths, [](const Path& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path.path, ignored);
  });
  if (rereadable) groups_.push_back({std::move(paths), std::move(apply), files, files});
  return absl::OkStatus();
}

void Access::Reload() {
  for (Group& group : groups_) {
    const absl::StatusOr<Files> before = std::exchange(group.last_read, Read(group.paths));
    const absl::StatusOr<Files>& files = group.last_read;
    if (files != before || files == group.last_tried) continue;
    group.last_tried = files;
    const absl::Status status = files.ok() ? group.apply(*files) : files.status();
    group.failed = !status.ok();
    runtime_->failed_reloads = std::ranges::count(groups_, true, &Group::failed);
    LogLine line(status.ok() ? Level::kInfo : Level::kError,
                 status.ok() ? "reloaded" : "reload_failed");
    line.With("flag", group.paths.front().flag);
    if (!status.ok()) {
      line.With("message", absl::StrCat(status.message(), "; what was loaded before stays in use"));
    }
  }
}

void WarnIfExposed(const Runtime& runtime) {
  const Flags& flags = runtime.flags;
  if (runtime.shared_memory.path() == "/dev/shm") {
    LogLine(Level::kWarning, "shared_memory_exposed")
        .With("message",
              "callers may read and overwrite every file in /dev/shm that this server's user may, "
              "those of other programs too; unless Triton's clients need it, name a subfolder");
  }
  if (IsLocal(flags.listen)) return;
  if (!flags.needs_tokens() && flags.tls_client_ca.empty()) {
    LogLine(Level::kWarning, "unprotected")
        .With("message", absl::StrCat("anyone who can reach ", flags.listen,
                                      " may call this server; use TLS with --token-file or "
                                      "--tls-client-ca, or listen on loopback"));
  } else if (flags.tls_cert.empty()) {
    LogLine(Level::kWarning, "tokens_in_clear")
        .With("message", absl::StrCat("tokens and tensors travel to ", flags.listen,
                                      " unencrypted; set --tls-cert and --tls-key"));
  }
}

}  // namespace sumac::server
