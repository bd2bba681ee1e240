#include "core/formats/json_words.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace sumac {
namespace {

bool EndsWord(char c) {
  return c == ',' || c == '"' || c == ':' || c == '[' || c == ']' || c == '{' || c == '}' ||
         c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

}  // namespace

bool IsNonfiniteWord(std::string_view word) {
  return word == "NaN" || word == "Infinity" || word == "-Infinity";
}

std::string QuoteWords(std::string_view json, absl::FunctionRef<bool(std::string_view)> wanted) {
  absl::ConsumePrefix(&json, kByteOrderMark);
  std::string quoted;
  quoted.reserve(json.size());
  size_t copied = 0;
  for (size_t at = 0; at < json.size();) {
    const size_t start = at++;
    if (json[start] == '"') {
      while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
      ++at;
    } else if (!EndsWord(json[start])) {
      at = std::find_if(json.begin() + at, json.end(), EndsWord) - json.begin();
      const std::string_view word = json.substr(start, at - start);
      if (!wanted(word)) continue;
      absl::StrAppend(&quoted, json.substr(copied, start - copied), "\"", word, "\"");
      copied = at;
    }
  }
  return quoted.append(json.substr(copied));
}

}  // namespace sumac
