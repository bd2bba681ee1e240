#include "proto/credentials.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <memory>
#include <system_error>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace sumac {
namespace {

// All the public authorities together take a quarter of a MiB.
constexpr size_t kLargestFile = 4 << 20;
// gRPC refuses calls whose headers pass 8 KiB.
constexpr size_t kLongestToken = 4096;

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, decltype([](T* pointer) { kFree(pointer); })>;
using Bio = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;

Bio BioOf(const CredentialFile& file) {
  return Bio(BIO_new_mem_buf(file.text.data(), static_cast<int>(file.text.size())));
}

// Else OpenSSL would ask on the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*user*/) { return -1; }

absl::Status Refuse(const CredentialFile& file, std::string_view why) {
  // gRPC would take errors that are left on this thread for its own.
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(file.label, " ", why));
}

absl::Status RefuseAsOpenSslDid(const CredentialFile& file) {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  return Refuse(file, absl::StrCat("is not fit for TLS: ", absl::NullSafeStringView(reason)));
}

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const CredentialFile& file) {
  const Bio bio = BioOf(file);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509_AUX(bio.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(next);
  }
  if (!file.text.empty() && ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Refuse(file, absl::StrCat("is damaged in certificate ", certificates.size() + 1));
  }
  if (certificates.empty()) {
    return Refuse(file, "holds no certificate; it must be PEM, with a BEGIN CERTIFICATE line");
  }
  ERR_clear_error();
  return certificates;
}

}  // namespace

void KeepOpenSslThroughExit() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

absl::StatusOr<CredentialFile> ReadCredentialFile(std::string_view flag, const std::string& path) {
  CredentialFile file{.label = absl::StrCat(flag, " ", path)};
  const Owned<FILE, std::fclose> in(std::fopen(path.c_str(), "re"));
  std::array<char, 4096> block{};
  while (in != nullptr && std::feof(in.get()) == 0 && std::ferror(in.get()) == 0) {
    file.text.append(block.data(), std::fread(block.data(), 1, block.size(), in.get()));
    if (file.text.size() > kLargestFile) {
      return Refuse(file, absl::StrCat("has over ", kLargestFile, " bytes; is it the right file?"));
    }
  }
  if (in == nullptr || std::ferror(in.get()) != 0) {
    const int error = errno;
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", file.label, ": ", std::generic_category().message(error)));
  }
  if (file.text.find('\0') != std::string::npos) {
    return Refuse(file, "is not UTF-8 text; save it so, not as UTF-16 or DER");
  }
  // Notepad's byte-order mark, which may also begin each of several files that were joined.
  absl::StrReplaceAll({{"\xEF\xBB\xBF", ""}}, &file.text);
  return file;
}

absl::Status CheckCertificates(const CredentialFile& file) {
  return ParseCertificates(file).status();
}

absl::StatusOr<int64_t> CheckKeyPair(const CredentialFile& chain, const CredentialFile& key) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Certificate> certificates, ParseCertificates(chain));
  const Owned<EVP_PKEY, EVP_PKEY_free> private_key(
      PEM_read_bio_PrivateKey(BioOf(key).get(), nullptr, NoPassword, nullptr));
  if (private_key == nullptr) {
    return Refuse(key, "holds no usable private key; it must be PEM, and have no passphrase");
  }
  if (X509_check_private_key(certificates.front().get(), private_key.get()) != 1) {
    return Refuse(key, absl::StrCat("does not match ", chain.label,
                                    "; it must be the key of the first certificate there"));
  }
  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_method()));
  if (context == nullptr || SSL_CTX_use_certificate(context.get(), certificates[0].get()) != 1) {
    return RefuseAsOpenSslDid(chain);
  }
  std::tm expiry{};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(certificates[0].get()), &expiry) != 1) {
    return Refuse(chain, "has no readable date of expiry");
  }
  ERR_clear_error();
  return timegm(&expiry);
}

absl::StatusOr<std::vector<std::string>> ParseTokens(const CredentialFile& file) {
  std::vector<std::string> tokens;
  int number = 0;
  for (const std::string_view line : absl::StrSplit(file.text, '\n')) {
    ++number;
    const std::string_view token = absl::StripAsciiWhitespace(line);
    if (token.size() > kLongestToken || !std::ranges::all_of(token, absl::ascii_isprint)) {
      return Refuse(file, absl::StrCat("has a bad token in line ", number, "; it must be at most ",
                                       kLongestToken, " printable ASCII characters"));
    }
    if (!token.empty()) tokens.emplace_back(token);
  }
  if (tokens.empty()) return Refuse(file, "is empty; it must hold a token");
  return tokens;
}

}  // namespace sumac
