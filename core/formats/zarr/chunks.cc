#include "core/formats/zarr/chunks.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "core/codecs/byte_order.h"
#include "core/storage/messages.h"
#include "core/storage/waiting.h"

namespace sumac::zarr {
namespace {

// The shards that an array keeps open, and the memory of their indexes.
constexpr int64_t kMostOpenShards = 256;
constexpr int64_t kIndexMemory = 16 << 20;

struct Shard {
  // Held while it is opened.
  std::mutex mutex;
  std::optional<absl::Status> opened;
  // Null if it was never written.
  std::shared_ptr<const File> file;
  Buffer index;
};

class Chunks final : public ChunkedArray {
 public:
  Chunks(ArrayMetadata& metadata, std::shared_ptr<const Storage> storage, std::string path,
         std::function<absl::Status()> verify)
      : ChunkedArray(std::move(metadata.layout)),
        storage_(std::move(storage)),
        path_(std::move(path)),
        key_prefix_(metadata.key_prefix),
        separator_(1, metadata.separator),
        sharding_(metadata.sharding),
        verify_(std::move(verify)) {}

  absl::Status Verify() const override {
    std::unique_lock lock(mutex_);
    const auto shards = std::exchange(shards_, {});
    opening_order_.clear();
    absl::Status status = closed_shards_;
    lock.unlock();
    for (const auto& [index, shard] : shards) status.Update(CheckUnchanged(*shard));
    return status.ok() ? verify_() : status;
  }

 private:
  static absl::Status CheckUnchanged(Shard& shard) {
    const std::unique_lock lock(shard.mutex, std::try_to_lock);
    return lock && shard.file != nullptr ? shard.file->CheckUnchanged() : absl::OkStatus();
  }

  std::string PathOf(const Shape& index) const {
    if (index.empty()) return JoinPath(path_, key_prefix_.empty() ? "0" : key_prefix_);
    return JoinPath(path_, absl::StrCat(key_prefix_, key_prefix_.empty() ? "" : separator_,
                                        absl::StrJoin(index, separator_)));
  }

  absl::StatusOr<ChunkPlace> Locate(const Shape& index) const override {
    if (!sharding_) return ChunkPlace{.storage = storage_.get(), .path = PathOf(index)};
    Shape of_shard = index;
    int64_t entry = 0;
    for (const int64_t axis : sharding_->order) {
      of_shard[axis] /= sharding_->chunks[axis];
      entry = entry * sharding_->chunks[axis] + index[axis] % sharding_->chunks[axis];
    }
    const std::shared_ptr<Shard> shard = ShardAt(of_shard);
    ABSL_ASSIGN_OR_RETURN(const auto lock, LockPatiently(shard->mutex));
    if (!shard->opened) shard->opened = Open(PathOf(of_shard), *shard);
    ABSL_RETURN_IF_ERROR(*shard->opened);
    if (shard->file == nullptr) return ChunkPlace();
    std::array<int64_t, 2> range{};
    std::memcpy(range.data(), shard->index.data() + entry * sizeof(range), sizeof(range));
    if (range[0] == -1 && range[1] == -1) return ChunkPlace();
    return ChunkPlace{.file = shard->file, .offset = range[0], .size = range[1]};
  }

  std::shared_ptr<Shard> ShardAt(const Shape& index) const {
    const int64_t most =
        std::clamp<int64_t>(kIndexMemory / sharding_->index_bytes(), 2, kMostOpenShards);
    const std::lock_guard lock(mutex_);
    if (const auto found = shards_.find(index); found != shards_.end()) return found->second;
    if (std::ssize(shards_) == most) {
      closed_shards_.Update(CheckUnchanged(*shards_.extract(opening_order_.front()).mapped()));
      opening_order_.pop_front();
    }
    opening_order_.push_back(index);
    return shards_[index] = std::make_shared<Shard>();
  }

  absl::Status Open(const std::string& path, Shard& shard) const {
    const absl::StatusOr<std::shared_ptr<const File>> file =
        storage_->OpenFile(path, Storage::Head::kNotWanted);
    if (absl::IsNotFound(file.status())) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(shard.file, file);
    const std::string label = absl::StrCat("its shard, ", FileLabel(path), ",");
    const int64_t size = sharding_->index_bytes();
    if (size > shard.file->size())
      return Unreadable(label, "is cut short (truncated): it has no room for its index");
    ABSL_ASSIGN_OR_RETURN(shard.index, Buffer::Allocate(size));
    std::span<std::byte> bytes = shard.index.span();
    ABSL_RETURN_IF_ERROR(
        shard.file->ReadOnce(sharding_->index_first ? 0 : shard.file->size() - size, bytes));
    for (const Codec& checksum : sharding_->codecs) {
      ABSL_ASSIGN_OR_RETURN(bytes, sumac::Unpack(checksum, bytes, {}),
                            _.SetPrepend() << label << " has a damaged index: ");
    }
    if (sharding_->big_endian) SwapBytes(DType::kUint64, bytes);
    return absl::OkStatus();
  }

  const std::shared_ptr<const Storage> storage_;
  const std::string path_;
  const std::string key_prefix_;
  const std::string separator_;
  const std::optional<Sharding> sharding_;
  const std::function<absl::Status()> verify_;

  mutable std::mutex mutex_;
  mutable std::map<Shape, std::shared_ptr<Shard>> shards_ ABSL_GUARDED_BY(mutex_);
  mutable std::deque<Shape> opening_order_ ABSL_GUARDED_BY(mutex_);
  // Whether those that are no longer open had stayed as they were.
  mutable absl::Status closed_shards_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

FileTensor TensorOf(ArrayMetadata metadata, std::shared_ptr<const Storage> storage,
                    std::string path, std::function<absl::Status()> verify) {
  metadata.layout.remote = storage->remote();
  FileTensor tensor = {
      .spec = metadata.layout.spec,
      .description = std::make_shared<Description>(std::move(metadata.description))};
  tensor.chunks =
      std::make_shared<Chunks>(metadata, std::move(storage), std::move(path), std::move(verify));
  return tensor;
}

}  // namespace sumac::zarr
