#include "core/formats/zip_member.h"

#include <zlib.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "core/backend/phase_clock.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

// What is read at once, and inflated in one turn: some hundreds of microseconds' worth.
constexpr int64_t kChunkBytes = 64 << 10;

uint32_t ExtendCrc(uint32_t crc, std::span<const std::byte> bytes) {
  if (bytes.empty()) return crc;
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

absl::Status CheckCrc(const ZipMember& member, uint32_t crc) {
  if (crc == member.crc) return absl::OkStatus();
  return Unreadable(member.label, "is damaged: its content does not match its CRC checksum");
}

// A CRC is linear, so each read adds its share wherever it lies, and once every byte has been read
// the shares make up the whole. They also fail to where bytes were read twice, so only a plain pass
// over the member may call it damaged.
class StoredMember final : public Source {
 public:
  StoredMember(std::shared_ptr<const Source> archive, ZipMember member)
      : archive_(std::move(archive)), member_(std::move(member)), unread_(member_.size) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    ABSL_RETURN_IF_ERROR(archive_->Read(member_.start + offset, out));
    const uint32_t share =
        crc32_combine(ExtendCrc(0, out), 0, member_.size - offset - std::ssize(out));
    const std::lock_guard lock(mutex_);
    if (unread_ <= 0) return verdict_;
    shares_ ^= share;
    unread_ -= std::ssize(out);
    if (unread_ <= 0 && shares_ != member_.crc) verdict_ = CheckInOnePass();
    return verdict_;
  }

  bool may_block() const override { return true; }

 private:
  absl::Status CheckInOnePass() const {
    std::vector<std::byte> buffer(kChunkBytes);
    uint32_t crc = 0;
    for (int64_t offset = 0; offset < member_.size; offset += kChunkBytes) {
      const auto chunk = std::span(buffer).first(std::min(kChunkBytes, member_.size - offset));
      ABSL_RETURN_IF_ERROR(archive_->Read(member_.start + offset, chunk));
      crc = ExtendCrc(crc, chunk);
    }
    return CheckCrc(member_, crc);
  }

  const std::shared_ptr<const Source> archive_;
  const ZipMember member_;
  mutable std::mutex mutex_;
  mutable int64_t unread_ ABSL_GUARDED_BY(mutex_);
  mutable uint32_t shares_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable absl::Status verdict_ ABSL_GUARDED_BY(mutex_);
};

// One pass over a deflated member.
class Inflater {
 public:
  Inflater(const Source& archive, const ZipMember& member)
      : archive_(archive), member_(member), input_(std::min(kChunkBytes, member.packed_size)) {
    // A negative window size means raw deflate. Should this fail, so does every inflate.
    inflateInit2(&stream_, -MAX_WBITS);
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  int64_t position() const { return position_; }

  absl::Status SkipTo(int64_t offset) {
    while (position_ < offset) {
      skipped_.resize(kChunkBytes);
      ABSL_RETURN_IF_ERROR(
          Next(std::span(skipped_).first(std::min(kChunkBytes, offset - position_))));
    }
    return absl::OkStatus();
  }

  absl::Status Next(std::span<std::byte> out) {
    const ActivityScope decoding(Activity::kDecoding);
    while (!out.empty()) {
      ABSL_RETURN_IF_ERROR(RefillIfEmpty());
      const auto room = static_cast<uInt>(std::min<size_t>(out.size(), 1U << 30));
      stream_.next_out = reinterpret_cast<Bytef*>(out.data());
      stream_.avail_out = room;
      const int code = inflate(&stream_, Z_NO_FLUSH);
      const size_t made = room - stream_.avail_out;
      crc_ = ExtendCrc(crc_, out.first(made));
      position_ += static_cast<int64_t>(made);
      out = out.subspan(made);
      if (code == Z_OK || (code == Z_STREAM_END && out.empty())) continue;
      if (code == Z_MEM_ERROR || code == Z_STREAM_ERROR) {
        return absl::ResourceExhaustedError(absl::StrCat("no memory to inflate ", member_.label));
      }
      return Unreadable(member_.label, "is damaged: its deflated data ",
                        stream_.msg == nullptr ? "ends early" : "has an error: ",
                        absl::NullSafeStringView(stream_.msg));
    }
    return position_ == member_.size ? CheckCrc(member_, crc_) : absl::OkStatus();
  }

 private:
  absl::Status RefillIfEmpty() {
    if (stream_.avail_in > 0) return absl::OkStatus();
    const int64_t size = std::min(std::ssize(input_), member_.packed_size - fetched_);
    ABSL_RETURN_IF_ERROR(archive_.Read(member_.start + fetched_, std::span(input_).first(size)));
    fetched_ += size;
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(size);
    return absl::OkStatus();
  }

  const Source& archive_;
  const ZipMember& member_;
  std::vector<std::byte> input_;
  std::vector<std::byte> skipped_;
  z_stream stream_{};
  int64_t fetched_ = 0;
  int64_t position_ = 0;
  uint32_t crc_ = 0;
};

class DeflatedMember final : public Source {
 public:
  DeflatedMember(std::shared_ptr<const Source> archive, ZipMember member)
      : archive_(std::move(archive)), member_(std::move(member)) {}

  absl::Status Read(int64_t offset, std::span<std::byte> out) const override {
    ABSL_RETURN_IF_ERROR(InflaterBefore(offset).SkipTo(offset));
    return inflater_->Next(out);
  }

  absl::StatusOr<int64_t> Approach(int64_t offset, int64_t size) const override {
    Inflater& inflater = InflaterBefore(offset);
    ABSL_RETURN_IF_ERROR(inflater.SkipTo(std::min(offset, inflater.position() + kChunkBytes)));
    return inflater.position() < offset ? 0 : std::min(size, kChunkBytes);
  }

  bool sequential() const override { return true; }
  bool may_block() const override { return true; }

 private:
  Inflater& InflaterBefore(int64_t offset) const {
    if (inflater_ == nullptr || offset < inflater_->position()) {
      inflater_ = std::make_unique<Inflater>(*archive_, member_);
    }
    return *inflater_;
  }

  const std::shared_ptr<const Source> archive_;
  const ZipMember member_;
  mutable std::unique_ptr<Inflater> inflater_;
};

}  // namespace

std::shared_ptr<const Source> OpenZipMember(std::shared_ptr<const Source> archive,
                                            ZipMember member) {
  if (member.deflated) {
    return std::make_shared<DeflatedMember>(std::move(archive), std::move(member));
  }
  return std::make_shared<StoredMember>(std::move(archive), std::move(member));
}

}  // namespace sumac
