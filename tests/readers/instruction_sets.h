// Running a check with each kind of vector code.

#ifndef STOKER_TESTS_READERS_INSTRUCTION_SETS_H_
#define STOKER_TESTS_READERS_INSTRUCTION_SETS_H_

#include <cstdint>

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace stoker::test {

// Those that this processor has, from the best to the plain one.
template <typename Check>
void OnEveryInstructionSet(const Check& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_INSTRUCTION_SETS_H_
