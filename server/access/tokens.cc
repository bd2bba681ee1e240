#include "server/access/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace sumac::server {

Tokens::Digest Tokens::DigestOf(std::string_view token) {
  Digest digest{};
  const auto* bytes = reinterpret_cast<const unsigned char*>(token.data());
  // If that went unnoticed, all tokens would be equal.
  if (SHA256(bytes, token.size(), digest.data()) == nullptr) std::abort();
  return digest;
}

void Tokens::Replace(std::span<const TokenHolder> holders) {
  auto entries = std::make_shared<Entries>();
  for (const auto& [token, caller] : holders) entries->emplace_back(DigestOf(token), caller);
  const std::lock_guard lock(mutex_);
  entries_ = std::move(entries);
}

std::shared_ptr<const Caller> Tokens::HolderOf(std::string_view token) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Entries> entries = entries_;
  lock.unlock();
  const Digest given = DigestOf(token);
  std::shared_ptr<const Caller> found;
  for (const auto& [digest, caller] : *entries) {
    if (CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0) found = caller;
  }
  return found;
}

absl::StatusOr<std::shared_ptr<const Caller>> Tokens::Identify(
    const grpc::CallbackServerContext& context) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!required_) return Caller::Anonymous();
  const auto& headers = context.client_metadata();
  const auto header = headers.find("authorization");
  const std::string_view value =
      header == headers.end() ? std::string_view()
                              : std::string_view(header->second.data(), header->second.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::UnauthenticatedError(
        "the server needs a token; send the header 'authorization: Bearer TOKEN'");
  }
  if (auto caller = HolderOf(absl::StripAsciiWhitespace(value.substr(kScheme.size()))))
    return caller;
  return absl::UnauthenticatedError(
      "the token is wrong, or has been withdrawn; send one from the server's --token-file or "
      "--callers");
}

}  // namespace sumac::server
