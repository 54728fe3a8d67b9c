#include "tests/readers/text_cases.h"

namespace stoker::test {

void ExpectSamples(const std::vector<TextCase>& cases) {
  const TempDir folder;
  for (const TextCase& one : cases) {
    SCOPED_TRACE(one.bytes.substr(0, 200));
    std::string expected;
    for (const std::string& line : one.expected) expected += line + "\n";
    const absl::StatusOr<std::string> json =
        ReadBothWays(folder.Write(one.name, one.bytes), one.options);
    EXPECT_EQ(json.ok() ? *json : json.status().ToString(), expected);
  }
}

void ExpectErrors(const std::vector<TextCase>& cases) {
  const TempDir folder;
  for (TextCase one : cases) {
    one.expected.push_back(one.name);
    EXPECT_TRUE(
        FailsWith(ReadBothWays(folder.Write(one.name, one.bytes), one.options),
                  one.expected))
        << one.bytes.substr(0, 200);
  }
}

std::string Widened(const std::string& text, size_t width, bool big_endian) {
  std::string wide;
  for (const char letter : text) {
    std::string unit(width, '\0');
    unit[big_endian ? width - 1 : 0] = letter;
    wide += unit;
  }
  return wide;
}

}  // namespace stoker::test
