// Any data that DataWorkers::AddSource can serve: a data set, a stream, a fetch
// function with saved state, or a mix.

#ifndef STOKER_DATA_SOURCE_H_
#define STOKER_DATA_SOURCE_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/dataset.h"
#include "stoker/fetch.h"
#include "stoker/stream.h"

namespace stoker {
#pragma GCC visibility push(default)

// A fetch function that can be resumed. On several ranks it picks its own
// share, by FetchContext::rank(). If it uses FetchContext::rng(), its source
// must keep its name to resume with the same samples.
struct Fetcher {
  std::vector<std::string> blobs;
  FetchFunction fetch;
  uint64_t fingerprint = 0;  // As Dataset::fingerprint.
  // Leave both empty if a call depends only on its number and generator. With
  // them, calls are made one at a time and in order, `save` runs before each,
  // and `restore` before the first of a source that resumes within an epoch.
  // Call 0 must start its epoch afresh.
  std::function<absl::StatusOr<std::string>()> save;
  std::function<absl::Status(std::string_view saved)> restore;
};

// What a mix does when a part runs out.
enum class RunOut {
  kContinue,  // The others go on, so each record comes once.
  kStop,      // The epoch ends. The others' records are counted as dropped.
  kRepeat,    // It starts again, until every part has run out once.
};

// Batches of samples of like length. Each window of records is sorted by length
// and cut into batches, which are shuffled if the source is.
struct BucketOptions {
  // The blob that gives each sample's length. It holds lists or strings, or
  // else one integer a sample, which is the length itself.
  std::string blob;
  // A batch's samples times its longest length is at most this; 0: no limit. A
  // longer sample is a batch alone. The batch size is a limit too.
  int64_t max_tokens = 0;
  // Rising lengths. No batch has samples both up to one and beyond it.
  std::vector<int64_t> boundaries;
  int64_t window = 4096;  // Records, on each rank.
};

// An end of a list.
enum class Side { kFront, kBack };

// Turns a blob of lists of numbers into a dense [samples, longest] one, which
// has at least one column.
struct PadOptions {
  std::string blob;
  std::string lengths;  // If not empty, an int64 blob of this name is added.
  // By default it is 0, and a 0 in a list of integers is then an error.
  std::optional<double> value;
  Side side = Side::kBack;  // Where the padding goes.
  bool time_major = false;  // [longest, samples].
  int64_t multiple_of = 1;  // Rounds `longest` up, for fewer distinct shapes.
};

struct MixPart;

// Exactly one of `dataset`, `stream`, `fetcher` and `mix` is set. A copy shares
// the data. See stoker/transform.h for maps and filters.
struct DataSource {
  DataSource();
  template <std::derived_from<Dataset> Data>
  // NOLINTNEXTLINE(google-explicit-constructor): a data set is a source.
  DataSource(std::shared_ptr<Data> data) : DataSource() {
    dataset = std::move(data);
  }
  template <std::derived_from<Stream> Data>
  // NOLINTNEXTLINE(google-explicit-constructor): a stream is a source.
  DataSource(std::shared_ptr<Data> data) : DataSource() {
    stream = std::move(data);
  }
  explicit DataSource(Fetcher data);

  bool empty() const;
  // Whether it has global batches, and resumes on any number of ranks: a data
  // set without buckets. All else is split among ranks as a stream is.
  bool is_indexed() const { return dataset != nullptr && !buckets; }
  // The blobs of its samples, without the lengths that `padding` adds.
  std::vector<std::string> blobs() const;
  uint64_t fingerprint() const;

  DatasetPtr dataset;
  StreamPtr stream;
  std::optional<Fetcher> fetcher;
  std::vector<MixPart> mix;
  RunOut run_out = RunOut::kContinue;

  // How many bad records each rank may skip in an epoch; see
  // FetchContext::SkipBadRecord. The parts of a mix pool theirs, but a part
  // with none skips none.
  int64_t max_bad_records = 0;

  // For a stream: the shards that each rank takes records from in turn. 0 means
  // 8 with shuffling, and else 1.
  int interleave = 0;
  // For a stream that is shuffled: the records in each rank's buffer, which
  // holds fewer if they reach `shuffle_bytes`.
  int64_t shuffle_buffer = 10000;
  int64_t shuffle_bytes = int64_t{256} << 20;

  // These work on batches, so they come after every transform.
  std::optional<BucketOptions> buckets;
  std::vector<PadOptions> padding;

  // The names of the labels 0, 1, ..., if the data has them, as image folders
  // do. AddSource refuses a class to which an earlier source of the same
  // DataWorkers has given another label.
  std::vector<std::string> classes;
};

struct MixPart {
  DataSource source;  // A data set or a stream, without buckets or padding.
  double weight = 1;  // Its share of the records is in proportion to this.
};

// Here, since they need a complete MixPart.
inline DataSource::DataSource() = default;
inline DataSource::DataSource(Fetcher data) : fetcher(std::move(data)) {}

// Draws each record from one of `parts`, which have the same blobs. Their
// `classes` must agree, and become those of the mix.
absl::StatusOr<DataSource> Mix(std::vector<MixPart> parts,
                               RunOut run_out = RunOut::kContinue);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DATA_SOURCE_H_
