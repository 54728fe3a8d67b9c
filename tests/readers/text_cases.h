// Tables of cases for the tests of the text formats.

#ifndef STOKER_TESTS_READERS_TEXT_CASES_H_
#define STOKER_TESTS_READERS_TEXT_CASES_H_

#include <cstddef>
#include <string>
#include <vector>

#include "tests/readers/reading.h"

namespace stoker::test {

struct TextCase {
  std::string name;
  std::string bytes;
  KeyValues options;
  // The samples; or the words of the error.
  std::vector<std::string> expected;
};

// These write each case to a file, and read it streamed and indexed. An error
// must also name the file.
void ExpectSamples(const std::vector<TextCase>& cases);
void ExpectErrors(const std::vector<TextCase>& cases);

// Latin-1 as UTF-16 or UTF-32, by the `width` in bytes.
std::string Widened(const std::string& text, size_t width, bool big_endian);

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_TEXT_CASES_H_
