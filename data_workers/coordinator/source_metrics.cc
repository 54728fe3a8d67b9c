#include "data_workers/coordinator/source_metrics.h"

namespace stoker::internal {

void ExportSourceMetrics(const Context& context, std::string_view source,
                         const SourceMetrics& metrics) {
  const auto record = [&](std::string_view name, auto value) {
    context.Record({name, source, static_cast<double>(value)});
  };
  record("samples", metrics.samples);
  record("samples_per_s", metrics.samples_per_s);
  record("queue_fill", metrics.queue_fill);
  record("buffered_bytes", metrics.buffered_bytes);
  record("work_seconds", absl::ToDoubleSeconds(metrics.work_time));
  record("blocked_seconds", absl::ToDoubleSeconds(metrics.blocked_time));
  record("consumer_wait_seconds", absl::ToDoubleSeconds(metrics.consumer_wait));
}

void ExportEpochCounts(const Context& context, std::string_view source,
                       const EpochCounts& counts) {
  const auto record = [&](std::string_view name, int64_t value) {
    context.Record({name, source, static_cast<double>(value)});
  };
  record("epoch", counts.epoch);
  record("epoch_delivered", counts.delivered);
  record("epoch_dropped", counts.dropped);
  record("epoch_padded", counts.padded);
  record("epoch_skipped", counts.skipped);
  record("epoch_filtered", counts.filtered);
  record("epoch_repeated", counts.repeated);
}

}  // namespace stoker::internal
