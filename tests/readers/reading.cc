#include "tests/readers/reading.h"

#include <zstd.h>

#include <algorithm>
#include <utility>

#include <zlib.h>

#include "stoker/sample_json.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

std::shared_ptr<Context> QuietContext() {
  return Context::Create({.log_sink = std::make_shared<CapturedLog>()});
}

std::string Deflated(std::string bytes, int window_bits) {
  z_stream stream = {};
  deflateInit2(&stream, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()) + 32, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

ReadResult ReadSource(const DataSource& source, const ReadPlan& plan) {
  DataWorkers workers{Workspace(QuietContext())};
  const absl::StatusOr<Coordinator*> added =
      workers.AddSource(plan.source, source, plan.sampling);
  ReadResult result{.status = added.ok() ? workers.Start() : added.status()};
  if (!result.status.ok()) return result;
  Batch last;
  for (int64_t count = 0; count < plan.batches; ++count) {
    absl::StatusOr<Batch> batch = (*added)->queue().Dequeue();
    if (!batch.ok()) {
      if (!IsEndOfData(batch.status())) result.status = batch.status();
      break;
    }
    last = *std::move(batch);
    EXPECT_OK(AppendJsonLines(last, result.json));
  }
  std::replace(result.json.begin(), result.json.end(), '"', '\'');
  result.state = Ok((*added)->StateAfter(last));
  result.bad_records = (*added)->metrics().bad_records;
  return result;
}

ReadResult ReadFiles(ReaderOptions reader, const ReadPlan& plan) {
  if (reader.context == nullptr) reader.context = QuietContext();
  const absl::StatusOr<DataSource> source = OpenReader(reader);
  if (!source.ok()) return {.status = source.status()};
  return ReadSource(*source, plan);
}

absl::StatusOr<std::string> ReadBothWays(const std::string& path,
                                         const KeyValues& options) {
  ReaderOptions reader{.paths = {path}, .options = options};
  const ReadResult indexed = ReadFiles(reader);
  reader.options["index"] = "false";
  const ReadResult streamed = ReadFiles(reader);
  EXPECT_EQ(streamed.status.ok(), indexed.status.ok())
      << streamed.status << "\n"
      << indexed.status;
  if (!indexed.status.ok()) return indexed.status;
  EXPECT_EQ(streamed.json, indexed.json);
  return indexed.json;
}

std::string DataPath(const std::string& name) {
  return STOKER_READERS_DATA "/" + name;
}

std::string Gzipped(const std::string& bytes) { return Deflated(bytes, 31); }
std::string Zlibbed(const std::string& bytes) { return Deflated(bytes, 15); }

std::string Zstded(const std::string& bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(),
                              bytes.size(), 3));
  return packed;
}

std::string NumberedCsv(int first, int count) {
  std::string text = "id,name\n";
  for (int i = first; i < first + count; ++i) {
    text += internal::Cat(i, ",n", i, "\n");
  }
  return text;
}

std::string NumberedJson(int first, int count) {
  std::string text;
  for (int i = first; i < first + count; ++i) {
    text += internal::Cat("{'id':", i, ",'name':'n", i, "'}\n");
  }
  return text;
}

}  // namespace stoker::test
