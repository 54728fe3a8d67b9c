#include <algorithm>
#include <thread>
#include <vector>

#include "stoker/cuda.h"
#include "stoker/random.h"
#include "tests/gpu/devices.h"
#include "tests/gpu/feeding.h"

namespace stoker::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

std::string BytesOnHost(Backend& backend, const Tensor& tensor) {
  const Tensor on_host = Ok(CopyToHost(backend, tensor));
  return {static_cast<const char*>(on_host.data()), on_host.num_bytes()};
}

// Small multiples of four, so that no order of adding or dividing rounds.
Tensor ExactValues(DataType type, const Shape& shape, uint64_t seed) {
  Tensor values = Tensor::Zeros(DataType::kInt32, shape);
  Rng rng(seed);
  for (int32_t& value : values.MutableSpan<int32_t>()) {
    value = 4 * static_cast<int32_t>(rng.Below(8));
  }
  Tensor cast = Tensor::Zeros(type, shape);
  EXPECT_OK(Ok(CreateCpuBackend(Context::Create()))->Cast(values, cast));
  return cast;
}

class NcclRanks : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Gpus, NcclRanks, ::testing::Values(1, 2, 4));

// The same communicator's host transport is the oracle.
TEST_P(NcclRanks, AllreduceMatchesTheHostsForEachTypeAndReduction) {
  STOKER_NEED_GPUS(GetParam());
  const GpuRanks ranks(GetParam());
  ranks.Run([&](int rank) {
    Communicator& world = *ranks.worlds[rank];
    Backend& backend = ranks.backend(rank);
    for (const ReduceOp op :
         {ReduceOp::kSum, ReduceOp::kAverage, ReduceOp::kMin, ReduceOp::kMax}) {
      std::vector<Tensor> on_host;
      std::vector<Tensor> on_gpu;
      for (auto type = DataType::kInt8; type != DataType::kBytes;
           type = static_cast<DataType>(static_cast<int>(type) + 1)) {
        for (const int64_t count : {0, 1, 37}) {
          on_host.push_back(ExactValues(type, {count}, rank * 100 + count));
          on_gpu.push_back(Ok(CopyToDevice(backend, on_host.back())));
        }
      }
      PendingCollective pending =
          world.GroupedAllreduceAsync("gpu", on_gpu, op);
      ASSERT_OK(world.GroupedAllreduce("host", on_host, op));
      ASSERT_OK(pending.Wait());
      for (size_t i = 0; i < on_host.size(); ++i) {
        EXPECT_EQ(BytesOnHost(backend, on_gpu[i]),
                  BytesOnHost(backend, on_host[i]))
            << on_host[i].Describe() << ", reduction " << static_cast<int>(op);
      }
    }
  });
}

TEST_P(NcclRanks, BroadcastAndAllgatherMatchTheHosts) {
  STOKER_NEED_GPUS(GetParam());
  const GpuRanks ranks(GetParam());
  ranks.Run([&](int rank) {
    Communicator& world = *ranks.worlds[rank];
    Backend& backend = ranks.backend(rank);
    for (const int64_t rows : {3, rank}) {
      const Tensor own = ExactValues(DataType::kInt16, {rows, 5}, rank);
      const auto gathered =
          world.Allgather("gpu", Ok(CopyToDevice(backend, own)));
      const auto expected = world.Allgather("host", own);
      ASSERT_OK(gathered);
      EXPECT_EQ(gathered->device(), backend.device());
      EXPECT_EQ(gathered->shape(), expected->shape());
      EXPECT_EQ(BytesOnHost(backend, *gathered),
                BytesOnHost(backend, *expected));
    }
    const Tensor tensor = ranks.Filled(rank, rank + 10);
    ASSERT_OK(world.Broadcast("from the last", tensor, world.size() - 1));
    EXPECT_THAT(HostValues<float>(backend, tensor), Each(world.size() + 9));
  });
}

TEST(Nccl, AnAverageOfIntegersDoesNotWrap) {
  STOKER_NEED_GPUS(2);
  const GpuRanks ranks(2);
  ranks.Run([&](int rank) {
    const Tensor values = Ok(CopyToDevice(
        ranks.backend(rank), Tensor::FromValues<int8_t>({2}, {100, -128})));
    ASSERT_OK(ranks.worlds[rank]->Allreduce("x", values, ReduceOp::kAverage));
    EXPECT_THAT(HostValues<int8_t>(ranks.backend(rank), values),
                ElementsAre(100, -128));
  });
}

TEST(Nccl, RanksMaySubmitInAnyOrderAndDropTheirHandles) {
  STOKER_NEED_GPUS(2);
  const GpuRanks ranks(2);
  ranks.Run([&](int rank) {
    Communicator& world = *ranks.worlds[rank];
    const Tensor tensors[] = {ranks.Filled(rank, 1), ranks.Filled(rank, 10)};
    const char* names[] = {"a", "b"};
    (void)world.AllreduceAsync("dropped", ranks.Filled(rank, 5));
    PendingCollective first = world.AllreduceAsync(names[rank], tensors[rank]);
    ASSERT_OK(world.Allreduce(names[1 - rank], tensors[1 - rank]));
    ASSERT_OK(first.Wait());
    const Tensor later = ranks.Filled(rank, 7);
    EXPECT_THAT(HostValues<float>(ranks.backend(rank), tensors[0]), Each(2));
    EXPECT_THAT(HostValues<float>(ranks.backend(rank), tensors[1]), Each(20));
    EXPECT_THAT(HostValues<float>(ranks.backend(rank), later), Each(7));
  });
}

TEST(Nccl, OperationsGoOnWithoutARankThatHasJoined) {
  STOKER_NEED_GPUS(3);
  const GpuRanks ranks(3);
  ranks.Run([&](int rank) {
    Communicator& world = *ranks.worlds[rank];
    Backend& backend = ranks.backend(rank);
    if (rank > 0) {
      const Tensor own = ranks.Filled(rank, 2 * rank, 1);
      EXPECT_THAT(HostValues<float>(backend, Ok(world.Allgather("all", own))),
                  ElementsAre(2, 4));
      const Tensor mean = ranks.Filled(rank, 2 * rank);
      ASSERT_OK(world.Allreduce("mean", mean, ReduceOp::kAverage));
      EXPECT_THAT(HostValues<float>(backend, mean), Each(3));
      ASSERT_OK(world.Broadcast("one", own, 2));
      EXPECT_THAT(HostValues<float>(backend, own), Each(4));
    }
    EXPECT_OK(world.Join());
  });
}

TEST(Nccl, AMismatchIsAnErrorOnAllRanksAndTheyGoOn) {
  STOKER_NEED_GPUS(2);
  const GpuRanks ranks(2);
  ranks.Run([&](int rank) {
    Communicator& world = *ranks.worlds[rank];
    const Tensor own = ranks.Filled(rank, 1);
    EXPECT_TRUE(FailsWith(world.Allreduce("x", ranks.Filled(rank, 1, 2 + rank)),
                          {"[2]", "[3]"}));
    EXPECT_TRUE(FailsWith(
        world.Allreduce("x", rank == 0 ? own : Tensor::Zeros(own.type(), {8})),
        {"on a GPU on rank 0"}));
    EXPECT_TRUE(FailsWith(world.Allreduce("x", ranks.Filled(0, 1)),
                          {"cuda:0", "does not reach"}));
    ASSERT_OK(world.Allreduce("x", own));
    EXPECT_THAT(HostValues<float>(ranks.backend(rank), own), Each(2));
  });
}

TEST(Nccl, FollowsAStreamOfTheCallersOwn) {
  STOKER_NEED_GPUS(2);
  const auto context = Context::Create();
  const std::shared_ptr<Backend> models[] = {
      OpenTestDevice(context, 0)->backend(),
      OpenTestDevice(context, 1)->backend()};
  const auto worlds = Ok(Communicator::ForThreads(2));
  const auto run = [&](int rank) {
    Backend& model = *models[rank];
    ASSERT_OK(cuda::Attach(*worlds[rank], rank, Ok(cuda::StreamOf(model))));
    Tensor own = Ok(Tensor::Allocate(DataType::kFloat32, {8}, &model.pool()));
    ASSERT_OK(model.Fill(rank + 1, own));
    const Tensor wrapped = Ok(Tensor::FromBuffer(
        own.type(), own.shape(),
        Buffer::Wrap(own.mutable_data(), own.num_bytes(), own.device())));
    ASSERT_OK(worlds[rank]->Allreduce("x", wrapped));
    EXPECT_THAT(HostValues<float>(model, own), Each(3));
  };
  const std::jthread other(run, 1);
  run(0);
  EXPECT_TRUE(FailsWith(cuda::StreamOf(*Ok(CreateCpuBackend(context))),
                        {"no CUDA stream"}));
}

TEST(Nccl, TwoRanksOnOneGpuAreRefused) {
  STOKER_NEED_GPUS(1);
  const auto worlds = Ok(Communicator::ForThreads(2));
  const auto attach = [&](int rank) {
    Communicator& world = *worlds[rank];
    EXPECT_TRUE(FailsWith(OpenTestDevice(world.context())->Attach(world),
                          {"ranks 0 and 1 have the same GPU"}));
    EXPECT_OK(world.Barrier());
  };
  const std::jthread other(attach, 1);
  attach(0);
}

TEST(Nccl, WhatOneRankFinishedBeforeItLeftFinishesOnTheOthers) {
  STOKER_NEED_GPUS(2);
  const auto log = std::make_shared<CapturedLog>();
  {
    GpuRanks ranks(2, {.context = Context::Create({.log_sink = log})});
    ranks.Run([&](int rank) {
      const Tensor tensor = ranks.Filled(rank, 1, 1000);
      for (int i = 0; i < 10; ++i) {
        ASSERT_OK(ranks.worlds[rank]->Allreduce("x", tensor));
      }
      ranks.worlds[rank].reset();
      EXPECT_THAT(HostValues<float>(ranks.backend(rank), tensor), Each(1024));
    });
  }
  EXPECT_THAT(log->lines(), ElementsAre());
}

}  // namespace
}  // namespace stoker::test
