// What a rank makes of another's request.

#include "collectives/engine/request.h"

#include "tests/test_support.h"
#include "workspace/base/varint.h"

namespace stoker::test {
namespace {

TEST(CollectiveRequestTest, ASizeThatNoMemoryHasIsRefused) {
  const auto decode = [](uint64_t rows, uint64_t columns) {
    const Tensor tensor = Tensor::Zeros(DataType::kFloat32, {1, 1});
    std::string bytes;
    internal::EncodeRequest(
        {internal::CollectiveKind::kAllreduce, "w", {&tensor, 1}}, "", bytes);
    bytes.resize(bytes.size() - 2);  // The two sizes.
    internal::VarintWriter(bytes).Number(rows).Number(columns);
    return internal::CollectiveRequest::Decode(bytes);
  };
  ASSERT_NE(decode(3, 5), nullptr);
  EXPECT_EQ(decode(3, 5)->bytes, 60);
  for (const int bits : {25, 31, 32}) {
    EXPECT_EQ(decode(uint64_t{1} << bits, uint64_t{1} << bits), nullptr)
        << bits;
  }
}

}  // namespace
}  // namespace stoker::test
