// Maps and filters, which run in the fetcher threads. They work on any source,
// and a data set stays a data set. Their functions are called from several
// threads at once, and may see a sample more than once.

#ifndef STOKER_TRANSFORM_H_
#define STOKER_TRANSFORM_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/data_source.h"
#include "stoker/fetch.h"
#include "stoker/random.h"
#include "stoker/tensor.h"

namespace stoker {

namespace internal {
struct TransformInput;
class TransformStep;
class SampleRows;
struct SampleMap;
}  // namespace internal
#pragma GCC visibility push(default)

// What a Transform is given. Valid during that call.
class Samples {
 public:
  int64_t size() const;
  // Row i is sample i, and spare rows may follow the last. Throws Error if
  // there is no such blob.
  const Tensor& operator[](std::string_view blob) const;
  // Depends on the seed, the epoch, the record and the transform alone.
  Rng rng(int64_t sample) const;
  // The place of a sample's record, for messages.
  std::string Describe(int64_t sample) const;

 private:
  friend class internal::TransformStep;

  explicit Samples(const internal::TransformInput& input) : input_(input) {}

  const internal::TransformInput& input_;
};

// A step that works on many samples at once, and writes straight into the
// batch. For one sample at a time, see Map.
struct Transform {
  // For messages and saved states, and it keys the randomness.
  std::string name = "transform";
  std::vector<std::string> inputs;  // Blobs that the source must have.
  // What `apply` adds, even for no samples. Each is new or replaces a blob.
  std::vector<std::string> outputs;
  // The other blobs are passed on, but for these.
  std::vector<std::string> drop;
  // Gives one sample for each of `in`, or says otherwise by
  // FetchContext::SetYield or SkipBadRecord. Rows beyond those are ignored.
  std::function<absl::Status(FetchContext&, const Samples& in, Chunk& out)>
      apply;
  // Differs when the same input gives another output, so that a saved state
  // refuses the change. It does not key the randomness.
  uint64_t fingerprint = 0;
  // If it does the work of a chain of transforms of its name, the fingerprints
  // of all but the last. Saved states then take it for that chain.
  std::vector<uint64_t> fused;
};

absl::StatusOr<DataSource> Apply(DataSource source, Transform transform);

// One sample, valid during the call that is given it. A blob that is missing or
// of another type throws Error, which becomes the call's error.
class Sample {
 public:
  // The blob's only number.
  template <typename T>
  T Value(std::string_view blob) const {
    return *static_cast<const T*>(Find(blob, DataTypeOf<T>(), true).data);
  }
  // All its numbers: a list, or a dense array in row-major order.
  template <typename T>
  std::span<const T> Values(std::string_view blob) const {
    const Run run = Find(blob, DataTypeOf<T>(), false);
    return {static_cast<const T*>(run.data), run.size};
  }
  // How many numbers or strings it has.
  int64_t Count(std::string_view blob) const;
  std::string_view String(std::string_view blob, int64_t index = 0) const;

  // Depends on the seed, the epoch, the record and the transform alone.
  Rng& rng() { return rng_; }
  FetchContext& context() const { return ctx_; }

  // `return in.Reject("why");` makes this a bad record: it is skipped if the
  // source has a budget for that, and is else an error with its place.
  absl::Status Reject(std::string_view reason);

 private:
  friend struct internal::SampleMap;

  struct Run {
    const void* data;
    size_t size;
  };

  Sample(FetchContext& ctx, const Samples& samples, int64_t index)
      : ctx_(ctx), samples_(samples), index_(index), rng_(samples.rng(index)) {}
  Run Find(std::string_view blob, DataType type, bool single) const;

  FetchContext& ctx_;
  const Samples& samples_;
  const int64_t index_;
  Rng rng_;
  bool is_rejected_ = false;
};

// What each sample of a blob holds.
struct BlobSpec {
  std::string name;
  DataType type = DataType::kFloat32;
  Shape shape;          // Empty: one number or string.
  bool ragged = false;  // A list of any length; `shape` is then empty.
};

// Takes the samples that a map makes of one. Each gets every output. A wrong
// name, type or number of values throws Error.
class SampleWriter {
 public:
  // Appends `count` zeros to the blob, to be filled before its next Add.
  template <typename T>
  std::span<T> AddZeroed(std::string_view blob, size_t count) {
    return {static_cast<T*>(Grow(blob, DataTypeOf<T>(), count)), count};
  }
  // These append too, so a list may be built value by value.
  template <typename T>
  void Add(std::string_view blob, T value) {
    AddZeroed<T>(blob, 1)[0] = value;
  }
  template <typename T>
  void AddValues(std::string_view blob, std::span<const T> values) {
    std::copy(values.begin(), values.end(),
              AddZeroed<T>(blob, values.size()).begin());
  }
  void AddString(std::string_view blob, std::string_view value);

  // Ends a sample. Returning ends one too, if anything was added since.
  void Emit();

 private:
  friend struct internal::SampleMap;

  explicit SampleWriter(internal::SampleRows& rows) : rows_(rows) {}
  void* Grow(std::string_view blob, DataType type, size_t count);

  internal::SampleRows& rows_;
};

struct MapOptions {
  std::vector<BlobSpec> outputs;  // Each is new or replaces a blob.
  // Whether each sample gets the other blobs of the one that it was made of.
  bool keep_inputs = true;
  std::string name = "map";  // As Transform::name.
  uint64_t fingerprint = 0;  // As Transform::fingerprint.
};

// Makes any number of samples of each one, none included.
using MapFunction = std::function<absl::Status(Sample& in, SampleWriter& out)>;
absl::StatusOr<DataSource> Map(DataSource source, MapOptions options,
                               MapFunction map);

// Keeps the samples for which `keep` is true.
absl::StatusOr<DataSource> Filter(DataSource source,
                                  std::function<bool(Sample&)> keep);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_TRANSFORM_H_
