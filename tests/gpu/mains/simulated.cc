// Gives each test a fresh simulation, and fails it if it broke a library's
// rule.

#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/gpu/sim/control.h"

namespace {

class SimulationKeeper : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    stoker::sim::Reset(stoker::sim::OptionsFromEnvironment());
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    stoker::sim::WaitUntilQuiet();
    for (const std::string& violation : stoker::sim::TakeViolations()) {
      ADD_FAILURE() << "Simulated CUDA: " << violation;
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  testing::InitGoogleMock(&argc, argv);
  stoker::sim::CollectViolations();
  testing::UnitTest::GetInstance()->listeners().Append(new SimulationKeeper);
  return RUN_ALL_TESTS();
}
