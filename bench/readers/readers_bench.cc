// From files to batches, through the readers' options.

#include <string>

#include "bench/readers/bench_files.h"
#include "bench/support.h"
#include "stoker/reader.h"

namespace stoker::bench {
namespace {

template <typename Measure>
void ReadEndlessly(benchmark::State& state, const DataSource& source,
                   int64_t batch_size, bool shuffle, const char* rate,
                   Measure measure) {
  DataWorkers workers{Workspace()};
  const SourceOptions options = {
      .name = "bench",
      .batch_size = batch_size,
      .num_threads = static_cast<int>(state.range(0)),
      .epochs = kEndlessEpochs};
  Coordinator* added =
      ValueOrThrow(workers.AddSource(options, source, {.shuffle = shuffle}));
  Consume(state, workers, added->queue(), rate, measure);
}

void OnOneThreadAndTwo(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("threads")->Arg(1)->Arg(2)->UseRealTime();
}

// Shuffled images as normalised floats, with their labels.
void Fashion(benchmark::State& state) {
  const std::string files = "/usr/share/datasets/fashion-mnist/train-";
  static const DataSource source = ValueOrThrow(
      OpenReader({.paths = {files + "images-idx3-ubyte.gz"},
                  .options = {{"mean", "0.286"},
                              {"std", "0.353"},
                              {"zip", files + "labels-idx1-ubyte.gz"},
                              {"zip.columns", "label=data"}}}));
  ReadEndlessly(state, source, 128, true, "samples/s", CountSamples);
}
BENCHMARK(Fashion)->Apply(OnOneThreadAndTwo);

// The usual training recipe. The decode is at full scale.
void Jpeg(benchmark::State& state, const char* normalize) {
  const DataSource source =
      ValueOrThrow(OpenReader({.paths = {DataFolder() + "/jpg"},
                               .options = {{"size", "224"},
                                           {"crop", "random"},
                                           {"flip", "true"},
                                           {"normalize", normalize}}}));
  ReadEndlessly(state, source, 64, true, "images/s", CountSamples);
}
BENCHMARK_CAPTURE(Jpeg, float32, "imagenet")->Apply(OnOneThreadAndTwo);
BENCHMARK_CAPTURE(Jpeg, uint8, "none")->Apply(OnOneThreadAndTwo);

// The rows of four shards are split into five text blobs. Making the index is
// not timed.
void Tsv(benchmark::State& state, const char* index, bool shuffle) {
  const DataSource source = ValueOrThrow(
      OpenReader({.paths = {DataFolder() + "/tsv"},
                  .options = {{"header", "false"},
                              {"columns", "row,user,time,history,shown"},
                              {"index", index}}}));
  ReadEndlessly(state, source, 256, shuffle, "MB/s", [](const Batch& batch) {
    size_t bytes = 0;
    // A tab or a line break follows each field.
    for (const Tensor& field : batch.tensors()) {
      bytes += field.num_bytes() + batch.size();
    }
    return static_cast<double>(bytes) * 1e-6;
  });
}
BENCHMARK_CAPTURE(Tsv, indexed, "true", false)->Apply(OnOneThreadAndTwo);
BENCHMARK_CAPTURE(Tsv, streamed, "false", false)->Apply(OnOneThreadAndTwo);
BENCHMARK_CAPTURE(Tsv, permuted, "true", true)->Apply(OnOneThreadAndTwo);
BENCHMARK_CAPTURE(Tsv, shuffled, "false", true)->Apply(OnOneThreadAndTwo);

}  // namespace
}  // namespace stoker::bench
