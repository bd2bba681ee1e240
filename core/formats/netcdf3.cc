// The header lists dimensions, attributes and variables, all big-endian. A variable whose first
// dimension is the unlimited one has a slice in each *record*, and the records follow the others.

#include "core/formats/netcdf3.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "core/codecs/byte_order.h"
#include "core/formats/attributes.h"
#include "core/formats/element_source.h"
#include "core/formats/format.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

constexpr uint64_t kDimensionsTag = 10;
constexpr uint64_t kVariablesTag = 11;
constexpr uint64_t kAttributesTag = 12;
constexpr uint64_t kCharType = 2;
// For the types from 1 on.
constexpr std::array kTypes = {DType::kInt8,    DType::kUint8,   DType::kInt16, DType::kInt32,
                               DType::kFloat32, DType::kFloat64, DType::kUint8, DType::kUint16,
                               DType::kUint32,  DType::kInt64,   DType::kUint64};
// What parsing makes of a header takes up to ten times as much.
constexpr int64_t kMostHeaderBytes = 8 << 20;

int64_t Padded(int64_t size) { return size + (-size & 3); }

// Some writers count the NUL after a text.
std::string TextIn(std::string_view bytes) { return AsUtf8(bytes.substr(0, bytes.find('\0'))); }

struct ClassicVariable {
  std::string name;
  std::vector<uint32_t> dimensions;
  std::vector<Attribute> attributes;
  uint64_t type = 0;
  int64_t begin = 0;
};

struct ClassicHeader {
  // Negative if the writer did not know it.
  int64_t records = 0;
  // Each with its size, which is 0 for the unlimited one.
  std::vector<std::pair<std::string, int64_t>> dimensions;
  std::vector<ClassicVariable> variables;
  int64_t size = 0;

  bool InRecords(const ClassicVariable& variable) const {
    return !variable.dimensions.empty() && dimensions[variable.dimensions[0]].second == 0;
  }

  // With one record.
  TensorSpec SpecOf(const ClassicVariable& variable) const {
    TensorSpec spec = {kTypes[variable.type - 1]};
    for (const uint32_t id : variable.dimensions) spec.shape.push_back(dimensions[id].second);
    if (InRecords(variable)) spec.shape[0] = 1;
    return spec;
  }
};

class Parser {
 public:
  explicit Parser(const File& file) : file_(file), label_(FileLabel(file.path())) {}

  absl::StatusOr<ClassicHeader> Parse() {
    ABSL_ASSIGN_OR_RETURN(const std::string_view magic, Take(4));
    count_bytes_ = magic[3] == 5 ? 8 : 4;
    const int offset_bytes = magic[3] == 1 ? 4 : 8;
    ClassicHeader header;
    ABSL_ASSIGN_OR_RETURN(const uint64_t records, Word(count_bytes_));
    header.records =
        count_bytes_ == 4 && records == UINT32_MAX ? -1 : static_cast<int64_t>(records);
    if (header.records < -1) return Damaged("the count of records is negative");
    ABSL_ASSIGN_OR_RETURN(const int64_t dimensions, List(kDimensionsTag));
    for (int64_t i = 0; i < dimensions; ++i) {
      auto& [name, size] = header.dimensions.emplace_back();
      ABSL_ASSIGN_OR_RETURN(name, Name());
      ABSL_ASSIGN_OR_RETURN(size, Count(count_bytes_));
    }
    ABSL_RETURN_IF_ERROR(Attributes().status());
    ABSL_ASSIGN_OR_RETURN(const int64_t variables, List(kVariablesTag));
    for (int64_t i = 0; i < variables; ++i) {
      ClassicVariable& variable = header.variables.emplace_back();
      ABSL_ASSIGN_OR_RETURN(variable.name, Name());
      ABSL_ASSIGN_OR_RETURN(const int64_t rank, Count(count_bytes_));
      for (int64_t axis = 0; axis < rank; ++axis) {
        ABSL_ASSIGN_OR_RETURN(const int64_t id, Count(count_bytes_));
        if (id >= dimensions || (axis > 0 && header.dimensions[id].second == 0)) {
          return Damaged(
              absl::StrCat(Quoted(variable.name), " has a dimension that it cannot have"));
        }
        variable.dimensions.push_back(id);
      }
      ABSL_ASSIGN_OR_RETURN(variable.attributes, Attributes());
      ABSL_ASSIGN_OR_RETURN(variable.type, Type());
      // Its size, which saturates and so is worked out anew.
      ABSL_RETURN_IF_ERROR(Take(count_bytes_).status());
      ABSL_ASSIGN_OR_RETURN(variable.begin, Count(offset_bytes));
    }
    header.size = position_;
    return header;
  }

 private:
  absl::Status Damaged(std::string_view how) const {
    return Unreadable(label_, "has a damaged header: ", how);
  }

  // The result stays until the next call.
  absl::StatusOr<std::string_view> Take(int64_t count) {
    if (count > file_.size() - position_) {
      return Unreadable(label_,
                        "is cut short (truncated) or damaged: it ends within its netCDF header");
    }
    if (count > kMostHeaderBytes - position_)
      return Unreadable(label_, "has a netCDF header of over ", kMostHeaderBytes, " bytes");
    if (const int64_t have = std::ssize(bytes_); position_ + count > have) {
      const int64_t end =
          std::min(std::max({position_ + count, 2 * have, int64_t{4096}}), file_.size());
      ABSL_ASSIGN_OR_RETURN(const std::string more, ReadString(file_, have, end - have));
      bytes_ += more;
    }
    return std::string_view(bytes_).substr(std::exchange(position_, position_ + count), count);
  }

  absl::StatusOr<uint64_t> Word(int size) {
    ABSL_ASSIGN_OR_RETURN(const std::string_view bytes, Take(size));
    return LittleEndian(std::string(bytes.rbegin(), bytes.rend()));
  }

  absl::StatusOr<int64_t> Count(int size) {
    ABSL_ASSIGN_OR_RETURN(const uint64_t count, Word(size));
    if (count >> 62 != 0) return Damaged("a size is negative, or beyond any file's");
    return static_cast<int64_t>(count);
  }

  absl::StatusOr<uint64_t> Type() {
    ABSL_ASSIGN_OR_RETURN(const uint64_t type, Word(4));
    if (type < 1 || type > kTypes.size()) return Damaged(absl::StrCat("there is no type ", type));
    return type;
  }

  // A count, and that many elements.
  absl::StatusOr<std::string> Elements(int64_t size) {
    ABSL_ASSIGN_OR_RETURN(const int64_t count, Count(count_bytes_));
    const int64_t bytes = std::min(count, kMostHeaderBytes) * size;
    ABSL_ASSIGN_OR_RETURN(const std::string_view padded, Take(Padded(bytes)));
    return std::string(padded.substr(0, bytes));
  }

  absl::StatusOr<std::string> Name() {
    ABSL_ASSIGN_OR_RETURN(const std::string name, Elements(1));
    return TextIn(name);
  }

  // How many entries follow.
  absl::StatusOr<int64_t> List(uint64_t tag) {
    ABSL_ASSIGN_OR_RETURN(const uint64_t found, Word(4));
    ABSL_ASSIGN_OR_RETURN(const int64_t count, Count(count_bytes_));
    if (found != tag && (found != 0 || count != 0)) return Damaged("a list has the wrong tag");
    return count;
  }

  absl::StatusOr<std::vector<Attribute>> Attributes() {
    ABSL_ASSIGN_OR_RETURN(const int64_t count, List(kAttributesTag));
    std::vector<Attribute> attributes;
    for (int64_t i = 0; i < count; ++i) {
      ABSL_ASSIGN_OR_RETURN(const std::string name, Name());
      ABSL_ASSIGN_OR_RETURN(const uint64_t type, Type());
      const DType dtype = kTypes[type - 1];
      ABSL_ASSIGN_OR_RETURN(std::string elements, Elements(SizeOf(dtype)));
      const auto bytes = std::as_writable_bytes(std::span(elements));
      if (std::ssize(bytes) > kMaxAttributeBytes) continue;
      SwapBytes(dtype, bytes);
      attributes.push_back(type == kCharType ? Attribute{name, {TextIn(elements)}}
                                             : NumbersAttribute(name, dtype, bytes));
    }
    return attributes;
  }

  const File& file_;
  const std::string label_;
  int count_bytes_ = 4;
  // The file's first bytes, and how many of them have been taken.
  std::string bytes_;
  int64_t position_ = 0;
};

struct Records {
  int64_t count = 0;
  int64_t bytes = 0;
  // Whole ones beyond the count.
  int64_t unread = 0;
};

absl::StatusOr<Records> RecordsOf(const ClassicHeader& header, const File& file) {
  Records records = {header.records};
  int64_t begin = INT64_MAX;
  int64_t variables = 0;
  int64_t last = 0;
  for (const ClassicVariable& variable : header.variables) {
    if (!header.InRecords(variable)) continue;
    const TensorSpec spec = header.SpecOf(variable);
    if (!CheckSpec(spec).ok() || spec.bytes() > (INT64_MAX >> 1) - records.bytes) {
      return Unreadable(FileLabel(file.path()), "has a damaged header: its records are too large");
    }
    last = spec.bytes();
    records.bytes += Padded(last);
    begin = std::min(begin, variable.begin);
    ++variables;
  }
  // A single variable is not padded.
  if (variables == 1) records.bytes = last;
  const int64_t present =
      variables == 0 ? 0 : std::max<int64_t>(file.size() - begin, 0) / records.bytes;
  if (records.count < 0) records.count = present;
  // The file's own padding may look like records of a byte or two.
  if (present > records.count && (present - records.count) * records.bytes >= 4)
    records.unread = present - records.count;
  return records;
}

absl::StatusOr<FileTensor> TensorOf(const ClassicHeader& header, const Records& records,
                                    ClassicVariable& variable,
                                    const std::shared_ptr<const File>& file) {
  const std::string label = TensorLabel(file->path(), variable.name);
  if (variable.type == kCharType)
    return Unreadable(label, "has the dtype char, which is not supported");
  TensorSpec spec = header.SpecOf(variable);
  if (const absl::Status status = CheckSpec(spec); !status.ok())
    return Unreadable(label, "cannot be read: its ", status.message());
  const int64_t run = spec.bytes();
  const bool in_records = header.InRecords(variable);
  const int64_t runs = in_records ? records.count : 1;
  if (in_records) spec.shape[0] = runs;
  if (runs > 0 && variable.begin < header.size)
    return Unreadable(label, "is damaged: it begins within the header");
  const int64_t room = file->size() - variable.begin;
  if (runs > 0 && (run > room || (runs > 1 && runs - 1 > (room - run) / records.bytes))) {
    return Unreadable(label, "is cut short (truncated): the file's ", file->size(),
                      " bytes end before its shape ", ShapeText(spec.shape), " of ",
                      DTypeName(spec.dtype), " does");
  }

  FileTensor tensor = TensorAt(file, variable.begin, spec, std::endian::big);
  if (runs > 1 && run != records.bytes) {
    const StridedLayout layout = {variable.begin, {runs, run}, {records.bytes, 1}};
    tensor.source = std::make_shared<ElementSource>(
        std::make_shared<StridedSource>(file, DType::kUint8, layout), 0, spec.dtype,
        std::endian::big);
  }
  const auto description = std::make_shared<Description>();
  description->decoding = DecodingOf(variable.attributes, spec.dtype);
  description->attributes = std::move(variable.attributes);
  for (const uint32_t id : variable.dimensions)
    description->dimensions.push_back(header.dimensions[id].first);
  tensor.description = description;
  return tensor;
}

}  // namespace

absl::StatusOr<std::shared_ptr<TensorTable>> OpenNetcdf3(const std::shared_ptr<const File>& file) {
  ABSL_ASSIGN_OR_RETURN(ClassicHeader header, Parser(*file).Parse());
  ABSL_ASSIGN_OR_RETURN(const Records records, RecordsOf(header, *file));
  TensorList list;
  for (ClassicVariable& variable : header.variables) {
    ABSL_RETURN_IF_ERROR(
        list.Add(file->path(), variable.name, TensorOf(header, records, variable, file)));
  }
  std::shared_ptr<TensorTable> table = std::move(list).Finish(file->path());
  if (records.unread > 0) {
    table->Warn(absl::StrCat(FileLabel(file->path()), " has ", records.unread,
                             " unread records after the ", records.count,
                             " that its header counts; its writer may not have closed it"));
  }
  return table;
}

}  // namespace sumac
