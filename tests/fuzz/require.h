// Makes libFuzzer keep the input that broke an expectation.

#ifndef SUMAC_TESTS_FUZZ_REQUIRE_H_
#define SUMAC_TESTS_FUZZ_REQUIRE_H_

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

namespace sumac {

inline void Require(bool holds, std::string_view what) {
  if (holds) return;
  std::fprintf(stderr, "expected %s\n", std::string(what).c_str());
  std::abort();
}

}  // namespace sumac

#endif  // SUMAC_TESTS_FUZZ_REQUIRE_H_
