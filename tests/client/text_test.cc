// What the command line reads and writes, without a server: JSON arrays, flag values and tensors.

#include <algorithm>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/flag_values.h"
#include "client/cli/json_input.h"
#include "client/cli/progress_bar.h"
#include "client/cli/tensor_text.h"
#include "client/cli/words.h"
#include "gmock/gmock.h"

namespace sumac::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// "dtype shape values", or the message of the refusal.
std::string Reread(std::string_view json, std::optional<DType> dtype = std::nullopt) {
  const auto tensor = ParseJsonTensor(json, dtype);
  if (!tensor.ok()) return std::string(tensor.status().message());
  std::ostringstream text;
  text << DTypeName(tensor->spec.dtype) << ' ' << ShapeText(tensor->spec.shape) << ' ';
  WriteJsonValues(*tensor, text);
  return text.str();
}

std::string Shown(std::string_view json, std::optional<DType> dtype = std::nullopt) {
  return TensorText(ParseJsonTensor(json, dtype).value());
}

TEST(JsonInput, TakesTheFirstDtypeThatHoldsTheValuesExactly) {
  EXPECT_EQ(Reread("[true, false]"), "bool [2] [true,false]");
  EXPECT_EQ(Reread("[[9007199254740993], [-9223372036854775808]]"),
            "int64 [2, 1] [[9007199254740993],[-9223372036854775808]]");
  EXPECT_EQ(Reread("[0, 18446744073709551615]"), "uint64 [2] [0,18446744073709551615]");
  EXPECT_EQ(Reread("[1, 2.5, 1e300]"), "float64 [3] [1.0,2.5,1e+300]");
  EXPECT_EQ(Reread("\xEF\xBB\xBF 7\r\n"), "int64 [] 7");
  EXPECT_EQ(Reread("[[], []]"), "float64 [2, 0] [[],[]]");
}

TEST(JsonInput, TakesNonFiniteValuesQuotedOrAsPythonWritesThem) {
  const std::string expected = R"(float64 [3] ["NaN","Infinity","-Infinity"])";
  EXPECT_EQ(Reread(R"(["NaN", "Infinity", "-Infinity"])"), expected);
  EXPECT_EQ(Reread("[NaN, Infinity, -Infinity]"), expected);
}

TEST(JsonInput, TakesAGivenDtype) {
  EXPECT_EQ(Reread("[0.1]", DType::kFloat32), "float32 [1] [0.10000000149011612]");
  EXPECT_EQ(Reread("[1e2]", DType::kInt8), "int8 [1] [100]");
  EXPECT_EQ(Reread("[[1, -2]]", DType::kComplex64), "complex64 [1] [[1.0,-2.0]]");
  EXPECT_THAT(Reread("[1, 2, 3]", DType::kComplex64), HasSubstr("[real, imaginary]"));
  EXPECT_THAT(Reread("[[1, 2], [300, 4]]", DType::kUint8), HasSubstr("[1][0] is 300, outside"));
  EXPECT_THAT(Reread("[9007199254740993.0]", DType::kInt64), HasSubstr("not written as"));
}

TEST(JsonInput, RefusesWhatIsNoTensorAndSaysWhere) {
  const std::pair<std::string, const char*> cases[] = {
      {"[[1, 2], [3]]", "[1] has length 1"},
      {"[[1], []]", "[1] has length 0"},
      {"[[1], 2]", "[1] is a number"},
      {"[1, [2]]", "[1] is an array"},
      {"[[], [[]]]", "[1][0] is an array"},
      {"[[], [1]]", "[1] has length 1"},
      {"[1, null]", "[1] is null"},
      {"[[1], [NA]]", R"([1][0] is "NA", which is no number; write NaN for a gap)"},
      {"[-inf]", "Infinity in full"},
      {"day,rain", "not a JSON array"},
      {R"(["1"])", R"([0] is the string "1")"},
      {R"({"a": 1})", "the input is an object"},
      {"[1, 2", "not a JSON array"},
      {"[1]\n[2]", "line 2"},
      {"[1e999]", "overflow"},
      {" ", "empty"},
      {std::string("[\0]\0", 4), "UTF-8"},
      {"[-9223372036854775809]", "not written as a 64-bit integer"},
      {"[-1, 18446744073709551615]", "[1] is 18446744073709551615, outside"},
      {std::string(100000, '['), "beyond rank 32"},
  };
  for (const auto& [json, complaint] : cases) EXPECT_THAT(Reread(json), HasSubstr(complaint));
}

TEST(TensorText, AlignsColumnsAtTheDecimalPoint) {
  EXPECT_EQ(Shown("[[1, -20], [300, 4]]"), "[[  1 -20]\n [300   4]]");
  EXPECT_EQ(Shown("[[0.25, 10], [NaN, 1.5]]"), "[[  0.25  10.0 ]\n [nan      1.5 ]]");
  EXPECT_EQ(Shown("[[[1]], [[2]]]"), "[[[1]]\n\n [[2]]]");
  EXPECT_EQ(Shown("[[1, -2]]", DType::kComplex128), "[1.0-2.0j]");
  EXPECT_EQ(Shown("true"), "true");
}

TEST(TensorText, GivesAFloatTheDigitsOfItsDtype) {
  EXPECT_EQ(Shown("0.1", DType::kFloat32), "0.1");
  EXPECT_EQ(Shown("0.1", DType::kBfloat16), "0.1");
  EXPECT_EQ(Shown("65504", DType::kFloat16), "65504.0");
  EXPECT_EQ(Shown("0.30000000000000004"), "0.30000000000000004");
  EXPECT_EQ(Shown("3.4028235e38", DType::kFloat32), "3.4028235e+38");
  EXPECT_EQ(Shown("1.7976931348623157e308"), "1.7976931348623157e+308");
  EXPECT_EQ(Shown("5e-324"), "5e-324");
}

TEST(TensorText, WrapsLongRowsAndShowsALargeTensorByItsCorners) {
  const auto counting = [](int count) {
    std::string json = "[0";
    for (int i = 1; i < count; ++i) absl::StrAppend(&json, ",", i);
    return Shown(json + "]");
  };
  EXPECT_EQ(counting(1001), "[   0    1    2 ...  998  999 1000]");
  EXPECT_THAT(counting(30), testing::EndsWith("24 25\n 26 27 28 29]"));
}

TEST(FlagValues, ListsMayBePastedFromPython) {
  EXPECT_EQ(ParseAxes("(0, -1)").value(), (std::vector<int64_t>{0, -1}));
  EXPECT_EQ(ParseOps("MIN, max,min").value(), (std::vector{Op::kMin, Op::kMax}));
  EXPECT_EQ(ParseSelection("[:, -3:, 1:9:2, 4, -1]")->Slices(),
            (std::vector<Slice>{{}, {-3}, {1, 9, 2}, {4, 5}, {-1}}));
  EXPECT_EQ(ParseQuantization("0.5,-3").value(), (Quantization{0.5, -3}));
  EXPECT_EQ(ParseSeconds("1m30s")->count(), 90);
}

TEST(FlagValues, WhatIsAmbiguousIsRefused) {
  for (const char* text : {"", "0,", "1.5", "()"}) EXPECT_FALSE(ParseAxes(text).ok()) << text;
  for (const char* text : {"3.5", "1,", "a:", "1:2:3:4"})
    EXPECT_FALSE(ParseSelection(text).ok()) << text;
  for (const char* text : {"-1", "nan", "soon"}) EXPECT_FALSE(ParseSeconds(text).ok()) << text;
  for (const char* text : {"4", "lat", "lat=0", "=4", "lat=4,", "1.5=2"})
    EXPECT_FALSE(ParseWindows(text).ok()) << text;
  for (const char* text : {"95", "-0.1", "nan", "0.5,"})
    EXPECT_FALSE(ParseQuantiles(text).ok()) << text;
  for (const char* text : {"64", "2,1", "0,nan", "0:8", "8:0:4", "0:inf:4", "0:8:0", "0:8:65537"})
    EXPECT_FALSE(ParseBins(text).ok()) << text;
}

TEST(FlagValues, BinsAreEvenOrGivenByTheirEdges) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  EXPECT_THAT(*ParseBins("-1:1:4"), ElementsAre(-1, -0.5, 0, 0.5, 1));
  EXPECT_THAT(*ParseBins("[-inf, 0, 0, inf]"), ElementsAre(-kInfinity, 0, 0, kInfinity));
  EXPECT_THAT(*ParseBins("-1e308:1e308:2"), ElementsAre(-1e308, 0, 1e308));
  EXPECT_TRUE(
      std::ranges::is_sorted(EvenEdges(0, 3 * std::numeric_limits<double>::denorm_min(), 5)));
}

}  // namespace
}  // namespace sumac::cli
