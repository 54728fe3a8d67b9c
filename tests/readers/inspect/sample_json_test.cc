#include "stoker/sample_json.h"

#include <cmath>

#include "stoker/blobs_queue.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

absl::StatusOr<std::string> JsonOf(const std::vector<Tensor>& tensors) {
  QueueOptions options{.blobs = {"a\"", "b"}};
  options.blobs.resize(tensors.size());
  const auto queue = Ok(BlobsQueue::Create(nullptr, options));
  EXPECT_OK(queue->Enqueue(tensors));
  std::string text;
  const absl::Status status = AppendJsonLines(Ok(queue->Dequeue()), text);
  if (!status.ok()) return status;
  return text;
}

TEST(SampleJson, ShowsNumbersExactly) {
  EXPECT_EQ(
      Ok(JsonOf({Tensor::FromValues<float>({1, 4}, {0.1F, -2, NAN, -INFINITY}),
                 Tensor::FromValues<uint64_t>({1}, {UINT64_MAX})})),
      R"({"a\"":[0.1,-2,"NaN","-Infinity"],"b":18446744073709551615})"
      "\n");
  EXPECT_EQ(Ok(JsonOf({Tensor::FromValues<bool>({1, 2, 1}, {true, false}),
                       Tensor::FromValues<Float16>({1}, {Float16(1.5F)})})),
            R"({"a\"":[[true],[false]],"b":1.5})"
            "\n");
}

TEST(SampleJson, ShowsListsAndKeepsTextAsText) {
  const Tensor strings = Tensor::FromStrings({"é\n", "\xff"});
  const std::vector<int64_t> lengths = {0, 2};
  EXPECT_EQ(Ok(JsonOf({Ok(Tensor::FromLists(strings, lengths))})),
            R"({"a\"":[]})"
            "\n"
            R"({"a\"":["é\n",{"base64":"/w=="}]})"
            "\n");
  EXPECT_TRUE(FailsWith(JsonOf({strings, Tensor::Zeros(DataType::kInt8, {1})}),
                        {"\"b\" is int8 [1]", "not 2 rows"}));
}

}  // namespace
}  // namespace stoker::test
