// Tests the type float32[][4], a list of any number of rows.

#include <string>
#include <vector>

#include "tests/readers/text_cases.h"

namespace stoker::test {
namespace {

constexpr char kBoxLines[] =
    "{\"b\":[[1,2]]}\n{\"b\":[]}\n{\"b\":[[3,4],[5,6.5]]}\n";

TEST(ListsOfRows, AreReadFromJsonAndFromText) {
  const KeyValues typed = {{"columns", "b:float32[][2]"}};
  const std::vector<std::string> boxes = {"{'b':[[1,2]]}", "{'b':[]}",
                                          "{'b':[[3,4],[5,6.5]]}"};
  ExpectSamples({
      {"a.jsonl", kBoxLines, typed, boxes},
      {"a.jsonl", kBoxLines, {}, boxes},
      {"a.jsonl", "{\"b\":[[1,2]]}\n{\"b\":[]}\n", {}, {boxes[0], boxes[1]}},
      {"a.csv", "b,n\n\"[[1, 2]]\",0\n[],0\n\"[[3. 4.]\n [5. 6.5]]\",0\n",
       typed, boxes},
      {"a.csv", "b,n\n1 2,0\n,0\n3 4 5 6.5,0\n", typed, boxes},
      {"a.tsv",
       "[[1, 2]]\t7\n",
       {{"columns", "b:int8[][2],n:int8"}, {"header", "false"}},
       {"{'b':[[1,2]],'n':7}"}},
      {"a.jsonl",
       "{\"b\":[[[1],[2]]]}\n{\"b\":null}\n",
       {{"columns", "b:int8[][2][1]"}, {"missing", "0"}},
       {"{'b':[[[1],[2]]]}", "{'b':[]}"}},
      {"a.jsonl",
       std::string("{\"b\":[[0,0],[0]]}\n") + kBoxLines,
       {{"columns", "b:float32[][2]"}, {"on_error", "skip"}},
       boxes},
  });
}

TEST(ListsOfRows, ComeAsAListAndItsShapes) {
  const TempDir folder;
  DataWorkers workers{Workspace()};
  Coordinator* source =
      Ok(workers.AddSource({.name = "boxes", .batch_size = 3},
                           Ok(OpenReader({{folder.Write("a.jsonl", kBoxLines)},
                                          "",
                                          {{"columns", "b:float32[][2]"}}}))));
  ASSERT_OK(workers.Start());
  const Batch batch = Ok(source->queue().Dequeue());
  const auto all = [](auto values) {
    return std::vector(values.begin(), values.end());
  };
  ASSERT_EQ(all(batch.names()), (std::vector<std::string>{"b", "b:shape"}));
  EXPECT_EQ(all(batch.tensors()[0].Span<float>()),
            (std::vector<float>{1, 2, 3, 4, 5, 6.5}));
  EXPECT_EQ(all(batch.tensors()[0].list_offsets()),
            (std::vector<int64_t>{0, 2, 2, 6}));
  EXPECT_EQ(all(batch.tensors()[1].Span<int64_t>()),
            (std::vector<int64_t>{1, 2, 0, 2, 2, 2}));
}

TEST(ListsOfRows, ARowOfAnotherSizeIsAnError) {
  const KeyValues typed = {{"columns", "b:float32[][2]"}};
  ExpectErrors({
      {"a.jsonl",
       "{\"b\":[[1,2,3],[4]]}\n",
       typed,
       {"a list of 3", "float32[][2]"}},
      {"a.csv",
       "b,n\n\"[[1, 2, 3], [4]]\",0\n",
       typed,
       {"does not fit float32[][2]"}},
      {"a.csv", "b,n\n1 2 3,0\n", typed, {"a multiple of 2"}},
  });
  const TempDir folder;
  const std::string path = folder.Write("a.jsonl", kBoxLines);
  for (const char* type : {"b:int8[2][]", "b:int8[][]"}) {
    EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"columns", type}}), {"[][4]"}));
  }
  EXPECT_TRUE(
      FailsWith(ReadBothWays(path, {{"b.max_length", "3"}}), {"has rows"}));
}

}  // namespace
}  // namespace stoker::test
