// The work on a net grows with its size, and can be cancelled.

#include <algorithm>
#include <functional>

#include "bench/nets/large_nets.h"
#include "nets/analysis/cancellation.h"
#include "nets/executor/first_fit.h"
#include "stoker/cost.h"
#include "stoker/data_parallel.h"
#include "tests/nets/support.h"

namespace stoker::test {
namespace {

using bench::GraphShape;

// A large model's training nets, and a workspace that is ready for its steps.
struct LargeTraining {
  LargeTraining(GraphShape shape, int64_t nodes)
      : large(bench::MakeLargeNet(shape, nodes)),
        nets(Ok(MakeTrainingNets(large.model, {.momentum = 0.9}))),
        queue(Ok(BlobsQueue::Create(ws.context(), {"train", large.blobs}))) {
    EXPECT_OK(ws.Add("train", queue));
    EXPECT_OK(Net::RunOnce(nets.init, ws));
  }

  absl::Status Step(Net& net) const {
    EXPECT_OK(queue->Enqueue(large.batch));
    return net.Run();
  }

  bench::LargeNet large;
  TrainingNets nets;
  Workspace ws;
  std::shared_ptr<BlobsQueue> queue;
};

TEST(FirstFitTest, FindsTheLowestOffsetThatIsFree) {
  struct Block {
    size_t size, first, last, offset;
  };
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Rng rng(seed);
    const uint64_t most_size = 1 + rng.Below(40);
    const uint64_t most_time = 1 + rng.Below(100);
    std::vector<Block> blocks(120);
    size_t total = 0;
    for (Block& block : blocks) {
      block.first = rng.Below(100);
      block.last = block.first + rng.Below(most_time);
      total += block.size = 1 + rng.Below(most_size);
    }
    std::ranges::stable_sort(blocks, std::greater(), &Block::size);
    internal::FirstFit packer(total);
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
      const auto collides = [&](const Block& other) {
        return other.first <= block->last && block->first <= other.last &&
               other.offset < block->offset + block->size &&
               block->offset < other.offset + other.size;
      };
      for (auto other = std::find_if(blocks.begin(), block, collides);
           other != block;
           other = std::find_if(blocks.begin(), block, collides)) {
        block->offset = other->offset + other->size;
      }
      ASSERT_EQ(packer.Place(block->size, block->first, block->last),
                block->offset)
          << "seed " << seed;
    }
  }
}

TEST(LargeNetTest, AllocationsGrowWithTheNumberOfOperators) {
  for (size_t shape = 0; shape < std::size(bench::kGraphShapeNames); ++shape) {
    const auto allocations = [&](int64_t nodes) {
      const int64_t before = HeapAllocations();
      const LargeTraining training(static_cast<GraphShape>(shape), nodes);
      EXPECT_OK(MakeDataParallel(training.nets, 2));
      EXPECT_OK(AnalyzeCost(training.nets));
      EXPECT_OK(
          training.Step(*Ok(Net::Create(training.nets.train, training.ws))));
      return HeapAllocations() - before;
    };
    EXPECT_LE(allocations(600), 5 * allocations(150))
        << bench::kGraphShapeNames[shape];
  }
}

TEST(LargeNetTest, SizesFromDataGiveTheSameResultsAndThenNeedNoLayout) {
  LargeTraining planned(GraphShape::kSizedByData, 600);
  LargeTraining kept(GraphShape::kSizedByData, 600);
  kept.nets.train.outputs.clear();  // So no blob is in an arena.
  std::vector<std::string> results = planned.nets.train.outputs;
  results.emplace_back("w");
  const auto net = Ok(Net::Create(planned.nets.train, planned.ws));
  const auto reference = Ok(Net::Create(kept.nets.train, kept.ws));
  for (int step = 0; step < 3; ++step) {
    const int64_t plans = net->plans_made();
    ASSERT_OK(planned.Step(*net));
    ASSERT_OK(kept.Step(*reference));
    EXPECT_EQ(StateOf(planned.ws, results), StateOf(kept.ws, results));
    // There is a plan for each operator, but no layout for each NonZero.
    EXPECT_LE(net->plans_made() - plans,
              step == 0 ? reference->plans_made() + 50 : 0);
  }
  EXPECT_LT(net->memory_bytes(), reference->memory_bytes() / 4);
}

TEST(LargeNetTest, ThePeakOfAnUnrolledRnnIsAShortAndExactFormula) {
  const LargeTraining training(GraphShape::kSharedWeight, 300);
  const Expr peak = Ok(AnalyzeCost(training.nets)).peak_footprint;
  EXPECT_LT(peak.ToString().size(), 300);
  for (const int64_t batch : {1, 7, 23, 24, 25, 500}) {
    const CostOptions sized{
        .shapes = {{"x0", {batch, 24}}, {"label", {batch}}}};
    EXPECT_EQ(Ok(peak.Evaluate({{"batch", batch}})),
              Ok(AnalyzeCost(training.nets, sized)).peak_footprint.number());
  }
}

TEST(LargeNetTest, EveryStageCanBeCancelled) {
  const LargeTraining training(GraphShape::kSharedWeight, 4500);
  const TrainingNets& nets = training.nets;
  bool stop = true;
  const NetOptions options{.cancelled = [&] { return stop; }};
  {
    const internal::CancellationScope scope(options.cancelled);
    for (const absl::Status& status :
         {MakeTrainingNets(training.large.model, {}).status(),
          MakeDataParallel(nets, 2).status(), AnalyzeCost(nets).status()}) {
      EXPECT_TRUE(absl::IsCancelled(status)) << status;
    }
  }
  EXPECT_TRUE(absl::IsCancelled(
      Net::Create(nets.train, training.ws, options).status()));
  stop = false;
  const auto net = Ok(Net::Create(nets.train, training.ws, options));
  stop = true;
  EXPECT_TRUE(absl::IsCancelled(training.Step(*net)));
  stop = false;
  EXPECT_OK(training.Step(*net));
}

}  // namespace
}  // namespace stoker::test
