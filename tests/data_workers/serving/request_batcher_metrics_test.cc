// A RequestBatcher's metrics.

#include <map>

#include "tests/data_workers/serving/batcher_support.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class ServingMetrics : public MetricSink {
 public:
  void Record(const Metric& metric) override {
    values[std::string(metric.name)] = metric.value;
    if (metric.name == "queued_samples") exports.Raise();
  }
  std::map<std::string, double> values;
  Tally exports;
};

TEST_F(BatcherTest, AnIdleHourLogsAndExportsNothing) {
  const auto sink = std::make_shared<ServingMetrics>();
  world.context->SetMetricSink(sink);
  const auto unused = Ok(RequestBatcher::Create(options, Multiplying(1)));
  options.max_delay = absl::Hours(2);
  Start();
  ASSERT_OK(Submit({1, 2, 3, 4}).get());
  // Once the runner sleeps for this request, it has left the first request's
  // callback.
  auto waiting = batcher->Submit(IdRequest({5}), absl::Hours(5));
  world.clock->AwaitSleepers(2);
  for (int second = 0; second < 3700; ++second) {
    world.clock->Advance(absl::Seconds(1));
  }
  sink->exports.Await();
  EXPECT_EQ(sink->values["requests_succeeded"], 1);
  EXPECT_EQ(sink->values["mean_batch_size"], 4);
  ASSERT_OK(batcher->Stop());
  EXPECT_EQ(sink->exports.count(), 2);
  EXPECT_THAT(world.log->lines(), IsEmpty());
}

TEST_F(BatcherTest, MeasuresLatencyAndWritesItForPrometheus) {
  options.name = "a\"b\\";
  Start([&](int runner, const Batch& batch, NamedTensors& outputs) {
    world.clock->Advance(absl::Milliseconds(IdsOf(batch)[0]));
    return Multiplying(1)(runner, batch, outputs);
  });
  for (int64_t milliseconds = 1; milliseconds <= 100; ++milliseconds) {
    ASSERT_OK(Submit({milliseconds}).get());
  }
  const BatcherMetrics metrics = batcher->metrics();
  for (const auto& [measured, exact] : {std::pair(metrics.latency_p50, 50),
                                        {metrics.latency_p90, 90},
                                        {metrics.latency_p99, 99}}) {
    EXPECT_GE(measured, absl::Milliseconds(exact));
    EXPECT_LE(measured, absl::Milliseconds(exact) * 1.13);
  }
  const std::string text = PrometheusText({&metrics, 1});
  for (
      const char* line :
      {"# TYPE stoker_request_latency_seconds histogram",
       R"(stoker_requests_total{batcher="a\"b\\",outcome="succeeded"} 100)",
       R"(stoker_request_latency_seconds_bucket{batcher="a\"b\\",le="0.0335544"} 33)",
       R"(stoker_request_latency_seconds_bucket{batcher="a\"b\\",le="+Inf"} 100)",
       R"(stoker_request_latency_seconds_sum{batcher="a\"b\\"} 5.050000000)",
       R"(stoker_batch_size_bucket{batcher="a\"b\\",le="1"} 100)"}) {
    EXPECT_THAT(text, HasSubstr(std::string("\n") + line + "\n"));
  }
}

}  // namespace
}  // namespace stoker::test
