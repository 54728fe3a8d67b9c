#include "workspace/base/json_writer.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <random>

#include <nlohmann/json.hpp>

#include "tests/test_support.h"

namespace stoker::test {
namespace {

using internal::JsonWriter;

std::string RandomJsonText(std::mt19937_64& random) {
  const std::vector<std::string> pieces = {
      "a", "\"", "\\", "/", "\n", "\x01", ",", "é", "😀", std::string(1, '\0')};
  std::string text;
  // A few are longer than the writer's spare room.
  for (size_t left = random() % (random() % 50 == 0 ? 900 : 5); left > 0;
       --left) {
    text += pieces[random() % pieces.size()];
  }
  return text;
}

// Writes a random value, and returns the same value as a tree.
// NOLINTNEXTLINE(misc-no-recursion)
nlohmann::ordered_json WriteRandomJson(std::mt19937_64& random, int levels,
                                       JsonWriter& json) {
  using Tree = nlohmann::ordered_json;
  const uint64_t bits = random();
  switch (random() % (levels > 0 ? 9 : 5)) {
    case 0:
      json.Null();
      return nullptr;
    case 1:
      json.Bool(bits % 2 == 0);
      return bits % 2 == 0;
    case 2:
      json.Number(bits);
      return bits;
    case 3:
      json.Number(static_cast<int64_t>(bits));
      return static_cast<int64_t>(bits);
    case 4: {
      const std::string text = RandomJsonText(random);
      json.String(text);
      return text;
    }
    case 5:
    case 6: {
      Tree array = Tree::array();
      json.BeginArray();
      while (array.size() < bits % 4) {
        array.push_back(WriteRandomJson(random, levels - 1, json));
      }
      json.EndArray();
      return array;
    }
    default: {
      Tree object = Tree::object();
      json.BeginObject();
      while (object.size() < bits % 4) {
        const std::string key =
            std::to_string(object.size()) + RandomJsonText(random);
        object[key] = WriteRandomJson(random, levels - 1, json.Key(key));
      }
      json.EndObject();
      return object;
    }
  }
}

TEST(JsonWriterTest, WritesTheSameBytesAsAnotherLibrary) {
  std::mt19937_64 random(7);
  for (int trial = 0; trial < 1000; ++trial) {
    JsonWriter json;
    const std::string expected = WriteRandomJson(random, 4, json).dump();
    ASSERT_EQ(json.Take(), expected);
  }
}

TEST(JsonWriterTest, NumbersReadBackExactlyOrRoundAsPrintfDoes) {
  std::mt19937_64 random(8);
  std::vector<double> values = {0, 0.125, 2.5, -DBL_MAX, DBL_TRUE_MIN};
  while (values.size() < 2000) {
    const auto value = std::bit_cast<double>(random());
    if (std::isfinite(value)) values.push_back(value);
    values.push_back(static_cast<double>(random() % 1000000) / 7);
  }
  for (const double value : values) {
    JsonWriter json;
    ASSERT_EQ(nlohmann::json::parse(json.Number(value).text()).get<double>(),
              value);
    char expected[400];
    std::snprintf(expected, sizeof(expected), "%.2f,%.9g", value, value);
    ASSERT_EQ(json.Clear().Fixed(value, 2).Significant(value, 9).text(),
              expected);
  }
  EXPECT_EQ(JsonWriter().Number(0.1F).Number(int8_t{65}).Take(), "0.1,65");
  EXPECT_EQ(JsonWriter().Thousandths(7).Thousandths(UINT64_MAX).Take(),
            "0.007,18446744073709551.615");
}

TEST(JsonWriterTest, NumbersThatAreNotFiniteBecomeStrings) {
  JsonWriter json;
  json.BeginArray().Number(NAN).Number(-HUGE_VAL).Fixed(HUGE_VAL, 2);
  EXPECT_EQ(json.Significant(NAN, 9).EndArray().text(),
            R"(["NaN","-Infinity","Infinity","NaN"])");
}

TEST(JsonWriterTest, CanPutASpaceAfterSeparators) {
  JsonWriter json(JsonWriter::Style::kSpaced);
  json.BeginObject().Key("a").BeginArray().String("x,y").Raw("{}").EndArray();
  EXPECT_EQ(json.Key(std::string("b")).Null().EndObject().text(),
            R"({"a": ["x,y", {}], "b": null})");
}

TEST(JsonWriterTest, CopiesKeysAndMembersThatAreFormattedAlready) {
  JsonWriter json;
  json.BeginObject().RawKey(R"("a")").Number(1).Raw(R"("b":2,"c":3)");
  EXPECT_EQ(json.RawKey(R"("d")").Raw("4").EndObject().text(),
            R"({"a":1,"b":2,"c":3,"d":4})");
}

TEST(JsonWriterTest, AddsLinesToATextAndStartsAfreshOnceItIsTaken) {
  JsonWriter json(std::string("1\n"));
  json.BeginArray().EndArray().EndLine().Number(2);
  EXPECT_EQ(json.Take(), "1\n[]\n2");
  EXPECT_EQ(json.Number(3).text(), "3");
}

}  // namespace
}  // namespace stoker::test
