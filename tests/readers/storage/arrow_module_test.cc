#include "data_workers/readers/storage/arrow_module.h"

#include <cstdlib>

#include <gtest/gtest.h>

#include "data_workers/readers/storage/environment.h"
#include "stoker/version.h"
#include "tests/test_support.h"

namespace stoker::internal {
namespace {

TEST(ArrowModuleTest, SaysHowToGetAModuleThatIsMissing) {
  setenv("STOKER_ARROW_MODULE", "/no/such/module.so", 1);
  const absl::Status error = FindArrowSymbol("StokerArrowRelease").status();
  unsetenv("STOKER_ARROW_MODULE");
  EXPECT_TRUE(
      test::FailsWith(error, {"/no/such/module.so", "STOKER_WITH_ARROW=ON"}));
  EXPECT_FALSE(IsFaultOfRecord(error));
}

#ifdef STOKER_HAVE_ARROW
TEST(ArrowModuleTest, IsFoundByAProgramInAnotherFolder) {
  const auto release = FindArrowEntry<const char*()>("StokerArrowRelease");
  ASSERT_TRUE(release.ok()) << release.status();
  EXPECT_STREQ((*release)(), kVersion);
}
#endif

}  // namespace
}  // namespace stoker::internal
