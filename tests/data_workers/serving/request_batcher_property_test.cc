// A RequestBatcher under random races.

#include <atomic>
#include <thread>

#include "tests/data_workers/serving/batcher_support.h"

namespace stoker::test {
namespace {

// Clients, a clock, swaps and Stop all race. Whatever the order, an accepted
// request gets one answer, and a good one has its own rows from one function.
TEST(BatcherPropertyTest, EachAcceptedRequestIsAnsweredOnce) {
  constexpr int kClients = 8;
  constexpr int kRequests = 40;
  for (uint64_t seed = 0; seed < 25; ++seed) {
    Rng settings(seed);
    FakeWorld world;
    const auto batcher = Ok(RequestBatcher::Create(
        {.inputs = {{"id", DataType::kInt64}},
         .context = world.context,
         .max_batch_size = 1 + static_cast<int64_t>(settings.Below(8)),
         .max_delay = absl::Milliseconds(settings.Below(3)),
         .num_runners = 1 + static_cast<int>(settings.Below(3)),
         .max_queued_samples = 8 << settings.Below(8)},
        Multiplying(2)));
    std::vector<std::atomic<int>> unanswered(kClients * kRequests);
    std::atomic<int64_t> accepted = 0;
    const auto submit = [&](Rng& rng, int64_t number) {
      Ids ids = Range(number * 100 + 1,
                      number * 100 + 2 + static_cast<int64_t>(rng.Below(12)));
      const bool bad = rng.Below(10) == 0;
      if (bad) ids.back() = -1;
      const absl::Status status =
          batcher->Submit(IdRequest(ids), absl::Milliseconds(rng.Below(40)),
                          [&, ids, bad, number](const Response& response) {
                            --unanswered[number];
                            if (IsTimeout(response.status())) return;
                            ASSERT_EQ(response.ok(), !bad) << response.status();
                            if (bad) return;
                            const Ids out = OutputIds(response);
                            Ids expected = ids;
                            for (int64_t& id : expected)
                              id *= out.at(0) / ids[0];
                            EXPECT_EQ(out, expected);
                          });
      unanswered[number] += status.ok() ? 1 : 0;
      accepted += status.ok() ? 1 : 0;
    };
    std::vector<std::thread> clients;
    clients.reserve(kClients);
    for (int client = 0; client < kClients; ++client) {
      clients.emplace_back([&, client] {
        Rng rng(seed * 100 + client);
        for (int i = 0; i < kRequests; ++i) {
          submit(rng, client * kRequests + i);
          if (rng.Below(4) == 0) std::this_thread::yield();
          if (rng.Below(8) == 0) world.clock->Advance(absl::Milliseconds(1));
          if (rng.Below(16) == 0)
            batcher->SetFunction(Multiplying(3 + i)).IgnoreError();
        }
        if (client == 0 && seed % 2 == 0) {
          EXPECT_OK(batcher->Stop());
        }
      });
    }
    for (std::thread& client : clients) client.join();
    ASSERT_OK(batcher->Stop());
    for (const std::atomic<int>& count : unanswered)
      ASSERT_EQ(count, 0) << seed;
    const BatcherMetrics metrics = batcher->metrics();
    EXPECT_EQ(metrics.succeeded + metrics.failed + metrics.expired, accepted);
    EXPECT_EQ(metrics.refused, kClients * kRequests - accepted);
  }
}

}  // namespace
}  // namespace stoker::test
