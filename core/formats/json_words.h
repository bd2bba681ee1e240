// Makes JSON of text that has bare words where values belong, as Python's writer leaves them.

#ifndef SUMAC_CORE_FORMATS_JSON_WORDS_H_
#define SUMAC_CORE_FORMATS_JSON_WORDS_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace sumac {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// NaN, Infinity and -Infinity.
bool IsNonfiniteWord(std::string_view word);

// `json` with quotes around each wanted word. A word is a run of anything but JSON's punctuation
// and spaces, outside of strings. A byte-order mark is dropped.
std::string QuoteWords(std::string_view json, absl::FunctionRef<bool(std::string_view)> wanted);

}  // namespace sumac

#endif  // SUMAC_CORE_FORMATS_JSON_WORDS_H_
