#include "client/cli/pairing.h"

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sumac::cli {
namespace {

void AddOthers(std::vector<FileEntry> others, const Options& options,
               std::vector<TensorPair>& pairs) {
  // Two single tensors are a pair if their names were never meant to agree.
  if (pairs.size() == 1 && others.size() == 1) {
    const InputOptions against = options.stats.against.Beside(options.input);
    if (options.input.stored || against.stored || !against.name.empty() ||
        pairs.front().own->name.empty() || others.front().name.empty()) {
      pairs.front().other = std::move(others.front());
      return;
    }
  }
  absl::flat_hash_map<std::string, size_t> places;
  for (size_t i = 0; i < pairs.size(); ++i) places[pairs[i].own->name] = i;
  for (FileEntry& entry : others) {
    const auto found = places.find(entry.name);
    (found == places.end() ? pairs.emplace_back() : pairs[found->second]).other = std::move(entry);
  }
}

}  // namespace

absl::StatusOr<std::vector<TensorPair>> PairTensors(const Client& client, const Input& input,
                                                    const Input* other, const Options& options) {
  ABSL_ASSIGN_OR_RETURN(std::vector<FileEntry> entries, input.List(client));
  std::vector<TensorPair> pairs;
  pairs.reserve(entries.size());
  for (FileEntry& entry : entries) pairs.push_back({std::move(entry)});
  if (other != nullptr) {
    ABSL_ASSIGN_OR_RETURN(entries, other->List(client), _.SetPrepend() << "--against: ");
    AddOthers(std::move(entries), options, pairs);
  }

  const std::vector<std::string>& globs = options.stats.match;
  if (globs.empty()) return pairs;
  std::erase_if(pairs, [&](const TensorPair& pair) {
    return std::ranges::none_of(globs, [&](const std::string& glob) {
      return fnmatch(glob.c_str(), pair.either().name.c_str(), 0) == 0;
    });
  });
  if (!pairs.empty()) return pairs;
  return absl::NotFoundError(
      absl::StrCat("no tensor's name matches '", absl::StrJoin(globs, "' or '"),
                   "'; a pattern must match the whole name, as '*.weight' does"));
}

}  // namespace sumac::cli
