#include "data_workers/serving/batcher_tally.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "workspace/base/printable.h"
#include "workspace/base/text.h"

namespace stoker {
namespace internal {
namespace {

std::array<std::pair<const char*, int64_t>, 6> RequestOutcomes(
    const BatcherMetrics& metrics) {
  return {{{"succeeded", metrics.succeeded},
           {"failed", metrics.failed},
           {"expired", metrics.expired},
           {"stopped", metrics.stopped},
           {"refused", metrics.refused},
           {"malformed", metrics.malformed}}};
}

std::array<std::pair<const char*, double>, 3> LatencyPercentiles(
    const BatcherMetrics& metrics) {
  return {{{"50", absl::ToDoubleSeconds(metrics.latency_p50)},
           {"90", absl::ToDoubleSeconds(metrics.latency_p90)},
           {"99", absl::ToDoubleSeconds(metrics.latency_p99)}}};
}

// Returns the number of batches with at most `most` samples, and the sum of
// their samples.
std::pair<int64_t, int64_t> BatchesUpTo(const BatcherMetrics& metrics,
                                        int64_t most = INT64_MAX) {
  std::pair<int64_t, int64_t> sums;
  for (const auto& [size, batches] : metrics.batch_sizes) {
    if (size > most) break;
    sums.first += batches;
    sums.second += size * batches;
  }
  return sums;
}

// The lines of one metric of one batcher.
class PrometheusLines {
 public:
  PrometheusLines(std::string_view metric, std::string_view batcher,
                  std::string& text)
      : metric_(metric),
        batcher_(absl::StrReplaceAll(
            PrintableLines(batcher),
            {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}})),
        text_(text) {}

  template <typename Number>
  void Add(std::string_view suffix, Number value, std::string_view label = "",
           std::string_view label_value = "") {
    text_ += Cat(metric_, suffix, "{batcher=\"", batcher_, "\"");
    if (!label.empty()) text_ += Cat(",", label, "=\"", label_value, "\"");
    text_ += Cat("} ", value, "\n");
  }

  template <typename Number>
  void EndHistogram(Number sum, int64_t count) {
    Add("_bucket", count, "le", "+Inf");
    Add("_sum", sum);
    Add("_count", count);
  }

 private:
  const std::string_view metric_;
  const std::string batcher_;
  std::string& text_;
};

struct PrometheusFamily {
  const char* name;
  const char* type;
  const char* help;
  void (*write)(const BatcherMetrics&, PrometheusLines&);
};

constexpr PrometheusFamily kPrometheusFamilies[] = {
    {"stoker_requests_total", "counter", "Requests, by what became of them.",
     [](const BatcherMetrics& metrics, PrometheusLines& lines) {
       for (const auto& [outcome, count] : RequestOutcomes(metrics)) {
         lines.Add("", count, "outcome", outcome);
       }
     }},
    {"stoker_queued_samples", "gauge", "Samples that wait for a batch.",
     [](const BatcherMetrics& metrics, PrometheusLines& lines) {
       lines.Add("", metrics.queued_samples);
     }},
    {"stoker_padded_samples_total", "counter",
     "Samples that filled batches up.",
     [](const BatcherMetrics& metrics, PrometheusLines& lines) {
       lines.Add("", metrics.padded_samples);
     }},
    {"stoker_request_latency_seconds", "histogram",
     "From acceptance to the answer.",
     [](const BatcherMetrics& metrics, PrometheusLines& lines) {
       for (const auto& [bound, count] : metrics.latencies) {
         lines.Add("_bucket", count, "le", Cat(absl::ToDoubleSeconds(bound)));
       }
       lines.EndHistogram(
           absl::StrFormat("%.9f", absl::ToDoubleSeconds(metrics.latency_sum)),
           metrics.succeeded + metrics.failed + metrics.expired +
               metrics.stopped);
     }},
    {"stoker_request_latency_percentile_seconds", "gauge", "Since the start.",
     [](const BatcherMetrics& metrics, PrometheusLines& lines) {
       for (const auto& [percentile, seconds] : LatencyPercentiles(metrics)) {
         lines.Add("", seconds, "percentile", percentile);
       }
     }},
    {"stoker_batch_size", "histogram", "Real samples in a batch.",
     [](const BatcherMetrics& metrics, PrometheusLines& lines) {
       for (int64_t bound = 1; bound <= 4096; bound *= 2) {
         lines.Add("_bucket", BatchesUpTo(metrics, bound).first, "le",
                   Cat(bound));
       }
       const auto [batches, samples] = BatchesUpTo(metrics);
       lines.EndHistogram(samples, batches);
     }}};

}  // namespace

absl::Duration BatcherTally::UpperBound(int bucket) {
  const int64_t start = int64_t{1}
                        << (kFirstDoubling + bucket / kBucketsInDoubling);
  return absl::Nanoseconds(start + start / kBucketsInDoubling *
                                       (bucket % kBucketsInDoubling + 1));
}

void BatcherTally::AddLatency(std::chrono::nanoseconds latency) {
  counts_.latency_sum += absl::FromChrono(latency);
  constexpr int64_t kShortest = int64_t{1} << kFirstDoubling;
  // One nanosecond is taken off, since a bucket includes its upper bound.
  const auto time = static_cast<uint64_t>(std::clamp<int64_t>(
      latency.count() - 1, kShortest, (kShortest << kDoublings) - 1));
  const uint64_t start = std::bit_floor(time);
  ++buckets_[(std::countr_zero(start) - kFirstDoubling) * kBucketsInDoubling +
             (time - start) * kBucketsInDoubling / start];
}

BatcherMetrics BatcherTally::Snapshot() const {
  BatcherMetrics metrics = counts_;
  auto up_to = buckets_;
  std::partial_sum(buckets_.begin(), buckets_.end(), up_to.begin());
  const auto percentile = [&](int64_t percent) {
    const int64_t rank = (up_to.back() * percent + 99) / 100;
    if (rank == 0) return absl::ZeroDuration();
    return UpperBound(static_cast<int>(std::ranges::lower_bound(up_to, rank) -
                                       up_to.begin()));
  };
  metrics.latency_p50 = percentile(50);
  metrics.latency_p90 = percentile(90);
  metrics.latency_p99 = percentile(99);
  // The reported bounds double from 16 microseconds to about a minute.
  for (int doublings = 4; doublings <= 26; ++doublings) {
    const int bucket = doublings * kBucketsInDoubling - 1;
    metrics.latencies.emplace_back(UpperBound(bucket), up_to[bucket]);
  }
  return metrics;
}

void ExportBatcherMetrics(Context& context, const BatcherMetrics& metrics) {
  const auto record = [&](std::string_view name, auto value) {
    context.Record({name, metrics.name, static_cast<double>(value)});
    context.timeline().Counter(Cat(metrics.name, " ", name),
                               static_cast<double>(value));
  };
  for (const auto& [outcome, count] : RequestOutcomes(metrics)) {
    record(Cat("requests_", outcome), count);
  }
  for (const auto& [percentile, seconds] : LatencyPercentiles(metrics)) {
    record(Cat("latency_p", percentile, "_seconds"), seconds);
  }
  const auto [batches, samples] = BatchesUpTo(metrics);
  record("batches", batches);
  record("mean_batch_size", static_cast<double>(samples) /
                                std::max(1.0, static_cast<double>(batches)));
  record("queued_samples", metrics.queued_samples);
}

}  // namespace internal

std::string PrometheusText(std::span<const BatcherMetrics> batchers) {
  std::string text;
  for (const internal::PrometheusFamily& family :
       internal::kPrometheusFamilies) {
    text += internal::Cat("# HELP ", family.name, " ", family.help, "\n# TYPE ",
                          family.name, " ", family.type, "\n");
    for (const BatcherMetrics& metrics : batchers) {
      internal::PrometheusLines lines(family.name, metrics.name, text);
      family.write(metrics, lines);
    }
  }
  return text;
}

}  // namespace stoker
