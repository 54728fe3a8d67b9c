#include "examples/lstm/recall.h"

#include <algorithm>
#include <set>

#include "stoker/data_workers.h"
#include "tests/test_support.h"

namespace recall {
namespace {

using stoker::test::Ok;

TEST(LstmExampleTest, BatchesAreTimeMajorAndUneven) {
  stoker::DataWorkers workers{stoker::Workspace()};
  stoker::Coordinator* source = Ok(
      workers.AddSource({.name = "data", .batch_size = 32}, MakeData(256, 1)));
  ASSERT_OK(workers.Start());
  std::set<int64_t> steps;
  int padded = 0;
  for (const auto& next : source->Epoch()) {
    const stoker::Batch batch = Ok(next);
    const auto [shortest, longest] =
        std::ranges::minmax(batch["lengths"].Span<int64_t>());
    EXPECT_EQ(batch["tokens"].shape(), (stoker::Shape{longest, 32}));
    steps.insert(longest);
    if (shortest < longest) ++padded;
  }
  EXPECT_GE(steps.size(), 6);
  EXPECT_GE(padded, 6);
}

// The last digit is the answer in one sequence of nine, so a model without
// memory gets about 0.2.
TEST(LstmExampleTest, Learns) { EXPECT_GT(Train({.epochs = 2}), 0.9); }

}  // namespace
}  // namespace recall
