#include "tests/cli/process.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

const ProcessOptions kBesidePlugins = {.folder = STOKER_TEST_PLUGINS};

TEST(PluginCommandTest, CatSharesTheOptionsWithTheReaders) {
  const Outcome padded =
      RunStoker({"cat", "--plugin", "wrapped.so", "--option", "sequence=values",
                 "--option", "max_length=2", "--batches", "1"},
                kBesidePlugins);
  EXPECT_THAT(padded.out, HasSubstr(R"("id":0)")) << padded;
  const Outcome skipping =
      RunStoker({"cat", "--plugin", "counter_indexed.so", "--option", "count=3",
                 "--option", "bad=1", "--option", "on_error=skip"},
                kBesidePlugins);
  EXPECT_EQ(std::ranges::count(skipping.out, '\n'), 2) << skipping;
  EXPECT_THAT(skipping.err, HasSubstr("skipped 1 bad record"));
  const Outcome own = RunStoker(
      {"cat", "--plugin", "wrapped.so", "--option", "size=4"}, kBesidePlugins);
  EXPECT_EQ(own.status, 0) << own;
  const Outcome misspelt =
      RunStoker({"cat", "--plugin", "wrapped.so", "--option", "trow_at=1"},
                kBesidePlugins);
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_THAT(misspelt.err, HasSubstr("did you mean \"throw_at\""));
  const Outcome missing = RunStoker({"cat", "--plugin", "none.so"});
  EXPECT_EQ(missing.status, 1);
  EXPECT_THAT(missing.err, HasSubstr("\"none.so\""));
}

}  // namespace
}  // namespace stoker::test
