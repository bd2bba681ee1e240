#include "client/cli/words.h"

#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/storage/messages.h"

namespace sumac::cli {

std::string SizeText(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrCat(absl::StripSuffix(absl::StrFormat("%.1f", amount), ".0"), " ", kUnits[unit]);
}

std::string FailureText(const absl::Status& status) {
  return absl::StrCat(status.message(), " [", absl::StatusCodeToString(status.code()), "]");
}

void Complain(std::string_view message) { std::cerr << "sumac: " << Escaped(message) << '\n'; }

void Warnings::Add(std::string_view warning) {
  if (std::ranges::count(all_, warning) > 0) return;
  all_.emplace_back(warning);
  Complain(absl::StrCat("warning: ", warning));
}

}  // namespace sumac::cli
