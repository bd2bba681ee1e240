// The kinds of flag that the commands have.

#ifndef SUMAC_CLIENT_CLI_FLAG_KINDS_H_
#define SUMAC_CLIENT_CLI_FLAG_KINDS_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sumac::cli {

// Adds a flag whose value `parse` reads, and `set` takes. Repeats of a list are joined with commas.
template <class Value, class Set>
CLI::Option* AddSetter(CLI::App& app, const std::string& names, const std::string& form,
                       absl::StatusOr<Value> (*parse)(std::string_view), const std::string& help,
                       Set set) {
  const auto read = [set, parse,
                     flag = names.substr(0, names.find(','))](const CLI::results_t& texts) {
    absl::StatusOr<Value> value = parse(absl::StrJoin(texts, ","));
    if (!value.ok()) throw CLI::ValidationError(flag, std::string(value.status().message()));
    set(*std::move(value));
    return true;
  };
  CLI::Option* option = app.add_option(names, CLI::callback_t(read), help)->type_name(form);
  return form.ends_with("...") ? option->take_all() : option;
}

// The same into `target`.
template <class Target, class Value>
CLI::Option* AddValue(CLI::App& app, const std::string& names, const std::string& form,
                      Target& target, absl::StatusOr<Value> (*parse)(std::string_view),
                      const std::string& help) {
  return AddSetter(app, names, form, parse, help,
                   [&target](Value value) { target = std::move(value); });
}

inline CLI::Option* AddText(CLI::App& app, const std::string& names, const std::string& form,
                            std::string& target, const std::string& help) {
  constexpr auto kNotEmpty = +[](std::string_view text) -> absl::StatusOr<std::string> {
    if (text.empty()) return absl::InvalidArgumentError("the value is empty");
    return std::string(text);
  };
  return AddValue(app, names, form, target, kNotEmpty, help);
}

// Reads one of `kNames`, which are in the order of the enum.
template <class Enum, const auto& kNames>
absl::StatusOr<Enum> ParseChoice(std::string_view text) {
  const auto found = std::ranges::find(kNames, text);
  if (found != kNames.end()) return static_cast<Enum>(found - kNames.begin());
  return absl::InvalidArgumentError(
      absl::StrCat("'", text, "' is not one of ", absl::StrJoin(kNames, ", ")));
}

}  // namespace sumac::cli

#endif  // SUMAC_CLIENT_CLI_FLAG_KINDS_H_
