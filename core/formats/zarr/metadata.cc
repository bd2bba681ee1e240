#include "core/formats/zarr/metadata.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "core/formats/attributes.h"
#include "core/formats/numpy_dtypes.h"
#include "core/formats/zarr/json_values.h"
#include "core/storage/messages.h"

namespace sumac::zarr {
namespace {

constexpr int64_t kMostChunksInShard = 1 << 20;

constexpr auto kCodecs = std::to_array<std::pair<std::string_view, Codec::Kind>>({
    {"blosc", Codec::kBlosc},
    {"crc32c", Codec::kCrc32c},
    {"fletcher32", Codec::kFletcher32},
    {"gzip", Codec::kGzip},
    {"lz4", Codec::kLz4},
    {"shuffle", Codec::kShuffle},
    {"zlib", Codec::kZlib},
    {"zstd", Codec::kZstd},
});

constexpr auto kKeysOfVersion3 = std::to_array<std::string_view>(
    {"attributes", "chunk_grid", "chunk_key_encoding", "codecs", "data_type", "dimension_names",
     "fill_value", "node_type", "shape", "storage_transformers", "zarr_format"});

// Version 3 names an extension either by a string, or by an object that may have settings.
std::string NameOf(const Json& extension) {
  return TextOf(extension.is_object() ? Member(extension, "name") : extension);
}
const Json& SettingsOf(const Json& extension) { return Member(extension, "configuration"); }

class Parser {
 public:
  explicit Parser(const std::string& label) { array_.layout.label = label; }

  absl::StatusOr<ArrayMetadata> Version2(const Json& json, const Json& attributes) {
    if (Member(json, "zarr_format") != 2) return Bad("zarr_format");
    ChunkLayout& layout = array_.layout;
    const Json& type = Member(json, "dtype");
    if (type.is_array())
      return Unreadable(layout.label, "has a structured dtype, which is not supported");
    const std::string name = TextOf(type);
    layout.big_endian = name.starts_with('>');
    ABSL_RETURN_IF_ERROR(ReadArray(json, name.substr(name.find_first_of("<>|=") == 0 ? 1 : 0),
                                   Member(json, "chunks")));
    const std::string order = TextOf(Member(json, "order"));
    if (order != "C" && order != "F") return Bad("order");
    if (order == "F") std::ranges::reverse(layout.order);
    ABSL_RETURN_IF_ERROR(ReadSeparator(Member(json, "dimension_separator"), "."));
    for (const Json* codecs : {&Member(json, "filters"), &Member(json, "compressor")}) {
      for (const Json& codec : codecs->is_object() ? Json::array({*codecs}) : *codecs) {
        ABSL_RETURN_IF_ERROR(AddCodec(TextOf(Member(codec, "id")), codec));
      }
    }

    Description& description = array_.description;
    const Json& names = Member(attributes, "_ARRAY_DIMENSIONS");
    description.dimensions = NamesOf(names, layout.spec.shape.size());
    description.attributes = AttributesOf(attributes);
    std::erase_if(description.attributes, [](const Attribute& each) {
      return each.name == "_ARRAY_DIMENSIONS" || each.name.starts_with("_nczarr") ||
             each.name.starts_with("_NCZARR");
    });
    // In a dataset, and only there, the fill is missing.
    const DType dtype = layout.spec.dtype;
    const bool in_dataset =
        names.is_array() || json.contains("_nczarr_array") || json.contains("_NCZARR_ARRAY");
    const bool missing = in_dataset && !Member(json, "fill_value").is_null() && !IsComplex(dtype);
    return Finish(missing ? std::optional(LoadNumber(dtype, layout.fill.data())) : std::nullopt);
  }

  absl::StatusOr<ArrayMetadata> Version3(const Json& json) {
    for (const auto& [key, value] : json.items()) {
      if (std::ranges::count(kKeysOfVersion3, key) == 0 &&
          Member(value, "must_understand") != false)
        return Lacking("extension", key);
    }
    if (const Json& transformers = Member(json, "storage_transformers"); !transformers.empty()) {
      return Lacking("storage transformer", NameOf(transformers.front()));
    }
    const Json& grid = Member(json, "chunk_grid");
    if (NameOf(grid) != "regular") return Lacking("chunk grid", NameOf(grid));
    ABSL_RETURN_IF_ERROR(ReadArray(json, NameOf(Member(json, "data_type")),
                                   Member(SettingsOf(grid), "chunk_shape")));
    const Json& keys = Member(json, "chunk_key_encoding");
    const bool prefixed = NameOf(keys) == "default";
    if (!prefixed && NameOf(keys) != "v2") return Lacking("chunk key encoding", NameOf(keys));
    ABSL_RETURN_IF_ERROR(
        ReadSeparator(Member(SettingsOf(keys), "separator"), prefixed ? "/" : "."));
    if (prefixed) array_.key_prefix = "c";
    ABSL_RETURN_IF_ERROR(ReadCodecs(Member(json, "codecs")));

    Description& description = array_.description;
    description.dimensions =
        NamesOf(Member(json, "dimension_names"), array_.layout.spec.shape.size());
    description.attributes = AttributesOf(Member(json, "attributes"));
    for (Attribute& attribute : description.attributes) {
      // xarray writes a float there as the base64 of its bytes.
      std::string bytes;
      if (attribute.name == "_FillValue" && attribute.texts.size() == 1 &&
          absl::Base64Unescape(attribute.texts[0], &bytes) && bytes.size() == sizeof(double)) {
        attribute =
            NumbersAttribute(attribute.name, DType::kFloat64, std::as_bytes(std::span(bytes)));
      }
    }
    return Finish(std::nullopt);
  }

 private:
  absl::Status Bad(std::string_view key) const {
    return Unreadable(array_.layout.label, "has damaged metadata: its ", key,
                      " is absent or invalid");
  }

  absl::Status Lacking(std::string_view what, std::string_view name) const {
    return Unreadable(array_.layout.label, "has the ", what, " ", Quoted(name),
                      ", which is not supported");
  }

  absl::Status ReadArray(const Json& json, std::string_view type, const Json& chunks) {
    ChunkLayout& layout = array_.layout;
    const std::optional<DType> dtype = ParseNumpyDType(type);
    if (!dtype) return Lacking("dtype", type);
    const std::optional<Shape> shape = SizesOf(Member(json, "shape"));
    const std::optional<Shape> chunk_shape = SizesOf(chunks);
    const auto fill = FillOf(Member(json, "fill_value"), *dtype);
    if (!shape) return Bad("shape");
    if (!chunk_shape || chunk_shape->size() != shape->size()) return Bad("shape of chunks");
    if (!fill) return Bad("fill_value");
    layout.spec = {*dtype, *shape};
    layout.chunk_shape = *chunk_shape;
    // An axis without elements may have chunks without any.
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      if ((*shape)[axis] == 0 && (*chunk_shape)[axis] == 0) layout.chunk_shape[axis] = 1;
    }
    layout.fill = *fill;
    layout.order.resize(shape->size());
    std::iota(layout.order.begin(), layout.order.end(), 0);
    return absl::OkStatus();
  }

  absl::Status ReadSeparator(const Json& json, std::string_view absent) {
    const std::string separator = json.is_null() ? std::string(absent) : TextOf(json);
    if (separator != "." && separator != "/") return Bad("separator of keys");
    array_.separator = separator[0];
    return absl::OkStatus();
  }

  absl::StatusOr<Codec> CodecOf(std::string_view name, const Json& settings) const {
    const auto known = std::ranges::find(kCodecs, absl::StripPrefix(name, "numcodecs."),
                                         [](auto row) { return row.first; });
    if (known == kCodecs.end()) return Lacking("codec", name);
    Codec codec = {known->second};
    if (codec.kind == Codec::kCrc32c && Member(settings, "location") == "start")
      codec.kind = Codec::kLeadingCrc32c;
    if (codec.kind == Codec::kShuffle) {
      const Json& size = Member(settings, "elementsize");
      if (!size.is_null() && (!size.is_number_unsigned() || size.get<uint64_t>() > INT32_MAX))
        return Bad("elementsize");
      codec.values[0] = size.is_null() ? 4 : std::max(size.get<int>(), 1);
    }
    return codec;
  }

  absl::Status AddCodec(const std::string& name, const Json& settings) {
    ABSL_ASSIGN_OR_RETURN(array_.layout.codecs.emplace_back(), CodecOf(name, settings));
    array_.description.codecs.push_back(name);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> IsBigEndian(const Json& bytes_codec, int64_t size) const {
    const std::string endian =
        TextOf(Member(SettingsOf(bytes_codec), "endian"), size == 1 ? "little" : "");
    if (endian != "little" && endian != "big") return Bad("endian");
    return endian == "big";
  }

  // First transposes; then what makes bytes of the array; then codecs of those bytes.
  absl::Status ReadCodecs(const Json& codecs) {
    if (!codecs.is_array()) return Bad("codecs");
    ChunkLayout& layout = array_.layout;
    auto codec = codecs.begin();
    for (; codec != codecs.end() && NameOf(*codec) == "transpose"; ++codec) {
      std::optional<Shape> order = SizesOf(Member(SettingsOf(*codec), "order"));
      if (!order || layout.order.size() > kMaxRank ||
          !std::ranges::is_permutation(*order, layout.order))
        return Bad("transpose");
      for (int64_t& axis : *order) axis = layout.order[axis];
      layout.order = *order;
      array_.description.codecs.emplace_back("transpose");
    }
    if (codec == codecs.end()) return Bad("codecs");
    if (NameOf(*codec) == "sharding_indexed") {
      if (array_.sharding) return Lacking("nested codec", "sharding_indexed");
      if (codec + 1 != codecs.end()) return Lacking("codec around whole shards", NameOf(codec[1]));
      return ReadSharding(SettingsOf(*codec));
    }
    if (NameOf(*codec) != "bytes") return Lacking("codec", NameOf(*codec));
    ABSL_ASSIGN_OR_RETURN(layout.big_endian, IsBigEndian(*codec, SizeOf(layout.spec.dtype)));
    while (++codec != codecs.end())
      ABSL_RETURN_IF_ERROR(AddCodec(NameOf(*codec), SettingsOf(*codec)));
    return absl::OkStatus();
  }

  // The settings are in terms of the shard as the transposes before them have left it.
  absl::Status ReadSharding(const Json& settings) {
    ChunkLayout& layout = array_.layout;
    Sharding& sharding = array_.sharding.emplace(Sharding{layout.chunk_shape, layout.order});
    const std::optional<Shape> inner = SizesOf(Member(settings, "chunk_shape"));
    if (!inner || inner->size() != layout.order.size()) return Bad("shape of chunks");
    double count = 1;
    for (size_t i = 0; i < inner->size(); ++i) {
      int64_t& chunks = sharding.chunks[layout.order[i]];
      const int64_t size = layout.chunk_shape[layout.order[i]] = (*inner)[i];
      if (size == 0 || chunks == 0 || chunks % size != 0) return Bad("shape of chunks");
      count *= static_cast<double>(chunks /= size);
    }
    if (count > kMostChunksInShard)
      return Unreadable(layout.label, "has over ", kMostChunksInShard, " chunks in each shard");

    const std::string location = TextOf(Member(settings, "index_location"), "end");
    if (location != "start" && location != "end") return Bad("index_location");
    sharding.index_first = location == "start";
    const Json& codecs = Member(settings, "index_codecs");
    if (!codecs.is_array() || codecs.empty() || codecs.size() > kMaxCodecs)
      return Bad("index_codecs");
    if (NameOf(codecs[0]) != "bytes") return Lacking("index codec", NameOf(codecs[0]));
    ABSL_ASSIGN_OR_RETURN(sharding.big_endian, IsBigEndian(codecs[0], 8));
    for (size_t i = 1; i < codecs.size(); ++i) {
      if (NameOf(codecs[i]) != "crc32c") return Lacking("index codec", NameOf(codecs[i]));
      sharding.codecs.push_back({Codec::kCrc32c});
    }
    array_.description.codecs.emplace_back("sharding_indexed");
    return ReadCodecs(Member(settings, "codecs"));
  }

  absl::StatusOr<ArrayMetadata> Finish(std::optional<Number> missing) {
    ABSL_RETURN_IF_ERROR(array_.layout.Check());
    Description& description = array_.description;
    description.chunk_shape = array_.layout.chunk_shape;
    description.decoding = DecodingOf(description.attributes, array_.layout.spec.dtype, missing);
    return std::move(array_);
  }

  ArrayMetadata array_;
};

}  // namespace

absl::StatusOr<ArrayMetadata> ParseVersion2(std::string_view array, std::string_view attributes,
                                            const std::string& label) {
  ABSL_ASSIGN_OR_RETURN(const Json json, ParseObject(array, label));
  ABSL_ASSIGN_OR_RETURN(const Json attributes_json, ParseObject(attributes, label));
  return Parser(label).Version2(json, attributes_json);
}

absl::StatusOr<std::optional<ArrayMetadata>> ParseVersion3(std::string_view node,
                                                           const std::string& label) {
  ABSL_ASSIGN_OR_RETURN(const Json json, ParseObject(node, label));
  const std::string kind = TextOf(Member(json, "node_type"));
  if (Member(json, "zarr_format") != 3 || (kind != "array" && kind != "group")) {
    return Unreadable(label, "has a zarr.json that is no array or group of Zarr's version 3");
  }
  if (kind == "group") return std::nullopt;
  return Parser(label).Version3(json);
}

absl::StatusOr<std::optional<std::vector<std::string>>> ParseConsolidated(
    std::string_view document, const std::string& label) {
  ABSL_ASSIGN_OR_RETURN(const Json json, ParseObject(document, label));
  const Json& nodes =
      Member(json.contains("node_type") ? Member(json, "consolidated_metadata") : json, "metadata");
  if (!nodes.is_object()) return std::nullopt;
  std::vector<std::string> paths;
  for (const auto& [key, node] : nodes.items()) {
    std::string_view path = key;
    if (absl::ConsumeSuffix(&path, "/.zarray") || Member(node, "node_type") == "array")
      paths.emplace_back(path);
  }
  return paths;
}

}  // namespace sumac::zarr
