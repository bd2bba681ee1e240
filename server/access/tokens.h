// The bearer tokens that the server takes, and whose each is.

#ifndef SUMAC_SERVER_ACCESS_TOKENS_H_
#define SUMAC_SERVER_ACCESS_TOKENS_H_

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "grpcpp/server_context.h"
#include "server/access/caller.h"

namespace sumac::server {

// Thread-safe.
class Tokens {
 public:
  // Unless `required`, every call passes. If so, none does until Replace.
  explicit Tokens(bool required) : required_(required) {}

  void Replace(std::span<const TokenHolder> holders);

  // Fails with Unauthenticated unless the call's headers have one of the tokens. Neither its time
  // nor its message tells anything of them.
  absl::StatusOr<std::shared_ptr<const Caller>> Identify(
      const grpc::CallbackServerContext& context) const;

 private:
  // Digests have one length, so a comparison does not show a token's.
  using Digest = std::array<unsigned char, 32>;

  using Entries = std::vector<std::pair<Digest, std::shared_ptr<const Caller>>>;

  static Digest DigestOf(std::string_view token);
  // Null for a wrong one.
  std::shared_ptr<const Caller> HolderOf(std::string_view token) const;

  const bool required_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Entries> entries_ ABSL_GUARDED_BY(mutex_) = std::make_shared<Entries>();
};

}  // namespace sumac::server

#endif  // SUMAC_SERVER_ACCESS_TOKENS_H_
