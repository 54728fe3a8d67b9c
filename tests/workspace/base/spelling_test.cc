#include "workspace/base/spelling.h"

#include <string>
#include <vector>

#include <gtest/gtest.h>

namespace stoker::internal {
namespace {

TEST(Spelling, OnlyANearNameIsSuggested) {
  const std::vector<std::string> names = {"momentum", "epochs", "max_steps",
                                          "float32",  "csv",    "lr"};
  EXPECT_EQ(NearSpelling("epcohs", names), "epochs");
  EXPECT_EQ(NearSpelling("EPOCH", names), "epochs");
  EXPECT_EQ(NearSpelling("momentun", names), "momentum");
  EXPECT_EQ(NearSpelling("maxstep", names), "max_steps");
  EXPECT_EQ(NearSpelling("float", names), "float32");
  EXPECT_EQ(NearSpelling("cvs", names), "csv");
  EXPECT_EQ(NearSpelling("ls", names), "lr");
  for (const char* far : {"clip_norm", "steps", "xml", "m", ""}) {
    EXPECT_EQ(NearSpelling(far, names), std::nullopt) << far;
  }
  EXPECT_EQ(SuggestionOrStop("epoch", names, "a."),
            "; did you mean \"a.epochs\"?");
  EXPECT_EQ(SuggestionOrStop("clip_norm", names), ".");
}

}  // namespace
}  // namespace stoker::internal
