#include "core/formats/json_headers.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/formats/format.h"
#include "core/formats/json_words.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

using Json = nlohmann::json;

// Far more than either document needs, whatever its metadata.
constexpr int kMaxDepth = 64;
// Over kMaxRank, so that CheckSpec refuses such a tensor and the others can still be read.
constexpr size_t kMaxDimensions = 1024;

// Shows each value of a document to a subclass as it is parsed. A tree of the document could take
// forty times its size.
class Scanner : public Json::json_sax_t {
 public:
  absl::Status Scan(std::string json, std::string_view label) {
    json = QuoteWords(json, IsNonfiniteWord);
    // For an error, the parser spells out each line break since the last token in eight bytes.
    std::ranges::replace_if(json, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
    if (Json::sax_parse(json, static_cast<Json::json_sax_t*>(this))) return absl::OkStatus();
    return Unreadable(label, problem_);
  }

  bool null() final { return Visit({}); }
  bool boolean(bool /*value*/) final { return Visit({}); }
  bool number_integer(int64_t /*negative*/) final { return Visit({}); }
  bool number_float(double /*value*/, const std::string& /*text*/) final { return Visit({}); }
  bool binary(Json::binary_t& /*value*/) final { return Visit({}); }
  bool number_unsigned(uint64_t value) final {
    return Visit({value <= INT64_MAX ? Kind::kCount : Kind::kOther, static_cast<int64_t>(value)});
  }
  bool string(std::string& value) final { return Visit({Kind::kString, 0, value}); }
  bool start_object(size_t /*size*/) final { return Enter(Kind::kObject); }
  bool start_array(size_t /*size*/) final { return Enter(Kind::kArray); }
  bool end_object() final { return Leave(); }
  bool end_array() final { return Leave(); }
  bool key(std::string& key) final {
    if (depth_ <= std::ssize(keys_)) keys_[depth_ - 1] = key;
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) final {
    return Damaged("it is not valid JSON at byte ", position);
  }

 protected:
  // kCount is a whole number from 0 to 2^63-1. kEnd closes an object or an array.
  enum class Kind : uint8_t { kOther, kCount, kString, kObject, kArray, kEnd };
  struct Value {
    Kind kind = Kind::kOther;
    int64_t count = 0;
    std::string_view text;
  };

  explicit Scanner(std::string_view document) : document_(document) {}

  // Returns false, through one of the three below, to stop.
  virtual bool Visit(const Value& value) = 0;

  bool Refuse(std::string problem) {
    problem_ = std::move(problem);
    return false;
  }
  template <class... Parts>
  bool Damaged(const Parts&... parts) {
    return Refuse(absl::StrCat("has a damaged ", document_, ": ", parts...));
  }
  bool CheckCount(size_t tensors) {
    return tensors <= kMaxTensorsInFile ||
           Refuse(absl::StrCat("names over ", kMaxTensorsInFile, " tensors; split it"));
  }

  // The number of objects and arrays around the value, and its keys in the outermost two.
  int depth() const { return depth_; }
  const std::string& outer_key() const { return keys_[0]; }
  const std::string& inner_key() const { return keys_[1]; }

 private:
  bool Enter(Kind kind) {
    if (depth_ == kMaxDepth) return Damaged("it nests over ", kMaxDepth, " deep");
    const bool go_on = Visit({kind});
    ++depth_;
    return go_on;
  }
  bool Leave() {
    --depth_;
    return Visit({Kind::kEnd});
  }

  std::string_view document_;
  int depth_ = 0;
  std::array<std::string, 2> keys_;
  std::string problem_;
};

// {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {...}}
class HeaderScanner final : public Scanner {
 public:
  HeaderScanner() : Scanner("safetensors header") {}

  SafetensorsHeader header;

 private:
  enum Field : uint8_t { kDtype, kShape, kOffsets };

  bool Visit(const Value& value) override {
    if (depth() == 0) {
      return value.kind == Kind::kObject || value.kind == Kind::kEnd || Damaged("it is no object");
    }
    if (outer_key() == "__metadata__") return true;
    if (depth() == 1) return VisitTensor(value);
    if (inner_key() == "shape") return VisitList(value, kShape, shape_);
    if (inner_key() == "data_offsets") return VisitList(value, kOffsets, offsets_);
    if (inner_key() != "dtype") return true;
    if (value.kind != Kind::kString || seen_[kDtype]) return Wrong("needs one dtype, as a string");
    seen_.set(kDtype);
    header.dtypes.Add(value.text);
    return true;
  }

  bool VisitTensor(const Value& value) {
    if (value.kind == Kind::kObject) {
      header.names.Add(outer_key());
      shape_.clear();
      seen_.reset();
      offsets_.clear();
      return CheckCount(header.names.size());
    }
    if (value.kind != Kind::kEnd || !seen_.all())
      return Wrong("lacks dtype, shape or data_offsets");
    if (offsets_.size() != 2 || offsets_[0] > offsets_[1]) {
      return Wrong("needs two data_offsets, in rising order");
    }
    header.entries.push_back({offsets_[0], offsets_[1], static_cast<uint32_t>(header.sizes.size()),
                              static_cast<uint32_t>(shape_.size())});
    header.sizes.insert(header.sizes.end(), shape_.begin(),
                        shape_.begin() + std::min<size_t>(shape_.size(), kMaxRank));
    return true;
  }

  bool VisitList(const Value& value, Field field, Shape& list) {
    if (depth() == 2 && value.kind == Kind::kEnd) return true;
    if (depth() == 2 && value.kind == Kind::kArray && !seen_[field]) {
      seen_.set(field);
      return true;
    }
    if (depth() == 3 && value.kind == Kind::kCount && list.size() < kMaxDimensions) {
      list.push_back(value.count);
      return true;
    }
    return Wrong(absl::StrCat("needs one ", inner_key(), ", as a short list of 64-bit counts"));
  }

  bool Wrong(std::string_view what) { return Damaged("tensor ", Quoted(outer_key()), " ", what); }

  // Of the tensor that is being read.
  std::bitset<3> seen_;
  Shape shape_;
  Shape offsets_;
};

// {"metadata": {...}, "weight_map": {"name": "shard.safetensors"}}
class IndexScanner final : public Scanner {
 public:
  IndexScanner() : Scanner("index of shards") {}

  ShardMap map;
  bool has_map = false;

 private:
  bool Visit(const Value& value) override {
    if (depth() == 0 || outer_key() != "weight_map" || value.kind == Kind::kEnd) return true;
    if (depth() == 1) {
      has_map = true;
      return value.kind == Kind::kObject || Damaged("weight_map is no object");
    }
    if (value.kind != Kind::kString) {
      return Damaged("weight_map names no file for tensor ", Quoted(inner_key()));
    }
    const auto [shard, added] = numbers_.try_emplace(std::string(value.text), numbers_.size());
    if (added) map.shards.Add(value.text);
    map.names.Add(inner_key());
    map.shard_of.push_back(shard->second);
    return CheckCount(map.names.size());
  }

  std::map<std::string, uint32_t> numbers_;
};

}  // namespace

absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string json, std::string_view label) {
  HeaderScanner scanner;
  ABSL_RETURN_IF_ERROR(scanner.Scan(std::move(json), label));
  return std::move(scanner.header);
}

absl::StatusOr<ShardMap> ParseShardIndex(std::string json, std::string_view label) {
  IndexScanner scanner;
  ABSL_RETURN_IF_ERROR(scanner.Scan(std::move(json), label));
  if (!scanner.has_map) {
    return Unreadable(label, "is JSON without a weight_map, so no index of .safetensors shards");
  }
  return std::move(scanner.map);
}

}  // namespace sumac
