// The sumac program against the real server, as a user runs it.

#include <algorithm>
#include <csignal>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/e2e/server_process.h"

namespace sumac {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

struct Ended {
  int status;
  std::string output;
  std::string errors;
};

// `tensors` are the entries of the header.
std::string Safetensors(const std::string& tensors, std::string_view data) {
  const std::string header = "{" + tensors + "}";
  const uint64_t size = header.size();
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&size), 8), header, data);
}

class CommandTest : public testing::Test {
 protected:
  // In `line`, @ stands for the data root.
  Ended Sumac(std::string_view line, std::string_view input = "") {
    std::vector<std::string> command = {e2e::BuiltProgram("sumac")};
    for (const std::string_view word : absl::StrSplit(line, ' ', absl::SkipEmpty())) {
      command.push_back(word.starts_with('@') ? root_.path().string().append(word.substr(1))
                                              : std::string(word));
    }
    e2e::Process process(command, input, {"SUMAC_TARGET=" + server_.target()});
    return {process.Wait(), process.Output(), process.Errors()};
  }

  std::string Printed(std::string_view line, std::string_view input = "") {
    const Ended ended = Sumac(line, input);
    EXPECT_EQ(ended.status, 0) << line;
    EXPECT_EQ(ended.errors, "");
    return ended.output;
  }

  e2e::TemporaryFolder root_;
  e2e::ServerProcess server_{{"--data-root=" + root_.path().string()}};
};

TEST_F(CommandTest, ReducesJsonFromStandardInput) {
  const char* x = "[[1, 2], [3, 4]]";
  EXPECT_EQ(Printed("reduce - --op sum", x), "10\n");
  EXPECT_EQ(Printed("reduce - --op sum,mean --axes -1", x), "sum   [3 7]\nmean  [1.5 3.5]\n");
  EXPECT_EQ(Printed("--json reduce --op max --op all --axes 0 --keep-dims -", x),
            R"({"max":{"dtype":"int64","shape":[1,2],"values":[[3,4]]},)"
            R"("all":{"dtype":"bool","shape":[1,2],"values":[[true,true]]}})"
            "\n");
  EXPECT_EQ(Printed("reduce - --op sum", "[9223372036854775807, 1, -2]"), "9223372036854775806\n");
}

TEST_F(CommandTest, EachFieldOfARequestHasAFlag) {
  EXPECT_EQ(Printed("reduce - --op variance --ddof 1 --skip-nan --device cpu", "[1, NaN, 3]"),
            "2.0\n");
  EXPECT_EQ(Printed("reduce - --op sum_squares --noop-with-empty-axes", "[2, 3]"), "[4.0 9.0]\n");
  EXPECT_EQ(Printed("reduce - --op mean --result-dtype int8", "[2, 3]"), "2\n");
  EXPECT_EQ(Printed("reduce - --op sum --slice 1::2", "[1, 2, 3, 4]"), "6\n");
  EXPECT_EQ(
      Printed("reduce - --op sum --dtype int8 --quantization 0.5,1 --result-quantization 2,-1",
              "[5, 9]"),
      "2\nint8 (scale 2, zero point -1) []\n");
}

TEST_F(CommandTest, SavedResultsAreReadAgainHereAndByTheServer) {
  EXPECT_THAT(Printed("reduce - --op min,max --axes 0 --out @/r.npy", "[[1, 8], [3, 4]]"),
              HasSubstr("max  saved int64 [2] to "));
  EXPECT_EQ(Printed("reduce @/r.min.npy --op sum"), "5\n");
  EXPECT_EQ(Printed("reduce r.max.npy --remote --op sum --slice 1:"), "8\n");
  root_.Write("x.json", "[1, 2]");
  EXPECT_EQ(Printed("reduce @/x.json --op sum"), "3\n");
}

TEST_F(CommandTest, PutsListsAndDeletes) {
  EXPECT_THAT(Printed("put w - --ttl 2h", "[[1, 2], [3, 4]]"),
              HasSubstr("stored w: int64 [2, 2], 32 B"));
  EXPECT_THAT(Printed("list"), ContainsRegex("\nw +.2, 2. +int64 +32 B +cpu +in [12]h"));
  EXPECT_EQ(Printed("reduce w --stored --op sum --axes 1"), "[3 7]\n");
  EXPECT_THAT(Sumac("put w -", "1").errors, HasSubstr("ALREADY_EXISTS"));
  EXPECT_THAT(Printed("put w - --overwrite --json", "[5]"), HasSubstr(R"("shape":[1])"));
  EXPECT_THAT(Sumac("reduce w --stored --version old --op sum").errors,
              HasSubstr("FAILED_PRECONDITION"));
  EXPECT_THAT(Printed("stats --stored"), ContainsRegex("\nw +.1. +int64 +5 +5 +5.0 +0.0 +0\n"));
  EXPECT_EQ(Sumac("delete [w,x]").output, "");
  EXPECT_EQ(Sumac("delete w --traget elsewhere").status, 2);
  const Ended deleted = Sumac("delete missing w");
  EXPECT_EQ(deleted.status, 1);
  EXPECT_EQ(deleted.output, "deleted w\n");
  EXPECT_EQ(Printed("list --json"), "{\"tensors\":[]}\n");
}

TEST_F(CommandTest, StatsMarksNonFiniteAndSkippedTensorsInItsTableAndStatus) {
  const std::string fine = R"("fine":{"dtype":"I8","shape":[2],"data_offsets":[0,2]})";
  const std::string odd = R"(,"odd":{"dtype":"F6_E3M2","shape":[2],"data_offsets":[2,4]})";
  const std::string bad = R"(,"bad":{"dtype":"F16","shape":[2],"data_offsets":[4,8]})";
  const std::string data("\x01\x03\x7f\x7f\x00\x3c\x00\x7e", 8);
  root_.Write("skips", Safetensors(fine + odd, data.substr(0, 4)));
  root_.Write("all", Safetensors(fine + odd + bad, data));
  for (const std::string stats : {"stats @/", "stats --remote ./"}) {
    EXPECT_EQ(Sumac(stats + "all --name fine").status, 0);
    EXPECT_EQ(Sumac(stats + "all --name typo").status, 1);
    EXPECT_EQ(Sumac(stats + "skips").status, 4);
    const Ended ended = Sumac(stats + "all");
    EXPECT_EQ(ended.status, 3);
    EXPECT_THAT(ended.output, ContainsRegex("fine +.2. +int8 +1 +3 +2.0 +1.0 +0\n"));
    EXPECT_THAT(ended.output, ContainsRegex("\nodd .*skipped: .*F6_E3M2"));
    EXPECT_THAT(ended.output, ContainsRegex("\nbad .* nan +1  <- non-finite\n"));
    EXPECT_THAT(ended.output, HasSubstr("3 tensors, 1 with non-finite values, 1 skipped"));
    EXPECT_THAT(Sumac(stats + "all --name bad --skip-nan --json").output,
                HasSubstr(R"("min":1.0,"max":1.0,"mean":1.0,"std":0.0,"count_nonfinite":1)"));
  }
}

TEST_F(CommandTest, StatsTakesEmptyAndComplexTensors) {
  EXPECT_THAT(Printed("stats - --json", "[]"), HasSubstr(R"("min":null)"));
  EXPECT_THAT(Printed("stats - --dtype complex64", "[[1, 2], [3, 4]]"), HasSubstr("2.0+3.0j"));
  EXPECT_EQ(Sumac("stats - --dtype complex64 --skip-nan", "[[1, NaN]]").status, 3);
}

TEST_F(CommandTest, AFailureIsOneLineThatNamesTheCause) {
  root_.Write("table.csv", "a,b\n1,2\n");
  const std::tuple<const char*, int, const char*> cases[] = {
      {"", 2, "name a command"},
      {"redcue", 2, "redcue"},
      {"reduce -", 2, "--op is required"},
      {"reduce - --op median", 2, "median"},
      {"reduce - --op quantile", 2, "needs --q"},
      {"reduce - --op histogram", 2, "needs --bins"},
      {"reduce - --op sum --windows lat=2", 2, "--windows: 'lat'"},
      {"reduce - --op sum --minus -", 2, "standard input"},
      {"reduce - --op sum --weights-name area", 2, "--weights"},
      {"reduce - --op sum --group-count 3", 2, "--groups"},
      {"reduce x --stored --op sum --where m --where-name m", 2, "--where-from"},
      {"reduce - --op sum --where @/absent.npy", 1, "--where: "},
      {"stats - --op histogram", 2, "use --histogram"},
      {"stats - --q 0.5", 2, "quantile"},
      {"stats - --sort change", 2, "not a column"},
      {"stats - --match weight", 1, "matches 'weight'"},
      {"stats - --against @/absent.npy", 1, "--against: "},
      {"reduce x --op sum --remote --stored", 2, "excludes"},
      {"reduce x --op sum --remote --dtype int8", 2, "--dtype"},
      {"reduce - --op sum --axes 1", 1, "axis 1"},
      {"reduce - --op sum --result-dtype int8", 1, "OUT_OF_RANGE"},
      {"reduce - --op sum --device cuda", 1, "FAILED_PRECONDITION"},
      {"reduce - --op sum --out @/no/r.npy", 1, "--out"},
      {"reduce @/absent\n.npy --op sum", 1, "absent\\n.npy"},
      {"reduce @/table.csv --op sum", 1, "table.csv"},
      {"reduce absent --op sum --stored", 1, "NOT_FOUND"},
      {"reduce caf\xE9.npy --op sum --remote", 1, "UTF-8"},
      {"delete caf\xE9", 1, "UTF-8"},
      {"info --target unix:absent.sock", 1, "absent.sock"},
  };
  for (const auto& [line, status, cause] : cases) {
    const Ended ended = Sumac(line, "[100, 200]");
    EXPECT_EQ(ended.status, status) << line;
    EXPECT_EQ(ended.output, "");
    EXPECT_THAT(ended.errors, HasSubstr(cause));
    EXPECT_EQ(std::ranges::count(ended.errors, '\n'), 1) << ended.errors;
  }
}

TEST_F(CommandTest, InfoAndHealthDescribeTheServer) {
  EXPECT_THAT(Printed("info"), ContainsRegex("message limit +128 MiB\n"));
  EXPECT_THAT(Printed("info --json"),
              HasSubstr(R"("gpus":[],"limits":{"max_message_bytes":134217728)"));
  EXPECT_THAT(Printed("info"), ContainsRegex("count_nonfinite\nknown ops +sum .* histogram\n"));
  EXPECT_EQ(Printed("health"), "SERVING\n");
  server_.Signal(SIGSTOP);
  EXPECT_EQ(Sumac("health --timeout 0.2").status, 1);
  server_.Signal(SIGCONT);
}

TEST_F(CommandTest, HealthFailsWhileAServerDrains) {
  const std::string target = "unix:" + (root_.path() / "socket").string();
  e2e::Process draining({e2e::BuiltProgram("sumac-server"), "--listen=" + target,
                         "--metrics-listen=127.0.0.1:0", "--cuda=off", "--drain-delay=600"});
  const std::string line = "health --target " + target;
  ASSERT_TRUE(e2e::Eventually([&] { return Sumac(line).status == 0; }));
  draining.Signal(SIGTERM);
  EXPECT_TRUE(e2e::Eventually([&] { return Sumac(line).output == "NOT_SERVING\n"; }));
  EXPECT_EQ(Sumac(line).status, 1);
}

}  // namespace
}  // namespace sumac
