#include "core/storage/messages.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"

namespace sumac {
namespace {

// gRPC drops a status whose message is over a few KiB.
constexpr size_t kLongestQuote = 200;

// Ranges of code points, beside ASCII's first 32. The joiners U+200C and U+200D are not here,
// because Persian and emoji need them.
constexpr auto kActive = std::to_array<std::pair<uint32_t, uint32_t>>({
    {0x7f, 0x9f},        // Controls.
    {0x61c, 0x61c},      // A mark of direction.
    {0x200b, 0x200b},    // A space of no width.
    {0x200e, 0x200f},    // Marks of direction.
    {0x2028, 0x202e},    // Line breaks, and overrides of direction.
    {0x2060, 0x206f},    // Invisible operators, and isolates of direction.
    {0xfeff, 0xfeff},    // The byte-order mark.
    {0xfff9, 0xfffb},    // Annotations.
    {0xe0000, 0xe007f},  // Invisible tags.
});

struct Character {
  uint32_t code;
  size_t bytes;
};

// Nothing unless `text`, which is not empty, begins with valid UTF-8.
std::optional<Character> FirstCharacter(std::string_view text) {
  // The least code point that needs a sequence of each length.
  constexpr std::array<uint32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return Character{lead, 1};
  if (length == 1 || length > std::min<size_t>(4, text.size())) return std::nullopt;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (text[i] & 0x3f);
  }
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  if (code < kLeast[length] || code > 0x10ffff || surrogate) return std::nullopt;
  return Character{code, length};
}

bool IsActive(uint32_t code) {
  return std::ranges::any_of(
      kActive, [code](const auto& range) { return code >= range.first && code <= range.second; });
}

std::string JsonEscape(uint32_t code) {
  if (code < 0x10000) return absl::StrFormat("\\u%04x", code);
  return absl::StrFormat("\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

}  // namespace

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    const std::optional<Character> next = FirstCharacter(text);
    if (!next) return false;
    text.remove_prefix(next->bytes);
  }
  return true;
}

std::string AsUtf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : absl::CHexEscape(text);
}

std::string Escaped(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  while (true) {
    const size_t plain = std::ranges::find_if_not(text, absl::ascii_isprint) - text.begin();
    escaped += text.substr(0, plain);
    text.remove_prefix(plain);
    if (text.empty()) return escaped;
    const std::optional<Character> next = FirstCharacter(text);
    const std::string_view bytes = text.substr(0, next ? next->bytes : 1);
    text.remove_prefix(bytes.size());
    if (!next || next->code < ' ') {
      escaped += absl::CHexEscape(bytes);
    } else if (next->code > '~' && IsActive(next->code)) {
      escaped += JsonEscape(next->code);
    } else {
      escaped += bytes;
    }
  }
}

std::string Quoted(std::string_view text) {
  const auto inside = [](std::string_view part) { return Escaped(absl::Utf8SafeCHexEscape(part)); };
  if (text.size() <= kLongestQuote) return absl::StrCat("\"", inside(text), "\"");
  return absl::StrCat("\"", inside(text.substr(0, kLongestQuote / 2)), "...",
                      inside(text.substr(text.size() - kLongestQuote / 2)), "\"");
}

std::string FileLabel(std::string_view path) { return absl::StrCat("file ", Quoted(path)); }

}  // namespace sumac
