// Some of the paths of one storage: a few files and folders, and all that is under them.

#ifndef SUMAC_CORE_STORAGE_ALLOWED_PATHS_H_
#define SUMAC_CORE_STORAGE_ALLOWED_PATHS_H_

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/storage/messages.h"

namespace sumac {

class AllowedPaths {
 public:
  using Names = std::span<const std::string>;

  // Without empty names and ".".
  static std::vector<std::string> NamesIn(std::string_view path) {
    return absl::StrSplit(path, '/',
                          [](std::string_view name) { return !name.empty() && name != "."; });
  }

  static absl::Status Refusal(std::string_view path, std::string_view how = "is not") {
    return absl::PermissionDeniedError(absl::StrCat("path ", Quoted(path), " ", how,
                                                    " under the paths that this caller may read"));
  }

  // "." is for everything.
  void Add(std::string_view path) { tops_.push_back(NamesIn(path)); }
  bool empty() const { return tops_.empty(); }

  bool Hold(Names path) const {
    return std::ranges::any_of(tops_, [&](Names top) { return StartsWith(path, top); });
  }
  // Whether it is held, or lies on the way to one that is.
  bool Touch(Names path) const {
    return Hold(path) ||
           std::ranges::any_of(tops_, [&](Names top) { return StartsWith(top, path); });
  }

 private:
  static bool StartsWith(Names path, Names start) {
    return start.size() <= path.size() && std::ranges::equal(start, path.first(start.size()));
  }

  std::vector<std::vector<std::string>> tops_;
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_ALLOWED_PATHS_H_
