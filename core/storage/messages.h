// Words the readers' errors. Text from a file or a caller may be anything, so it is always quoted.

#ifndef SUMAC_CORE_STORAGE_MESSAGES_H_
#define SUMAC_CORE_STORAGE_MESSAGES_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace sumac {

bool IsUtf8(std::string_view text);

// `text` itself if it is UTF-8, and else with C's escapes.
std::string AsUtf8(std::string_view text);

// `text` as one line of valid UTF-8 that cannot act on a terminal or change how other text looks:
// controls, marks of direction and invisible characters are spelt out. JSON stays valid, if it is
// UTF-8 on one line.
std::string Escaped(std::string_view text);

// `text` in double quotes, as one line of valid UTF-8, its middle left out if it is long.
std::string Quoted(std::string_view text);

// What a message calls a file: `file "a.npz"`.
std::string FileLabel(std::string_view path);

// InvalidArgument: `label`, then the rest of the sentence.
template <class... Parts>
absl::Status Unreadable(std::string_view label, const Parts&... rest) {
  return absl::InvalidArgumentError(absl::StrCat(label, " ", rest...));
}

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_MESSAGES_H_
