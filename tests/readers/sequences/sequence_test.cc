// Vocabularies, truncation, padding and the options for buckets.

#include <set>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_replace.h>

#include "stoker/sequences.h"
#include "stoker/transform.h"
#include "tests/readers/served_source.h"

namespace stoker::test {
namespace {

TEST(VocabularyTest, FilesAsEditorsSaveThem) {
  using std::string_view_literals::operator""sv;
  const TempDir dir;
  for (const std::string_view text :
       {"a\n\xC3\xA9\n{"sv,
        "\xEF\xBB\xBF"
        "a\r\n\xC3\xA9\r\n{\r\n\r\n"sv,
        "a \r  \xC3\xA9\t\r{\r"sv,
        "\xFF\xFE"
        "a\0\n\0\xE9\0\n\0{\0"sv,
        R"({ "{": 2, "a": 0, "\u00e9": 1 })"sv, R"(["a", "\u00e9", "{"])"sv}) {
    const Vocabulary vocabulary = Ok(Vocabulary::Load(dir.Write("v", text)));
    EXPECT_EQ(vocabulary.size(), 3) << text;
    EXPECT_EQ(vocabulary.Find("a"), 0);
    EXPECT_EQ(vocabulary.Find("\xC3\xA9"), 1);
    EXPECT_EQ(vocabulary.Find("{"), 2);
    EXPECT_EQ(vocabulary.Find("A"), std::nullopt);
  }
  EXPECT_EQ(Ok(Vocabulary::Parse("\xEF\xBB\xBFx\ny")).Find("x"), 0);
  EXPECT_EQ(Ok(Vocabulary::Parse("{\n\"\n}\n")).Find("\""), 1);
  EXPECT_EQ(Ok(Vocabulary::Parse("[\n\",\n[\"\n\",\"\n")).size(), 4);
  EXPECT_EQ(Ok(Vocabulary::Parse("def\n['x',\n")).size(), 2);
  EXPECT_EQ(Ok(Vocabulary::Parse("class 1\nclass 2\nclass 3")).size(), 3);
}

TEST(VocabularyTest, IdsInDoubtAreRefused) {
  const TempDir dir;
  const std::pair<std::string, std::string> cases[] = {
      {"a\n\nb\n", "line 2 is blank"},
      {"a\nb\na\n", "line 3 repeats \"a\" from line 1"},
      {"a\t-1.5\n", "line 1 has a tab"},
      {"the 90\nof 50\nto 7\n", "end in numbers"},
      {"token,id\na,1\nb,0\n", "end in numbers"},
      {"caf\xE9\n", "UTF-8"},
      {R"({"a": -1})", "\"a\""},
      {R"({"a": 0, "a": 1})", "twice"},
      {"// Ids\n{\"a\": 0}\n", "line 2 looks like JSON"},
      {R"(["a", "b",])", "line 1 looks like a JSON array"},
      {"// Ids\n[\n  \"a\",\n  \"b\"\n]\n", "line 3 looks like a JSON array"},
      {R"([ "a", "b", ])", "line 1 looks like a JSON array"},
      {"['a', 'b']", "line 1 looks like a JSON array"},
      {"[\n  'a',\n  'b'\n]\n", "line 2 looks like a JSON array"},
      {R"(["a", 1])", "element 1"},
      {"\n", "no token"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(FailsWith(Vocabulary::Load(dir.Write("vocab.txt", one.first)),
                          {"vocab.txt", one.second}));
  }
  EXPECT_TRUE(FailsWith(Vocabulary::Load(dir.Path("gone")), {"gone"}));
  EXPECT_TRUE(FailsWith(Vocabulary::FromTokens({"a", "a"}), {"twice"}));
}

class SequenceTest : public ::testing::Test {
 protected:
  // Three rows in a column of `type`: four values, none and two.
  absl::StatusOr<std::string> Rows(const std::string& type, KeyValues options) {
    const std::string text = type.starts_with("text")
                                 ? "k\ts\n1\ta b  c a\n2\t\n3\tc z\n"
                                 : "k\ts\n1\t5 6 7 8\n2\t\n3\t1 2\n";
    options["columns"] = "s:" + type;
    STOKER_ASSIGN_OR_RETURN(
        const ServedSource served,
        ServeSource(OpenReader(
            {.paths = {dir_.Write("rows.tsv", text)}, .options = options})));
    return absl::StrReplaceAll(
        served.Json(),
        {{"{\"s\":", ""}, {",\"s_length\":", "/"}, {"}\n", " "}, {"\"", ""}});
  }

  TempDir dir_;
};

TEST_F(SequenceTest, LooksUpTruncatesAndPads) {
  struct Case {
    const char* type;
    KeyValues options;
    const char* rows;
  };
  const std::string vocab = dir_.Write("vocab.txt", "<pad>\n<unk>\na\nb\nc\n");
  const Case cases[] = {
      {"int64[]", {{"max_length", "3"}}, "[5,6,7]/3 [0,0,0]/0 [1,2,0]/2 "},
      {"int8[]",
       {{"max_length", "3"},
        {"truncate", "front"},
        {"pad", "front"},
        {"pad_value", "-1"}},
       "[6,7,8]/3 [-1,-1,-1]/0 [-1,1,2]/2 "},
      {"float32[]",
       {{"pad", "back"}, {"pad_value", "0.5"}},
       "[5,6,7,8]/4 [0.5,0.5,0.5,0.5]/0 [1,2,0.5,0.5]/2 "},
      {"int64[]",
       {{"max_length", "9"}, {"pad_to", "longest"}, {"pad_multiple", "5"}},
       "[5,6,7,8,0]/4 [0,0,0,0,0]/0 [1,2,0,0,0]/2 "},
      {"int64[]", {{"s.max_length", "1"}, {"pad", "none"}}, "[5] [] [1] "},
      {"int64[]", {{"lengths", "s_length"}}, "[5,6,7,8]/4 []/0 [1,2]/2 "},
      {"text[]",
       {{"vocab", vocab}, {"unknown_token", "<unk>"}},
       "[2,3,4,2] [] [4,1] "},
      {"text",
       {{"tokens", "c,b,a"}, {"unknown_id", "-1"}, {"split", "true"}},
       "[2,1,0,2] [] [0,-1] "},
      {"text",
       {{"vocab", vocab},
        {"unknown_token", "<unk>"},
        {"max_length", "3"},
        {"truncate", "front"},
        {"pad_token", "b"}},
       "[3,4,2]/3 [3,3,3]/0 [4,1,3]/2 "},
      {"text",
       {{"vocab", vocab}, {"pad", "front"}, {"on_error", "skip"}},
       "[2,3,4,2]/4 [0,0,0,0]/0 "},
      {"text",
       {{"tokens", "x,c z"}, {"unknown_token", "x"}, {"split", "false"}},
       "0 0 1 "},
      {"text",
       {{"max_length", "3"}, {"pad", "front"}},
       "[a,b,c]/3 [,,]/0 [,c,z]/2 "},
      {"text", {{"split", "true"}}, "[a,b,c,a] [] [c,z] "}};
  for (const Case& one : cases) {
    EXPECT_EQ(Ok(Rows(one.type, one.options)), one.rows)
        << ::testing::PrintToString(one.options);
  }
}

TEST_F(SequenceTest, ErrorsNameThePlaceAndTheOption) {
  EXPECT_TRUE(FailsWith(Rows("text[]", {{"tokens", "a,b,c"}}),
                        {"rows.tsv", "line 4", "\"s\"", "\"z\"", "unknown"}));
  EXPECT_TRUE(FailsWith(Rows("text", {{"tokens", "a"}, {"unknown_token", "a"}}),
                        {"line 2", "split=true"}));
  const std::pair<KeyValues, std::string> cases[] = {
      {{{"tokens", "a"}}, "looks up text"},
      {{{"tokens", "a"}, {"unknown_token", "b"}}, "token of the vocabulary"},
      {{{"unknown_token", "a"}}, "needs vocab"},
      {{{"truncate", "front"}}, "needs max_length"},
      {{{"pad_to", "max_length"}}, "needs max_length"},
      {{{"max_length", "2"}, {"pad_value", "-1"}}, "uint8"},
      {{{"max_length", "2"}, {"time_major", "true"}}, "pad_to=longest"},
      {{{"max_length", "2"}, {"lengths", "s"}}, "another name"},
      {{{"buckets", "4,2"}}, "rising"},
      {{{"sequence", "t"}}, "\"t\""},
      {{{"vocab", "gone.txt"}}, "gone.txt"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(FailsWith(Rows("uint8[]", one.first), {one.second}));
  }
}

TEST_F(SequenceTest, PaddingHasAnIdOfItsOwnUnlessItIsGiven) {
  for (const char* pad_to : {"max_length", "longest"}) {
    const auto rows = [&](KeyValues options) {
      options.insert({{"max_length", "3"}, {"pad_to", pad_to}});
      return Rows("text", options);
    };
    EXPECT_TRUE(FailsWith(rows({{"tokens", "unseen,a,b,c,z"}}),
                          {"id 0", "s.pad_value", "such as 5", "s.pad_token"}));
    EXPECT_TRUE(
        FailsWith(rows({{"tokens", "<unk>,a"}, {"unknown_token", "<unk>"}}),
                  {"s.pad_value"}));
    EXPECT_TRUE(FailsWith(rows({{"tokens", "<pad>,a"}, {"unknown_id", "0"}}),
                          {"unknown tokens", "s.pad_value"}));
    EXPECT_EQ(Ok(rows({{"tokens", "a,b,c,z"}, {"pad_value", "0"}})),
              "[0,1,2]/3 [0,0,0]/0 [2,3,0]/2 ");
    EXPECT_EQ(Ok(rows({{"tokens", "a,[PAD],b,c,z"}})),
              "[0,2,3]/3 [1,1,1]/0 [3,4,1]/2 ");
    EXPECT_EQ(
        Ok(rows({{"vocab", dir_.Write("v", R"({"a":1,"b":2,"c":3,"z":4})")}})),
        "[1,2,3]/3 [0,0,0]/0 [3,4,0]/2 ");
  }
}

TEST_F(SequenceTest, AZeroInAListOfIntegersNeedsAPadValue) {
  const std::string path =
      dir_.Write("a.jsonl", "{\"s\":[2,0]}\n{\"s\":[1]}\n");
  for (const char* pad_to : {"max_length", "longest"}) {
    const auto read = [&](const std::string& type, KeyValues options) {
      options.insert({{"columns", "s:" + type},
                      {"max_length", "2"},
                      {"pad_to", pad_to},
                      {"on_error", "skip"}});
      return ServeSource(OpenReader({.paths = {path}, .options = options}));
    };
    for (const char* type : {"uint8[]", "int16[]", "int32[]", "int64[]"}) {
      EXPECT_TRUE(FailsWith(read(type, {}), {"holds a 0", "s.pad_value"}));
    }
    EXPECT_THAT(Ok(read("int64[]", {{"pad_value", "-100"}})).Json(),
                ::testing::HasSubstr("[1,-100]"));
    EXPECT_OK(read("int64[]", {{"pad_value", "0"}}));
    EXPECT_OK(read("int64[]", {{"max_length", "1"}}));
    EXPECT_OK(read("float32[]", {}));
  }
}

// Saved states hold the chain's fingerprint, and later maps draw by its length.
TEST_F(SequenceTest, SeveralBlobsInOneStepAreAsAChainOfSteps) {
  const std::string path =
      dir_.Write("a.csv", "w,x,y\np q,a b,a\nr,b,z\ns t,a,b\n");
  const Vocabulary tokens = Ok(Vocabulary::FromTokens({"<pad>", "a", "b"}));
  DataSource chain =
      Ok(OpenReader({.paths = {path}, .options = {{"on_error", "skip"}}}));
  chain = Ok(TransformSequence(chain, "w", {.split = true}));
  chain = Ok(TransformSequence(chain, "x",
                               {.max_length = 2,
                                .vocabulary = tokens,
                                .pad = Side::kBack,
                                .lengths = "x_length"}));
  chain = Ok(TransformSequence(chain, "y", {.vocabulary = tokens}));
  const DataSource one = Ok(OpenReader({.paths = {path},
                                        .options = {{"on_error", "skip"},
                                                    {"w.split", "true"},
                                                    {"sequence", "x,y"},
                                                    {"tokens", "<pad>,a,b"},
                                                    {"x.max_length", "2"}}}));
  EXPECT_EQ(one.fingerprint(), chain.fingerprint());
  const auto with_draws = [](const DataSource& source) {
    return Ok(ServeSource(Map(source, {.outputs = {{"n", DataType::kUint64}}},
                              [](Sample& in, SampleWriter& out) {
                                out.Add<uint64_t>("n", in.rng()());
                                return absl::OkStatus();
                              })))
        .Json();
  };
  EXPECT_EQ(with_draws(one), with_draws(chain));
  EXPECT_THAT(with_draws(one),
              ::testing::HasSubstr(R"({"w":["s","t"],"x":[1,0],"y":2,)"));
}

TEST_F(SequenceTest, ManyBlobsKeepTheirOwnPaddingAndLengths) {
  std::string row;
  std::string wanted;
  std::string lengths;
  KeyValues options;
  for (int i = 1; i <= 30; ++i) {
    absl::StrAppend(&row, i > 1 ? "," : "{", "\"b", i, "\":[", i, "]");
    const bool is_padded = i % 3 != 0;
    absl::StrAppend(&wanted, i > 1 ? "," : "{", "\"b", i, "\":[", i,
                    is_padded ? absl::StrCat(",", -i) : "", "]");
    if (!is_padded) continue;
    options[absl::StrCat("b", i, ".pad")] = "back";
    options[absl::StrCat("b", i, ".pad_multiple")] = "2";
    options[absl::StrCat("b", i, ".pad_value")] = absl::StrCat(-i);
    options[absl::StrCat("b", i, ".lengths")] =
        i % 2 ? "" : absl::StrCat("n", i);
    if (i % 2 == 0) absl::StrAppend(&lengths, ",\"n", i, "\":1");
  }
  EXPECT_EQ(
      Ok(ServeSource(OpenReader({.paths = {dir_.Write("a.jsonl", row + "}\n")},
                                 .options = options})))
          .Json(),
      wanted + lengths + "}\n");
}

TEST_F(SequenceTest, EachBlobHasItsOwnOptions) {
  const auto read = [this](const KeyValues& options) {
    return ServeSource(
        OpenReader({.paths = {dir_.Write("a.csv", "x,y,kind\nb a,a,dog\n")},
                    .options = options}));
  };
  EXPECT_EQ(Ok(read({{"sequence", "x,y"},
                     {"tokens", "<pad>,a,b"},
                     {"max_length", "1"},
                     {"y.max_length", "2"},
                     {"kind.tokens", "cat,dog"}}))
                .Json(),
            R"({"x":[2],"y":[1,0],"kind":1,"x_length":1,"y_length":1})"
            "\n");
  EXPECT_TRUE(
      FailsWith(read({{"max_length", "1"}}), {"sequence=BLOB", "\"kind\""}));
  EXPECT_TRUE(FailsWith(read({{"max_tokens", "9"}}), {"bucket_by"}));
}

TEST_F(SequenceTest, BucketsKeepTheTokenBudgetAndEverySample) {
  std::string text = "id,words\n";
  for (int id = 0; id < 100; ++id) {
    absl::StrAppend(&text, id, ",");
    for (int i = 0; i <= id * 7 % 20; ++i) text += "a ";
    text += "\n";
  }
  const ServedSource served =
      Ok(ServeSource(OpenReader({.paths = {dir_.Write("a.csv", text)},
                                 .options = {{"columns", "id:int64,words"},
                                             {"words.tokens", "<pad>,a"},
                                             {"words.max_length", "16"},
                                             {"buckets", "5"},
                                             {"max_tokens", "48"}}}),
                     {.batch_size = 64}, {.shuffle = true}));
  std::multiset<int64_t> ids;
  for (const Batch& batch : served.batches) {
    const std::span<const int64_t> lengths =
        batch["words_length"].Span<int64_t>();
    const int64_t longest = std::ranges::max(lengths);
    EXPECT_EQ(batch["words"].shape(), (Shape{batch.size(), longest}));
    EXPECT_LE(batch.size() * longest, 48);
    EXPECT_EQ(std::ranges::min(lengths) > 5, longest > 5);
    for (int64_t i = 0; i < batch.size(); ++i) {
      const int64_t id = batch["id"].Span<int64_t>()[i];
      EXPECT_EQ(lengths[i], std::min<int64_t>(id * 7 % 20 + 1, 16));
      ids.insert(id);
    }
  }
  EXPECT_EQ(ids.size(), 100);
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 100);
  EXPECT_LT(served.batches.size(), 30);
}

TEST_F(SequenceTest, WorksOnDenseRowsFromCode) {
  const DatasetPtr rows = Ok(DatasetFromTensors(
      {{"x", Tensor::FromValues<int32_t>({2, 3}, {1, 2, 3, 4, 5, 6})},
       {"one", Tensor::FromValues<int32_t>({2}, {7, 8})}}));
  const SequenceOptions last_two = {
      .max_length = 2, .truncate = Side::kFront, .pad = Side::kBack};
  EXPECT_EQ(Ok(ServeSource(TransformSequence(rows, "x", last_two))).Json(),
            "{\"x\":[2,3],\"one\":7}\n{\"x\":[5,6],\"one\":8}\n");
  EXPECT_TRUE(FailsWith(ServeSource(TransformSequence(rows, "one", last_two)),
                        {"\"one\"", "only lists"}));
  EXPECT_TRUE(FailsWith(TransformSequence(rows, "x", {.pad = Side::kBack}),
                        {"max_length"}));
}

}  // namespace
}  // namespace stoker::test
