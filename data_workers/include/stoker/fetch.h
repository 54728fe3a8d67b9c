// What a fetch function is given, and what it fills.

#ifndef STOKER_FETCH_H_
#define STOKER_FETCH_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/random.h"
#include "stoker/tensor.h"

namespace stoker {

namespace internal {
struct Call;
class ChunkDraft;
struct FetchAccess;
}  // namespace internal
#pragma GCC visibility push(default)

// One call of a fetch function. Valid during that call, on its thread.
class FetchContext {
 public:
  // The call's number, from 0 in each epoch. Chunks are delivered by number.
  int64_t index() const;
  int64_t epoch() const;
  // A hint: a chunk may hold any number of samples.
  int64_t batch_size() const;
  // From 0 in each source.
  int worker_id() const;
  // The rank and the world size come from SamplingOptions.
  int rank() const;
  int world_size() const;
  // The context's host memory, for what a reader holds besides its chunk.
  MemoryPool& pool() const;

  // Depends on the seed, the source's name, the epoch and index() alone, so it
  // is the same on every rank.
  Rng& rng();
  // Depends on the seed, the epoch and `record` alone, so a data set's
  // randomness is the same with any batch size and number of ranks.
  Rng RecordRng(int64_t record) const;

  // Whether the result is no longer wanted. A long call should poll this.
  bool cancelled() const;
  // What the call is working on, such as a file name. It shows in stall reports
  // and in the call's error.
  void SetNote(std::string_view note);
  // Counts samples that the call left out on purpose.
  void CountSkipped(int64_t samples);

  // In SetYield and SkipBadRecord, `input` is an index into the records or
  // samples that Dataset::Read, Stream::Parse or a Transform was given.
  //
  // Says that an input gives this many samples instead of one.
  void SetYield(int64_t input, int64_t samples);
  // Reports an input as bad; `error` names its place and the cause. If the
  // source skips bad records, the result is OK and the caller leaves the input
  // out. Otherwise it is `error`, for the caller to return.
  absl::Status SkipBadRecord(int64_t input, const absl::Status& error);

  // Says that this epoch has no more data: `return ctx.EndOfData();`. Samples
  // that the call has added are still delivered.
  absl::Status EndOfData();

 private:
  friend struct internal::FetchAccess;

  explicit FetchContext(internal::Call& call) : call_(call) {}

  internal::Call& call_;
};

// The samples that one call produces: a tensor for each of the source's blobs,
// or none at all. Valid during that call, on its thread.
//
// An unknown or repeated name, a bad shape and lack of memory throw Error,
// which becomes the call's error. The Try forms return it instead.
class Chunk {
 public:
  // Pooled memory, uninitialised; debug builds fill it with 0xFF bytes.
  template <typename T>
  std::span<T> Add(std::string_view name, const Shape& shape) {
    return ValueOrThrow(TryAdd<T>(name, shape));
  }
  template <typename T>
  absl::StatusOr<std::span<T>> TryAdd(std::string_view name,
                                      const Shape& shape) {
    absl::StatusOr<Tensor*> tensor = TryAllocate(name, DataTypeOf<T>(), shape);
    if (!tensor.ok()) return std::move(tensor).status();
    return (*tensor)->TryMutableSpan<T>();
  }
  template <typename T>
  std::span<T> AddZeroed(std::string_view name, const Shape& shape) {
    const std::span<T> values = Add<T>(name, shape);
    std::fill(values.begin(), values.end(), T{});
    return values;
  }

  // Like Add, for a type known only at run time, and for lists and strings.
  absl::StatusOr<Tensor*> TryAllocate(std::string_view name, DataType type,
                                      const Shape& shape);
  absl::StatusOr<Tensor*> TryAllocate(std::string_view name,
                                      const TensorLayout& layout);

  // Shares a tensor without a copy. Nobody may write to it afterwards.
  void AddTensor(std::string_view name, const Tensor& tensor);
  absl::Status TryAddTensor(std::string_view name, const Tensor& tensor);

  // Keeps the first `samples` only, for a call that found fewer than it made
  // room for. Each blob needs at least that many rows.
  void Truncate(int64_t samples);
  // The samples so far, going by one of the blobs that have been added.
  int64_t size() const;

 private:
  friend struct internal::FetchAccess;

  explicit Chunk(internal::ChunkDraft& draft) : draft_(draft) {}

  internal::ChunkDraft& draft_;
};

// Keeps data that was fetched ahead, or is on its way. Dropping it frees that
// data.
using Prefetched = std::shared_ptr<const void>;

// Called from several threads at once. It may return an error or throw.
using FetchFunction = std::function<absl::Status(FetchContext&, Chunk&)>;

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_FETCH_H_
