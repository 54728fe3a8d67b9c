// Reads a recipe's data to its end, however often it must restart.

#ifndef STOKER_TESTS_SOAK_JOB_H_
#define STOKER_TESTS_SOAK_JOB_H_

#include <cstdint>
#include <string>

#include "stoker/workspace.h"
#include "tests/soak/recipe.h"

namespace stoker::soak {

struct Tally {
  int64_t jobs = 0;
  int64_t samples = 0;
  int64_t starts = 0;
  int64_t resumes = 0;  // From saved state.
  int64_t slow_calls = 0;
  int64_t failures = 0;
  int64_t stalls = 0;       // Timeouts while a call was stuck.
  int64_t stops = 0;        // In mid-stream, for no cause.
  int64_t stuck_stops = 0;  // That had to leave a call behind.
};

// Throws at the first thing that is wrong. Its stuck calls have been released
// when it returns, but may not have ended. `folder` is for its files.
void RunJob(const Recipe& recipe, const Workspace& workspace,
            const std::string& folder, Tally& tally);

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_JOB_H_
