#include "server/transport/message_cost.h"

#include <algorithm>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/formats/joined.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "proto/convert.h"

namespace sumac::server {
namespace {

using google::protobuf::FieldDescriptor;
using Wire = google::protobuf::internal::WireFormatLite;

static_assert(kMaxEntries == kMaxBatchItems, "this is what bounds a batch");

// Generous sizes in memory. A growing array or string may take twice its content.
constexpr int64_t kMessageCost = 256;
constexpr int64_t kStringCost = 96;
constexpr int64_t kNumberCost = 16;
// Protocol Buffers copies the bytes of a Cord field up to this size.
constexpr int64_t kCopiedCordBytes = 512;
constexpr int kMaxDepth = 16;

int64_t MostEntries(const FieldDescriptor& field) {
  const std::string_view name = field.name();
  // Callers repeat it, and it is declared single, so parsing would silently keep the last entry.
  if (name == "raw_input_contents") return 1;
  if (name == "more_paths") return kMaxJoinedFiles - 1;
  if (name == "tensors" || name == "totals") return kMaxContributedTensors;
  if (name == "bins") return kMaxBins + 1;
  const bool elements =
      field.is_packable() && (name.ends_with("values") || name.ends_with("contents"));
  return field.is_repeated() && !elements ? kMaxEntries : INT64_MAX;
}

class Scanner {
 public:
  explicit Scanner(google::protobuf::io::ZeroCopyInputStream& bytes) : in_(&bytes) {}

  // Goes through the `size` bytes of one message.
  absl::Status Scan(const google::protobuf::Descriptor& type, int size, int depth) {
    if (depth > kMaxDepth) return MalformedError(type);
    const auto outer_limit = in_.PushLimit(size);
    const int end = in_.CurrentPosition() + size;
    absl::InlinedVector<int64_t, 16> entries(type.field_count());
    cost_ += kMessageCost;
    while (in_.CurrentPosition() < end) {
      const uint32_t tag = in_.ReadTag();
      const FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
      int64_t count = 1;
      if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED) {
        int length = 0;
        if (!in_.ReadVarintSizeAsInt(&length) || length > end - in_.CurrentPosition()) {
          return MalformedError(type);
        }
        ABSL_ASSIGN_OR_RETURN(count, ScanDelimited(field, length, depth));
      } else if (Wire::GetTagWireType(tag) != Wire::WIRETYPE_START_GROUP &&
                 Wire::SkipField(&in_, tag)) {
        cost_ += 2 * kNumberCost;
      } else {
        return MalformedError(type);
      }
      if (field != nullptr && (entries[field->index()] += count) > 1 &&
          entries[field->index()] > MostEntries(*field)) {
        return absl::InvalidArgumentError(
            absl::StrCat(field->name(), " has ", in_.CurrentPosition() < end ? "at least " : "",
                         entries[field->index()], " entries; the most is ", MostEntries(*field)));
      }
    }
    in_.PopLimit(outer_limit);
    return absl::OkStatus();
  }

  int64_t cost() const { return cost_; }

 private:
  // Gives the number of entries in the next `length` bytes, which the message does have.
  absl::StatusOr<int64_t> ScanDelimited(const FieldDescriptor* field, int length, int depth) {
    if (field != nullptr && field->message_type() != nullptr) {
      ABSL_RETURN_IF_ERROR(Scan(*field->message_type(), length, depth + 1));
      return 1;
    }
    if (field != nullptr && field->is_packable()) {
      const int64_t count = CountPacked(*field, length);
      cost_ += count * kNumberCost;
      return count;
    }
    const bool shared = field != nullptr && field->type() == FieldDescriptor::TYPE_BYTES &&
                        field->cpp_string_type() == FieldDescriptor::CppStringType::kCord &&
                        length > kCopiedCordBytes;
    cost_ += kStringCost + (shared ? 0 : 2 * int64_t{length});
    Skip(length);
    return 1;
  }

  int64_t CountPacked(const FieldDescriptor& field, int length) {
    const auto wire_type = Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field.type()));
    if (wire_type != Wire::WIRETYPE_VARINT) {
      Skip(length);
      return length / (wire_type == Wire::WIRETYPE_FIXED64 ? 8 : 4);
    }
    int64_t count = 0;
    const void* data = nullptr;
    for (int size = 0; length > 0 && in_.GetDirectBufferPointer(&data, &size); length -= size) {
      size = std::min(size, length);
      const auto* first = static_cast<const uint8_t*>(data);
      count += std::count_if(first, first + size, [](uint8_t byte) { return byte < 0x80; });
      Skip(size);
    }
    return count;
  }

  // Cannot fail, because Scan has checked the length.
  void Skip(int size) { static_cast<void>(in_.Skip(size)); }

  google::protobuf::io::CodedInputStream in_;
  int64_t cost_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> ParsingCost(grpc::ByteBuffer& bytes,
                                    const google::protobuf::Descriptor& type) {
  grpc::ProtoBufferReader reader(&bytes);
  Scanner scanner(reader);
  ABSL_RETURN_IF_ERROR(scanner.Scan(type, static_cast<int>(bytes.Length()), 0));
  return scanner.cost();
}

absl::Status MalformedError(const google::protobuf::Descriptor& type) {
  return absl::InvalidArgumentError(
      absl::StrCat("the message is not a well-formed ", type.full_name(),
                   ": it is cut short, of another type, or has a string that is not UTF-8"));
}

}  // namespace sumac::server
