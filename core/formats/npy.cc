#include "core/formats/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/formats/element_source.h"
#include "core/formats/format.h"
#include "core/formats/numpy_dtypes.h"
#include "core/storage/messages.h"

namespace sumac {
namespace {

// A header without a structured dtype has under 1 KiB, but for its padding.
constexpr int64_t kMaxHeaderBytes = 1 << 20;

// Takes Python literals off the front of a text. A method that finds none returns nothing.
class Literals {
 public:
  explicit Literals(std::string_view text) : rest_(text) {}

  std::string_view rest() { return rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Take(std::string_view token) {
    if (!rest().starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> String() {
    if (rest().starts_with("u'")) rest_.remove_prefix(1);  // Python 2 could write this.
    if (!rest().starts_with('\'') && !rest_.starts_with('"')) return std::nullopt;
    const size_t end = rest_.find(rest_[0], 1);
    if (end == std::string_view::npos) return std::nullopt;
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<Shape> Tuple() {
    if (!Take("(")) return std::nullopt;
    Shape shape;
    while (!Take(")")) {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) return std::nullopt;
      rest_.remove_prefix(end - rest_.data());
      Take("L");  // Python 2 wrote these.
      if (!Take(",") && !rest().starts_with(')')) return std::nullopt;
    }
    return shape;
  }

 private:
  std::string_view rest_;
};

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

absl::StatusOr<Header> ParseHeader(std::string_view text, std::string_view label) {
  Literals literals(text);
  const auto damaged = [&](std::string_view expected) {
    return Unreadable(label, "has a damaged header: expected ", expected, " at ",
                      Quoted(absl::StripAsciiWhitespace(literals.rest().substr(0, 40))));
  };
  Header header;
  if (!literals.Take("{")) return damaged("a dictionary");
  while (!literals.Take("}")) {
    const auto key = literals.String();
    if (!key || !literals.Take(":")) return damaged("a key and a colon");
    if (key == "descr") {
      if (literals.Take("[")) {
        return Unreadable(label, "has a structured dtype; save each field as an array of its own");
      }
      header.descr = literals.String();
      if (!header.descr) return damaged("the name of a dtype");
    } else if (key == "fortran_order") {
      header.fortran_order = literals.Bool();
      if (!header.fortran_order) return damaged("True or False");
    } else if (key == "shape") {
      header.shape = literals.Tuple();
      if (!header.shape) return damaged("a shape of 64-bit integers");
    } else {
      return Unreadable(label, "has a damaged header: it has the unknown key ", Quoted(*key));
    }
    if (!literals.Take(",") && !literals.rest().starts_with('}')) return damaged("a comma");
  }
  if (!literals.rest().empty()) return damaged("its end");
  if (!header.descr || !header.fortran_order || !header.shape) {
    return Unreadable(label, "has a damaged header: it lacks descr, fortran_order or shape");
  }
  return header;
}

std::string_view WhyLacking(std::string_view code) {
  if (code.starts_with('O')) {
    return "pickled Python objects, which are never loaded because they can run code";
  }
  if (code.starts_with('U') || code.starts_with('S')) return "strings";
  if (code.starts_with('M') || code.starts_with('m')) return "dates or durations";
  if (code.starts_with('V') || code == "f1") {
    return "raw bytes, as .npy holds bfloat16 and 8-bit floats, whose dtype .safetensors keeps";
  }
  return "not supported";
}

absl::StatusOr<DType> ParseDescr(std::string_view descr, std::string_view label) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const std::optional<DType> dtype = ParseNumpyDType(code)) return *dtype;
  return Unreadable(label, "has the dtype ", Quoted(descr), " (", WhyLacking(code),
                    "); save it as bools, integers, floats or complex numbers");
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(const Source& bytes, int64_t size, Trailing trailing,
                                        std::string_view label) {
  int64_t start = 0;
  const auto next = [&](int64_t count) -> absl::StatusOr<std::string> {
    if (count > size - start) {
      return Unreadable(label, "is cut short (truncated): it ends within its header, after ", size,
                        " bytes");
    }
    return ReadString(bytes, std::exchange(start, start + count), count);
  };
  ABSL_ASSIGN_OR_RETURN(const std::string magic, next(std::min(size, std::ssize(kNpyMagic))));
  if (magic != kNpyMagic) return Unreadable(label, "is not a .npy array");
  ABSL_ASSIGN_OR_RETURN(const std::string version, next(2));
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    return Unreadable(label, "has the .npy version ", LittleEndian(version) & 0xff, ".",
                      LittleEndian(version) >> 8, "; those known are 1.0, 2.0 and 3.0");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string length_bytes, next(version[0] == 1 ? 2 : 4));
  const auto length = static_cast<int64_t>(LittleEndian(length_bytes));
  if (length > kMaxHeaderBytes) {
    return Unreadable(label, "is damaged or has a structured dtype: its header claims ", length,
                      " bytes, and the most is ", kMaxHeaderBytes);
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, next(length));
  ABSL_ASSIGN_OR_RETURN(const Header header, ParseHeader(text, label));
  ABSL_ASSIGN_OR_RETURN(const DType dtype, ParseDescr(*header.descr, label));

  TensorSpec spec{dtype, *header.shape};
  if (const absl::Status status = CheckSpec(spec); !status.ok()) {
    return Unreadable(label, "cannot be read: its ", status.message());
  }
  const int64_t present = size - start;
  if (present < spec.bytes() || (present > spec.bytes() && trailing == Trailing::kRefused)) {
    return Unreadable(label, present < spec.bytes() ? "is cut short (truncated)" : "is damaged",
                      ": shape ", ShapeText(spec.shape), " of ", DTypeName(dtype), " needs ",
                      spec.bytes(), " bytes, and it has ", present);
  }
  const std::endian order = header.descr->starts_with('>') ? std::endian::big : std::endian::little;
  return NpyHeader{std::move(spec), *header.fortran_order, order, start};
}

FileTensor NpyHeader::TensorIn(std::shared_ptr<const Source> bytes) const {
  return {spec, fortran_order,
          std::make_shared<ElementSource>(std::move(bytes), start, spec.dtype, byte_order)};
}

absl::StatusOr<std::shared_ptr<TensorTable>> OpenNpy(const std::shared_ptr<const File>& file) {
  const std::string label = FileLabel(file->path());
  ABSL_ASSIGN_OR_RETURN(const NpyHeader header,
                        ReadNpyHeader(*file, file->size(), Trailing::kAllowed, label));
  FileTensor tensor = TensorAt(file, header.start, header.spec, header.byte_order);
  tensor.fortran_order = header.fortran_order;
  std::shared_ptr<TensorTable> table = TableOfOne(file->path(), std::move(tensor));
  if (const int64_t after = file->size() - header.start - header.spec.bytes(); after > 0) {
    table->Warn(absl::StrCat(label, " has ", after,
                             " unread bytes after its first array; for several arrays in one "
                             "file, use numpy.savez"));
  }
  return table;
}

}  // namespace sumac
