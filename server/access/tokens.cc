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

void Tokens::Replace(std::span<const std::string> tokens) {
  auto digests = std::make_shared<std::vector<Digest>>();
  for (const std::string& token : tokens) digests->push_back(DigestOf(token));
  const std::lock_guard lock(mutex_);
  digests_ = std::move(digests);
}

bool Tokens::Contains(std::string_view token) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const std::vector<Digest>> digests = digests_;
  lock.unlock();
  const Digest given = DigestOf(token);
  bool found = false;
  for (const Digest& digest : *digests) {
    found |= CRYPTO_memcmp(digest.data(), given.data(), given.size()) == 0;
  }
  return found;
}

absl::Status Tokens::Check(const grpc::CallbackServerContext& context) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!required_) return absl::OkStatus();
  const auto& headers = context.client_metadata();
  const auto header = headers.find("authorization");
  const std::string_view value =
      header == headers.end() ? std::string_view()
                              : std::string_view(header->second.data(), header->second.size());
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::UnauthenticatedError(
        "the server needs a token; send the header 'authorization: Bearer TOKEN'");
  }
  if (Contains(absl::StripAsciiWhitespace(value.substr(kScheme.size())))) return absl::OkStatus();
  return absl::UnauthenticatedError(
      "the token is wrong, or has been withdrawn; send one from the server's --token-file");
}

}  // namespace sumac::server
