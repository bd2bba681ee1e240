#include "client/cli/json_input.h"

#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/formats/json_words.h"
#include "core/storage/messages.h"
#include "core/tensor/number.h"
#include "nlohmann/json.hpp"

namespace sumac::cli {
namespace {

// From here up, a double no longer tells neighbouring integers apart.
constexpr double kInexactIntegers = 0x1p53;

constexpr std::string_view kGapAdvice = "write NaN for a gap, and use --skip-nan";

// "[1][0]", or "the input" for the outermost value.
std::string PlaceText(std::span<const int64_t> indices) {
  std::string text;
  for (const int64_t index : indices) absl::StrAppend(&text, "[", index, "]");
  return text.empty() ? "the input" : text;
}

// Gathers the numbers and the shape, without building a tree.
class ArrayReader final : public nlohmann::json::json_sax_t {
 public:
  bool boolean(bool value) override { return Add(int64_t{value ? 1 : 0}); }

  bool number_integer(int64_t value) override {
    has_integer_ = true;
    has_negative_ |= value < 0;
    return Add(value);
  }

  bool number_unsigned(uint64_t value) override {
    has_integer_ = true;
    has_huge_ |= std::cmp_greater(value, std::numeric_limits<int64_t>::max());
    return Add(value);
  }

  bool number_float(double value, const std::string& text) override {
    const bool integer = text.find_first_of(".eE") == std::string::npos;
    (integer ? has_integer_ : has_float_) = true;
    return Add(value);
  }

  bool string(std::string& text) override {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    has_float_ = true;
    if (text == "NaN") return Add(std::numeric_limits<double>::quiet_NaN());
    if (text == "Infinity" || text == "-Infinity")
      return Add(text[0] == '-' ? -kInfinity : kInfinity);
    const std::string word = Quoted(text.substr(0, 40));
    if (double number = 0; absl::SimpleAtod(text, &number) && !std::isnan(number)) {
      return Refuse(
          absl::StrCat("is the string ", word,
                       "; write numbers as JSON does, without quotes, and Infinity in full"));
    }
    if (place_.empty()) return Refuse(absl::StrCat("is not a JSON array: it begins with ", word));
    return Refuse(absl::StrCat("is ", word, ", which is no number; ", kGapAdvice));
  }

  bool null() override { return Refuse(absl::StrCat("is null; ", kGapAdvice)); }

  bool start_object(size_t /*size*/) override {
    return Refuse("is an object; give a nested array, such as [[1, 2], [3, 4]]");
  }
  bool key(std::string& /*key*/) override { return false; }
  bool end_object() override { return false; }
  bool binary(nlohmann::json::binary_t& /*bytes*/) override { return false; }

  bool start_array(size_t /*size*/) override {
    if (place_.size() == shape_.size()) {
      if (rank_known_) return Refuse("is an array, where the first of its depth is a number");
      // One more than a tensor has, for the pairs of a complex one.
      if (shape_.size() > kMaxRank) return Refuse(absl::StrCat("is beyond rank ", kMaxRank));
      shape_.push_back(-1);
    }
    place_.push_back(0);
    return true;
  }

  bool end_array() override {
    const int64_t length = place_.back();
    place_.pop_back();
    int64_t& expected = shape_[place_.size()];
    if (expected >= 0 && length != expected) {
      return Refuse(absl::StrCat("has length ", length, ", where the first of its depth has ",
                                 expected, "; a tensor's rows are equally long"));
    }
    expected = length;
    return Advance();
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // Drops the library's "[json.exception.parse_error.101] ".
    const std::string_view message = error.what();
    status_ = absl::InvalidArgumentError(
        absl::StrCat("not a JSON array: ", message.substr(message.find(' ') + 1, 240)));
    return false;
  }

  absl::StatusOr<Tensor> Finish(std::optional<DType> dtype) const {
    ABSL_RETURN_IF_ERROR(status_);
    Tensor tensor{.spec = {dtype.value_or(NaturalDType()), shape_}};
    TensorSpec& spec = tensor.spec;
    if (IsComplex(spec.dtype) && !numbers_.empty()) {
      if (shape_.empty() || shape_.back() != 2) {
        return absl::InvalidArgumentError(
            absl::StrCat("the array has shape ", ShapeText(shape_), ", but each element of ",
                         DTypeName(spec.dtype), " must be a pair, [real, imaginary]"));
      }
      spec.shape.pop_back();
    }
    ABSL_RETURN_IF_ERROR(CheckSpec(spec));
    ABSL_ASSIGN_OR_RETURN(tensor.data, Buffer::Allocate(spec.bytes()));
    const DType part = PartDType(spec.dtype);
    for (int64_t i = 0; i < std::ssize(numbers_); ++i) {
      const absl::Status stored = Store(numbers_[i], part, tensor.data.data() + i * SizeOf(part));
      if (stored.ok()) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(PlaceText(PlaceOf(i)), " is ", stored.message(), " (--dtype sets it)"));
    }
    return tensor;
  }

 private:
  static absl::Status Store(Number number, DType dtype, std::byte* to) {
    const double* rounded = std::get_if<double>(&number);
    if (!IsFloat(dtype) && rounded != nullptr && std::isfinite(*rounded) &&
        std::abs(*rounded) >= kInexactIntegers) {
      return absl::InvalidArgumentError(absl::StrCat("about ", *rounded,
                                                     ", which is not written as a 64-bit integer; "
                                                     "write it so, or use a float dtype"));
    }
    return StoreNumber(number, dtype, to);
  }

  DType NaturalDType() const {
    if (has_float_ || numbers_.empty()) return DType::kFloat64;
    if (!has_integer_) return DType::kBool;
    return has_huge_ && !has_negative_ ? DType::kUint64 : DType::kInt64;
  }

  Shape PlaceOf(int64_t flat) const {
    Shape place(shape_.size());
    for (size_t axis = place.size(); axis-- > 0; flat /= shape_[axis])
      place[axis] = flat % shape_[axis];
    return place;
  }

  bool Add(Number number) {
    if (place_.size() < shape_.size()) {
      return Refuse("is a number, where the first of its depth is an array");
    }
    numbers_.push_back(number);
    return Advance();
  }

  bool Advance() {
    rank_known_ = true;
    if (!place_.empty()) ++place_.back();
    return true;
  }

  bool Refuse(std::string_view why) {
    status_ = absl::InvalidArgumentError(absl::StrCat(PlaceText(place_), " ", why));
    return false;
  }

  std::vector<Number> numbers_;
  // A dimension is -1 until the first array of its depth has ended.
  Shape shape_;
  // The indices of the next value.
  Shape place_;
  bool rank_known_ = false;
  bool has_integer_ = false;
  bool has_negative_ = false;
  bool has_huge_ = false;
  bool has_float_ = false;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Tensor> ParseJsonTensor(std::string_view text, std::optional<DType> dtype) {
  if (absl::StripAsciiWhitespace(text).empty()) {
    return absl::InvalidArgumentError("empty; give a JSON nested array, such as [[1, 2], [3, 4]]");
  }
  if (text.find('\0') != std::string_view::npos) {
    return absl::InvalidArgumentError(
        "not UTF-8 text; save JSON as UTF-8, and give a binary tensor file by its path");
  }
  // JSON forbids the bare words that Python and R write. As strings, they are read or explained.
  const std::string quoted = QuoteWords(text, [](std::string_view word) {
    absl::ConsumePrefix(&word, "-");
    const bool number = !word.empty() && absl::ascii_isdigit(word.front());
    return !number && word != "true" && word != "false" && word != "null";
  });
  ArrayReader reader;
  nlohmann::json::sax_parse(quoted, &reader);
  return reader.Finish(dtype);
}

}  // namespace sumac::cli
