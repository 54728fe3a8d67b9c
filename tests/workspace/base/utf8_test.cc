// json_test.cc checks the decoder's rules against another library.

#include "workspace/base/utf8.h"

#include <gtest/gtest.h>

namespace stoker::internal {
namespace {

TEST(Utf8, CountsCharactersAndStrayBytes) {
  EXPECT_EQ(CountUtf8Characters(""), 0);
  EXPECT_EQ(CountUtf8Characters("aé日😀"), 4);
  EXPECT_EQ(CountUtf8Characters("\x80\xe6\x97"), 3);
}

TEST(Utf8, APrefixSplitsNoCharacter) {
  EXPECT_EQ(Utf8Prefix("a日b", 3), "a");
  EXPECT_EQ(Utf8Prefix("a日b", 4), "a日");
  EXPECT_EQ(Utf8Prefix("a日b", 9), "a日b");
}

}  // namespace
}  // namespace stoker::internal
