// How tables, lines, JSON and vocabularies get their encoding.

#include <string>
#include <vector>

#include "stoker/sequences.h"
#include "tests/readers/text_cases.h"

namespace stoker::test {
namespace {

struct WideEncoding {
  std::string name;
  size_t width;
  bool big_endian;
};

const WideEncoding kWideEncodings[] = {{"utf-16le", 2, false},
                                       {"UTF-16BE", 2, true},
                                       {"utf-32le", 4, false},
                                       {"utf-32be", 4, true}};

TEST(Encodings, UnmarkedWideTextIsReadOnlyIfItsEncodingIsStated) {
  const std::vector<TextCase> plain = {
      {"a.csv", "a,b\nx,y\n", {}, {"{'a':'x','b':'y'}"}},
      {"a.txt", "x\r\n", {}, {"{'text':'x'}"}},
      {"a.txt", "\nx\n", {}, {"{'text':'x'}"}},
      {"a.jsonl", "{\"a\":1}\n", {}, {"{'a':1}"}}};
  for (const WideEncoding& encoding : kWideEncodings) {
    for (const TextCase& text : plain) {
      const std::string bytes =
          Widened(text.bytes, encoding.width, encoding.big_endian);
      const std::string without_order = encoding.name.substr(0, 6);
      ExpectSamples(
          {{text.name, bytes, {{"encoding", encoding.name}}, text.expected}});
      ExpectErrors({{text.name, bytes, {}, {"encoding=utf-16le"}},
                    {text.name,
                     bytes,
                     {{"encoding", without_order}},
                     {without_order + "be"}}});
    }
  }
}

// Each of these has the byte of a line break in its first letter.
TEST(Encodings, UnmarkedWideTextIsRefusedInAnyScript) {
  const TempDir folder;
  for (const std::u32string text :
       {U"\u4E0A,b\nc,d\n", U"\u4E0D,b\r\nc,d", U"\u0A2E\n"}) {
    for (const WideEncoding& encoding : kWideEncodings) {
      std::string bytes;
      for (const char32_t letter : text) {
        for (size_t i = 0; i < encoding.width; ++i) {
          const size_t place = encoding.big_endian ? encoding.width - 1 - i : i;
          bytes += static_cast<char>(letter >> 8 * place);
        }
      }
      for (const char* name : {"a.csv", "a.txt", "unnamed"}) {
        ExpectErrors({{name, bytes, {}, {"encoding=utf-16le"}}});
      }
      EXPECT_TRUE(FailsWith(Vocabulary::Load(folder.Write("v", bytes)),
                            {"vocab_encoding"}));
    }
  }
}

TEST(Encodings, UnmarkedWideTextIsRefusedWithoutALineBreak) {
  // Russian, Hindi, and a letter with a line break's byte before the zeros.
  for (const std::u16string text :
       {u"\u043C\u0438\u0440", u"\u0928\u092E\u0938", u"\u4E0A ab"}) {
    std::string little;
    std::string big;
    for (const char16_t letter : text) {
      little += {static_cast<char>(letter), static_cast<char>(letter >> 8)};
      big += {static_cast<char>(letter >> 8), static_cast<char>(letter)};
    }
    ExpectErrors({{"a.txt", little, {}, {"encoding=utf-16le"}},
                  {"a.txt", big, {}, {"encoding=utf-16be"}}});
  }
  ExpectSamples(
      {{"a.txt", "a\tbc", {}, {R"({'text':'a\tbc'})"}},
       {"a.txt", "<\x04", {{"encoding", "utf-8"}}, {R"({'text':'<\u0004'})"}}});
}

TEST(Encodings, TheWrongByteOrderIsAnError) {
  ExpectErrors({{"a.txt",
                 Widened("a\nb\n", 2, true),
                 {{"encoding", "utf-16le"}},
                 {"other byte order"}}});
}

TEST(Encodings, Utf8MayHoldZeroBytesBelowItsFirstLine) {
  using std::string_literals::operator""s;
  ExpectSamples(
      {{"a.txt", "a\nb\0c\n"s, {}, {"{'text':'a'}", R"({'text':'b\u0000c'})"}},
       {"a.txt",
        "a\n\0\n"s,
        {{"encoding", "utf-8"}},
        {"{'text':'a'}", R"({'text':'\u0000'})"}}});
  ExpectErrors({{"a.txt", "a\n\0\n"s, {}, {"utf-8", "encoding="}}});
}

TEST(Encodings, TheStatedOneHelpsToTellTheFormat) {
  ExpectSamples({{"unnamed",
                  Widened("a,b\nx,y\n", 2, true),
                  {{"encoding", "utf-16be"}},
                  {"{'a':'x','b':'y'}"}}});
}

TEST(Encodings, AByteOrderMarkOverridesTheOption) {
  for (const std::string stated : {"latin1", "utf-16", "utf-16le", "utf-8"}) {
    ExpectSamples({{"a.txt",
                    "\xFE\xFF" + Widened("\xE9\n", 2, true),
                    {{"encoding", stated}},
                    {"{'text':'\u00E9'}"}},
                   {"a.txt",
                    "\uFEFF\u00E9\n",
                    {{"encoding", stated}},
                    {"{'text':'\u00E9'}"}}});
  }
}

TEST(Encodings, VocabulariesFollowTheSameRule) {
  const TempDir folder;
  const std::string words = folder.Write("a.txt", "\u00E9\n");
  const auto read = [&](const std::string& bytes, const std::string& encoding) {
    KeyValues options = {{"vocab", folder.Write("v", bytes)}};
    if (!encoding.empty()) options["vocab_encoding"] = encoding;
    return ReadBothWays(words, options);
  };
  EXPECT_EQ(Ok(read("a\n\xE9\n", "latin1")), "{'text':1}\n");
  EXPECT_TRUE(FailsWith(read("a\n\xE9\n", ""), {"line 2", "vocab_encoding"}));
  for (const WideEncoding& encoding : kWideEncodings) {
    const auto wide = [&](const std::string& text) {
      return Widened(text, encoding.width, encoding.big_endian);
    };
    EXPECT_EQ(Ok(read(wide("a\n\xE9\n"), encoding.name)), "{'text':1}\n");
    EXPECT_TRUE(FailsWith(read(wide("a\nb"), ""), {"vocab_encoding"}));
  }
}

}  // namespace
}  // namespace stoker::test
