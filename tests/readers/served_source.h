// Running a source to its end, for the tests of transforms.

#ifndef STOKER_TESTS_READERS_SERVED_SOURCE_H_
#define STOKER_TESTS_READERS_SERVED_SOURCE_H_

#include <string>
#include <vector>

#include "stoker/data_workers.h"
#include "stoker/reader.h"
#include "stoker/sample_json.h"
#include "tests/readers/reading.h"
#include "workspace/base/errors.h"

namespace stoker::test {

struct ServedSource {
  // The samples as `stoker cat` prints them.
  std::string Json() const {
    std::string text;
    for (const Batch& batch : batches) EXPECT_OK(AppendJsonLines(batch, text));
    return text;
  }

  std::vector<Batch> batches;
  SourceMetrics metrics;
};

inline absl::StatusOr<ServedSource> ServeSource(
    const absl::StatusOr<DataSource>& source,
    SourceOptions options = {.batch_size = 4, .num_threads = 2},
    const SamplingOptions& sampling = {}) {
  STOKER_RETURN_IF_ERROR(source.status());
  const FakeWorld world;
  DataWorkers workers{Workspace(world.context)};
  options.name = "source";
  STOKER_ASSIGN_OR_RETURN(Coordinator * coordinator,
                          workers.AddSource(options, *source, sampling));
  STOKER_RETURN_IF_ERROR(workers.Start());
  ServedSource served;
  while (true) {
    const absl::StatusOr<Batch> batch = coordinator->queue().Dequeue();
    if (IsEndOfData(batch.status())) break;
    STOKER_RETURN_IF_ERROR(batch.status());
    served.batches.push_back(*batch);
  }
  served.metrics = coordinator->metrics();
  return served;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_SERVED_SOURCE_H_
