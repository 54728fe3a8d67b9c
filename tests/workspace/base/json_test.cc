// Compares our JSON with that of nlohmann's library.

#include "workspace/base/json.h"

#include <random>

#include <nlohmann/json.hpp>

#include "tests/test_support.h"
#include "workspace/base/utf8.h"

namespace stoker::test {
namespace {

using internal::JsonView;

// Builds a tree from `view`, through its own accessors.
nlohmann::json TreeOf(JsonView view) {
  if (const auto text = view.AsString()) return *text;
  if (const auto count = view.AsCount()) return *count;
  if (const auto number = view.AsNumber()) return *number;
  if (!view.is_object() && !view.is_array()) {
    return nlohmann::json::parse(view.text());
  }
  nlohmann::json tree =
      view.is_object() ? nlohmann::json::object() : nlohmann::json::array();
  EXPECT_OK(view.ForEach([&](const std::string& key, JsonView value) {
    (view.is_object() ? tree[key] : tree.emplace_back()) = TreeOf(value);
    return absl::OkStatus();
  }));
  return tree;
}

TEST(JsonTest, ReadsAndRefusesWhatAnotherParserDoes) {
  const std::string original =
      R"( {"a" : [1, -0.5, 2E+1, true, null, {}, [ ], false], "é日😀": {"b":)"
      R"( "\"\\\/\b\f\n\r\t\u0000\u00e9\u65E5\ud83d\ude00"}, "": 10 } )";
  constexpr std::string_view kLetters =
      "{}[]\",:\\/u0189dD.-+ \t\n\x01\x7f\x80\xa0\xc0\xc3\xe0\xed\xf4\xff";
  std::mt19937 random(5);
  int valid = 0;
  for (int trial = 0; trial < 8000; ++trial) {
    std::string text = original;
    for (int edit = 0; edit < trial % 3; ++edit) {
      const size_t place = random() % text.size();
      const size_t removed = random() % 2;
      const size_t added = random() % 2;
      text.replace(place, removed, added, kLetters[random() % kLetters.size()]);
    }
    if (trial % 3 == 0) text.resize(text.size() - trial / 3 % text.size());
    const nlohmann::json expected = nlohmann::json::parse(text, nullptr, false);
    const absl::StatusOr<JsonView> view = JsonView::Parse(text);
    ASSERT_EQ(view.ok(), !expected.is_discarded()) << text;
    if (!view.ok()) continue;
    ASSERT_EQ(TreeOf(*view), expected) << text;
    ++valid;
  }
  EXPECT_GT(valid, 1000);
}

TEST(JsonTest, BoundsNestingAndCounts) {
  const auto nested = [](size_t levels) {
    return JsonView::Parse(std::string(levels, '[') + std::string(levels, ']'))
        .status();
  };
  EXPECT_OK(nested(128));
  EXPECT_TRUE(FailsWith(nested(1000000), {"after 128 bytes"}));
  EXPECT_EQ(Ok(JsonView::Parse("9223372036854775807")).AsCount(), INT64_MAX);
  for (const char* text : {"9223372036854775808", "-0", "1.0", "1e1", "null"}) {
    EXPECT_EQ(Ok(JsonView::Parse(text)).AsCount(), std::nullopt) << text;
  }
}

TEST(JsonTest, WritesAnyBytesAsAStringThatAnotherParserReads) {
  // These are the bytes at which the rules of UTF-8 or of JSON's escapes
  // change.
  constexpr std::string_view kBytes =
      "a\"\\/\n\x01\x1f\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0"
      "\xf4\xf5\xff";
  std::mt19937 random(6);
  for (int trial = 0; trial < 20000; ++trial) {
    std::string text(random() % 5, ' ');
    for (char& byte : text) byte = kBytes[random() % kBytes.size()];
    const bool valid =
        nlohmann::json::parse(nlohmann::json(text).dump(
            -1, ' ', false, nlohmann::json::error_handler_t::ignore)) == text;
    ASSERT_EQ(internal::IsValidUtf8(text), valid) << trial;
    ASSERT_EQ(nlohmann::json::parse(internal::JsonString(text)) == text, valid)
        << trial;
  }
}

}  // namespace
}  // namespace stoker::test
