// Makes seeded cases that lean toward edges, in shapes, in requests and in values.

#ifndef SUMAC_TESTS_REFERENCE_RANDOM_CASE_H_
#define SUMAC_TESTS_REFERENCE_RANDOM_CASE_H_

#include <cstdint>
#include <initializer_list>
#include <random>

#include "absl/strings/cord.h"
#include "core/reference/case.h"

namespace sumac::reference {

using Random = std::mt19937_64;

// How many of `count` random trials this build runs. Each costs several times as much under a
// sanitizer, and the release build runs them all.
constexpr int Trials(int count) {
#ifdef SUMAC_SANITIZED
  return (count + 2) / 3;
#else
  return count;
#endif
}

// A number in [low, high].
int64_t Between(Random& random, int64_t low, int64_t high);

inline bool OneIn(Random& random, int64_t n) { return Between(random, 1, n) == 1; }

// In [0, 1).
inline double Unit(Random& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

template <class T>
T Pick(Random& random, std::initializer_list<T> choices) {
  return choices.begin()[Between(random, 0, std::ssize(choices) - 1)];
}

// Of rank 0 to 8, at times empty, with at most `most_elements`.
Shape RandomShape(Random& random, int64_t most_elements);

// Random values, and a request that Solve takes with most of the ops that `dtype` has.
Case RandomCase(Random& random, DType dtype, Shape shape);

// The same with a random mix of operands, windows, quantiles and bins, of which there is at least
// one.
Case RandomSweep(Random& random, DType dtype, Shape shape);

// `data` in fragments cut at any byte, which a Cord does not join. It borrows from `data`.
absl::Cord RandomlyCut(Random& random, const std::vector<std::byte>& data);

}  // namespace sumac::reference

#endif  // SUMAC_TESTS_REFERENCE_RANDOM_CASE_H_
