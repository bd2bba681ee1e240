#include "core/formats/hdf5/dataset.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/chunks/flat_chunks.h"
#include "core/codecs/byte_order.h"
#include "core/formats/hdf5/values.h"
#include "core/storage/messages.h"

namespace sumac::hdf5 {
namespace {

static_assert(H5S_MAX_RANK == kMaxRank);

// A compact dataset lies in its header, which has no more room.
constexpr int64_t kMostCompactBytes = 64 << 10;

struct Filter {
  H5Z_filter_t id;
  std::string_view name;
  // Absent for one that we lack. A file need not hold a filter's name.
  std::optional<Codec::Kind> kind;
};

constexpr auto kFilters = std::to_array<Filter>({
    {H5Z_FILTER_DEFLATE, "deflate", Codec::kZlib},
    {H5Z_FILTER_SHUFFLE, "shuffle", Codec::kShuffle},
    {H5Z_FILTER_FLETCHER32, "fletcher32", Codec::kFletcher32},
    {H5Z_FILTER_SZIP, "szip", Codec::kSzip},
    {32001, "blosc", Codec::kBlosc},
    {32004, "lz4", Codec::kLz4Blocks},
    {32015, "zstd", Codec::kZstd},
    {H5Z_FILTER_NBIT, "nbit"},
    {H5Z_FILTER_SCALEOFFSET, "scaleoffset"},
    {307, "bzip2"},
    {32000, "lzf"},
    {32008, "bitshuffle"},
    {32013, "zfp"},
    {32026, "blosc2"},
});

absl::Status ReadFilters(const Session& session, hid_t properties, Dataset& dataset) {
  const std::string& label = dataset.layout.label;
  const int count = H5Pget_nfilters(properties);
  if (count < 0) return session.Error(label);
  for (int i = 0; i < count; ++i) {
    std::array<unsigned, 4> values{};
    size_t value_count = values.size();
    std::array<char, 64> name{};
    const H5Z_filter_t id = H5Pget_filter2(properties, i, nullptr, &value_count, values.data(),
                                           name.size() - 1, name.data(), nullptr);
    if (id < 0) return session.Error(label);
    const auto known = std::ranges::find(kFilters, id, &Filter::id);
    if (known == kFilters.end() || !known->kind) {
      return Unreadable(
          label, "has the filter ", Quoted(known == kFilters.end() ? name.data() : known->name),
          " (", id, "), which is not supported; rewrite it with deflate, zstd, blosc, lz4 or szip");
    }
    Codec codec = {*known->kind};
    std::ranges::copy(values, codec.values.begin());
    if (codec.kind == Codec::kShuffle && codec.values[0] < 1)
      return Unreadable(label, "is damaged: its shuffle has no size");
    dataset.layout.codecs.push_back(codec);
    dataset.codec_names.emplace_back(known->name);
  }
  return absl::OkStatus();
}

absl::Status ReadChunking(const Session& session, hid_t properties, Dataset& dataset) {
  std::array<hsize_t, kMaxRank> sizes{};
  const int rank = H5Pget_chunk(properties, kMaxRank, sizes.data());
  unsigned options = 0;
  if (rank < 0 || rank > kMaxRank || H5Pget_chunk_opts(properties, &options) < 0)
    return session.Error(dataset.layout.label);
  dataset.chunked = true;
  dataset.layout.chunk_shape.assign(sizes.begin(), sizes.begin() + rank);
  dataset.plain_edges = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0;
  return ReadFilters(session, properties, dataset);
}

absl::Status ReadCompact(const Session& session, hid_t id, hid_t type, Dataset& dataset) {
  const ChunkLayout& layout = dataset.layout;
  if (layout.spec.bytes() > kMostCompactBytes)
    return Unreadable(layout.label, "is damaged: it is too large for its header");
  ABSL_ASSIGN_OR_RETURN(Buffer elements, Buffer::Allocate(layout.spec.bytes()));
  if (H5Dread(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, elements.data()) < 0)
    return session.Error(layout.label);
  if (layout.big_endian) SwapBytes(layout.spec.dtype, elements.span());
  dataset.elements = std::make_shared<MemorySource>(std::move(elements));
  return absl::OkStatus();
}

class Chunks final : public ChunkedArray {
 public:
  Chunks(ChunkLayout layout, std::shared_ptr<const File> file, const Dataset& dataset)
      : ChunkedArray(std::move(layout)),
        file_(std::move(file)),
        path_(dataset.path),
        plain_edges_(dataset.plain_edges) {}

  absl::Status Verify() const override { return file_->CheckUnchanged(); }

 private:
  static int64_t NewKey() {
    static std::atomic<int64_t> keys = 0;
    return ++keys;
  }

  absl::StatusOr<ChunkPlace> Locate(const Shape& index) const override {
    const ChunkLayout& all = layout();
    std::array<hsize_t, kMaxRank> corner{};
    bool at_edge = false;
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const int64_t start = index[axis] * all.chunk_shape[axis];
      if (start >= all.written_shape[axis]) return ChunkPlace();
      at_edge |= all.chunk_shape[axis] > all.written_shape[axis] - start;
      corner[axis] = start;
    }
    ABSL_ASSIGN_OR_RETURN(const Session session, Session::Begin(*file_));
    ABSL_ASSIGN_OR_RETURN(std::optional<ChunkPlace> place,
                          session.FindChunk(key_, path_, corner.data(), room_bytes()));
    if (!place) return ChunkPlace();
    place->file = file_;
    if (at_edge && plain_edges_) place->skipped_codecs = UINT32_MAX;
    return *std::move(place);
  }

  const std::shared_ptr<const File> file_;
  const std::string path_;
  const bool plain_edges_;
  const int64_t key_ = NewKey();
};

// A contiguous dataset that was never written.
class OnlyFill final : public ChunkedArray {
 public:
  using ChunkedArray::ChunkedArray;

 private:
  absl::StatusOr<ChunkPlace> Locate(const Shape& /*index*/) const override { return ChunkPlace(); }
};

}  // namespace

absl::StatusOr<Dataset> Dataset::Read(const Session& session, hid_t id, const std::string& path,
                                      const std::string& label) {
  Dataset dataset = {.path = path, .layout = {.label = label}};
  ChunkLayout& layout = dataset.layout;
  const Id properties(H5Dget_create_plist(id));
  if (!properties.valid()) return session.Error(label);
  const H5D_layout_t kind = H5Pget_layout(*properties);
  // Before the shape is asked for, which would open the sources of a virtual dataset.
  if (kind == H5D_VIRTUAL || H5Pget_external_count(*properties) != 0) {
    return Unreadable(
        label, kind == H5D_VIRTUAL ? "is a virtual dataset" : "has external storage",
        ", which could lead out of the data root; name the files that hold its elements");
  }
  const Id type(H5Dget_type(id));
  ABSL_ASSIGN_OR_RETURN(const ElementType element, ElementTypeOf(*type, label));
  const Id space(H5Dget_space(id));
  if (H5Sget_simple_extent_type(*space) == H5S_NULL)
    return Unreadable(label, "has no shape and no elements");
  std::array<hsize_t, kMaxRank> sizes{};
  std::array<hsize_t, kMaxRank> limits{};
  const int rank = H5Sget_simple_extent_dims(*space, sizes.data(), limits.data());
  if (rank < 0) return session.Error(label);
  layout.spec = {element.dtype, {sizes.begin(), sizes.begin() + rank}};
  layout.big_endian = element.big_endian;
  for (int axis = 0; axis < rank; ++axis) dataset.unlimited[axis] = limits[axis] == H5S_UNLIMITED;
  if (const absl::Status status = CheckSpec(layout.spec); !status.ok())
    return Unreadable(label, "cannot be read: its ", status.message());

  H5D_fill_value_t has_fill = H5D_FILL_VALUE_ERROR;
  if (H5Pfill_value_defined(*properties, &has_fill) < 0 ||
      (has_fill == H5D_FILL_VALUE_USER_DEFINED &&
       H5Pget_fill_value(*properties, *type, layout.fill.data()) < 0)) {
    return session.Error(label);
  }
  if (element.big_endian) SwapBytes(element.dtype, layout.fill);

  if (kind == H5D_CHUNKED) {
    ABSL_RETURN_IF_ERROR(ReadChunking(session, *properties, dataset));
  } else if (kind == H5D_COMPACT) {
    ABSL_RETURN_IF_ERROR(ReadCompact(session, id, *type, dataset));
  } else {
    H5D_space_status_t written = H5D_SPACE_STATUS_ERROR;
    if (kind != H5D_CONTIGUOUS || H5Dget_space_status(id, &written) < 0)
      return session.Error(label);
    if (written != H5D_SPACE_STATUS_NOT_ALLOCATED)
      dataset.start = static_cast<int64_t>(H5Dget_offset(id));
  }
  return dataset;
}

absl::StatusOr<FileTensor> Dataset::TensorIn(const std::shared_ptr<const File>& file,
                                             const Shape& shape, Description description) const {
  FileTensor tensor = {.spec = layout.spec, .source = elements};
  if (start) {
    if (*start < 0 || *start > file->size() - layout.spec.bytes()) {
      return Unreadable(layout.label,
                        "is cut short (truncated) or damaged: the file ends before it does");
    }
    tensor = TensorAt(file, *start, layout.spec,
                      layout.big_endian ? std::endian::big : std::endian::little);
  } else if (elements == nullptr) {
    ChunkLayout whole = layout;
    whole.remote = file->remote();
    whole.written_shape = layout.spec.shape;
    if (chunked) whole.spec.shape = shape;
    if (!chunked) whole.chunk_shape = FlatChunkShape(layout.spec);
    ABSL_RETURN_IF_ERROR(whole.Check());
    tensor.spec = whole.spec;
    if (chunked) {
      tensor.chunks = std::make_shared<Chunks>(std::move(whole), file, *this);
    } else {
      tensor.chunks = std::make_shared<OnlyFill>(std::move(whole));
    }
  }
  description.chunk_shape = layout.chunk_shape;
  description.codecs = codec_names;
  tensor.description = std::make_shared<Description>(std::move(description));
  return tensor;
}

}  // namespace sumac::hdf5
