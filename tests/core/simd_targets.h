// Runs a test's body on every SIMD target that this CPU has.

#ifndef SUMAC_TESTS_CORE_SIMD_TARGETS_H_
#define SUMAC_TESTS_CORE_SIMD_TARGETS_H_

#include <cstdint>

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace sumac {

template <class Run>
void ForEachTarget(Run run) {
  for (int64_t left = hwy::SupportedTargets() & SUMAC_SIMD_TARGETS; left != 0; left &= left - 1) {
    hwy::SetSupportedTargetsForTest(left & -left);
    hwy::GetChosenTarget().Update(left & -left);
    SCOPED_TRACE(hwy::TargetName(left & -left));
    run();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace sumac

#endif  // SUMAC_TESTS_CORE_SIMD_TARGETS_H_
