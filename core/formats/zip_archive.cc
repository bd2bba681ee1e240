// libzip reads the directory and finds each member. Its handles serve one thread and one position,
// so the members' content is read without it.

#include "core/formats/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/formats/format.h"
#include "core/storage/messages.h"
#include "core/storage/waiting.h"

namespace sumac {
namespace {

// Deflate cannot pack more than this into a byte.
constexpr uint64_t kMaxDeflateRatio = 1032;

}  // namespace

// libzip's view of a File.
class ZipArchive::Reader {
 public:
  explicit Reader(std::shared_ptr<const File> file) : file_(std::move(file)) {
    zip_error_init(&error_);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    if (zip_ != nullptr) zip_discard(zip_);
    zip_error_fini(&error_);
  }

  absl::Status Open() {
    zip_error_t error;
    zip_error_init(&error);
    if (zip_source_t* source = zip_source_function_create(&Callback, this, &error)) {
      zip_ = zip_open_from_source(source, ZIP_RDONLY, &error);
      if (zip_ == nullptr) zip_source_free(source);
    }
    absl::Status status = failure_;
    if (zip_ == nullptr) {
      status.Update(Unreadable(FileLabel(file_->path()), "is cut short (truncated) or damaged: it ",
                               "begins as a zip archive, but does not end in a sound directory (",
                               zip_error_strerror(&error), ")"));
    }
    zip_error_fini(&error);
    return status;
  }

  zip_t* zip() const { return zip_; }

  absl::StatusOr<ZipMember> Locate(zip_uint64_t index, const std::string& label) {
    failure_ = absl::OkStatus();
    zip_stat_t info;
    if (zip_stat_index(zip_, index, 0, &info) != 0) return Failure(label, zip_get_error(zip_));
    if (info.encryption_method != ZIP_EM_NONE) return Unreadable(label, "is encrypted");
    const bool deflated = info.comp_method == ZIP_CM_DEFLATE;
    if (!deflated && info.comp_method != ZIP_CM_STORE) {
      return Unreadable(label, "is compressed by zip method ", info.comp_method,
                        "; store or deflate it, as numpy.savez and numpy.savez_compressed do");
    }
    if (info.size == 0) return ZipMember{.label = label};
    ABSL_ASSIGN_OR_RETURN(const int64_t start, StartOf(index, label));
    if (info.comp_size > static_cast<uint64_t>(file_->size() - start) || info.size > INT64_MAX ||
        (deflated ? info.size / kMaxDeflateRatio > info.comp_size : info.size != info.comp_size)) {
      return Unreadable(label, "is damaged: it claims ", info.size, " bytes packed into ",
                        info.comp_size, ", in an archive of ", file_->size());
    }
    return ZipMember{.label = label,
                     .start = start,
                     .packed_size = static_cast<int64_t>(info.comp_size),
                     .deflated = deflated,
                     .size = static_cast<int64_t>(info.size),
                     .crc = info.crc};
  }

  // Whether the file begins with a member of this archive, and not with one of another.
  bool StartsFile() {
    constexpr int64_t kHeaderBytes = 30;
    const absl::StatusOr<std::string> header = ReadString(*file_, 0, kHeaderBytes);
    if (!header.ok() || !header->starts_with("PK\3\4")) return true;
    const auto first = static_cast<int64_t>(kHeaderBytes + LittleEndian(header->substr(26, 2)) +
                                            LittleEndian(header->substr(28, 2)));
    for (zip_int64_t index = 0; index < zip_get_num_entries(zip_, 0); ++index) {
      // A member without bytes, such as a folder, does not show where it lies.
      if (StartOf(index, "").value_or(first) == first) return true;
    }
    return false;
  }

  // Whether the file ends with this archive's last record, which lies just after its directory.
  bool EndsFile() {
    constexpr int64_t kRecordBytes = 22;
    constexpr int64_t kZip64LocatorBytes = 20;
    int comment_bytes = 0;
    zip_get_archive_comment(zip_, &comment_bytes, ZIP_FL_ENC_RAW);
    const int64_t at = file_->size() - comment_bytes - kRecordBytes;
    const std::string record = ReadString(*file_, at, kRecordBytes).value_or("");
    if (!record.starts_with("PK\5\6")) return false;
    const uint64_t directory_end =
        LittleEndian(record.substr(12, 4)) + LittleEndian(record.substr(16, 4));
    return std::cmp_equal(directory_end, at) ||
           ReadString(*file_, at - kZip64LocatorBytes, 4).value_or("") == "PK\6\7";
  }

 private:
  // libzip does not tell where a member's bytes lie, but shows it by reading the first of them.
  absl::StatusOr<int64_t> StartOf(zip_uint64_t index, const std::string& label) {
    allowance_ = kMaxDirectoryBytes;
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
        zip_fopen_index(zip_, index, ZIP_FL_COMPRESSED), &zip_fclose);
    if (member == nullptr) return Failure(label, zip_get_error(zip_));
    char first = 0;
    const zip_int64_t got = zip_fread(member.get(), &first, 1);
    if (got < 0) return Failure(label, zip_file_get_error(member.get()));
    if (got == 0) return Unreadable(label, "is damaged: the archive has none of its bytes");
    return last_read_;
  }

  absl::Status Failure(std::string_view label, zip_error_t* error) const {
    if (!failure_.ok()) return failure_;
    return Unreadable(label, "is damaged: ", zip_error_strerror(error));
  }

  static zip_int64_t Callback(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
    return static_cast<Reader*>(self)->Serve(data, size, command);
  }

  zip_int64_t Serve(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN:
        return position_ = 0;
      case ZIP_SOURCE_READ:
        return Read({static_cast<std::byte*>(data),
                     std::min<zip_uint64_t>(size, file_->size() - position_)});
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t to =
            zip_source_seek_compute_offset(position_, file_->size(), data, size, &error_);
        if (to < 0) return -1;
        position_ = to;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return position_;
      case ZIP_SOURCE_STAT: {
        auto* info = static_cast<zip_stat_t*>(data);
        zip_stat_init(info);
        info->size = file_->size();
        info->valid = ZIP_STAT_SIZE;
        return sizeof(*info);
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, size);
      default:
        return 0;
    }
  }

  zip_int64_t Read(std::span<std::byte> out) {
    allowance_ -= std::ssize(out);
    failure_.Update(allowance_ >= 0
                        ? file_->Read(position_, out)
                        : Unreadable(FileLabel(file_->path()), "has a zip directory of over ",
                                     kMaxDirectoryBytes, " bytes; split it into several files"));
    if (!failure_.ok()) {
      zip_error_set(&error_, ZIP_ER_READ, 0);
      return -1;
    }
    last_read_ = std::exchange(position_, position_ + std::ssize(out));
    return std::ssize(out);
  }

  std::shared_ptr<const File> file_;
  zip_t* zip_ = nullptr;
  int64_t position_ = 0;
  int64_t last_read_ = 0;
  // What libzip may still read. It keeps all that it reads of the directory.
  int64_t allowance_ = kMaxDirectoryBytes;
  // Why a read failed: for libzip, and in full.
  zip_error_t error_;
  absl::Status failure_;
};

ZipArchive::ZipArchive(std::shared_ptr<const File> file)
    : file_(std::move(file)), reader_(std::make_unique<Reader>(file_)) {}

ZipArchive::~ZipArchive() = default;

absl::StatusOr<std::unique_ptr<ZipArchive>> ZipArchive::Open(std::shared_ptr<const File> file) {
  // What libzip keeps for each member, beside its name.
  constexpr int64_t kMemberBytes = 280;
  std::unique_ptr<ZipArchive> archive(new ZipArchive(std::move(file)));
  ABSL_RETURN_IF_ERROR(archive->reader_->Open());
  archive->size_ = zip_get_num_entries(archive->reader_->zip(), 0);
  for (size_t i = 0; i < archive->size_; ++i)
    archive->memory_bytes_ += kMemberBytes + std::ssize(archive->NameOf(i));
  return archive;
}

std::string_view ZipArchive::NameOf(size_t index) {
  return absl::NullSafeStringView(zip_get_name(reader_->zip(), index, 0));
}

bool ZipArchive::FillsFile() { return reader_->StartsFile() && reader_->EndsFile(); }

absl::StatusOr<ZipMember> ZipArchive::Locate(size_t index, const std::string& label) const {
  ABSL_ASSIGN_OR_RETURN(const auto lock, LockPatiently(mutex_));
  return reader_->Locate(index, label);
}

}  // namespace sumac
