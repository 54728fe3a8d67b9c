// Runs one Transform on what a Read, a Parse or a fetch function gives.

#ifndef STOKER_DATA_WORKERS_TRANSFORMS_TRANSFORM_STEP_H_
#define STOKER_DATA_WORKERS_TRANSFORMS_TRANSFORM_STEP_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "stoker/transform.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

// The records of one call, by their index in it.
struct TransformRecords {
  // None: each sample that `read` gives is a record, and it may give no chunk.
  std::optional<int64_t> count;
  absl::FunctionRef<absl::Status(Chunk&)> read;
  absl::FunctionRef<int64_t(int64_t)> id;  // For FetchContext::RecordRng.
  absl::FunctionRef<std::string(int64_t)> describe;
};

struct SampleOrigin {
  int64_t record;   // Its index in the call.
  int64_t ordinal;  // Among that record's samples.
};

// What stands behind Samples.
struct TransformInput {
  const FetchContext& ctx;
  const TransformRecords& records;
  std::span<const std::string> names;
  const BatchData& chunk;
  std::span<const SampleOrigin> origins;
  uint64_t key;
};

// Safe for several threads.
class TransformStep {
 public:
  // `depth` counts the transforms before this one, so that two with one name
  // draw different numbers.
  static absl::StatusOr<TransformStep> Create(
      Transform transform, std::vector<std::string> input_blobs, int depth);

  // Leaves the call's yields as those of `records`.
  absl::Status Run(FetchContext& ctx, const TransformRecords& records,
                   Chunk& out) const;

  const std::vector<std::string>& blobs() const { return blobs_; }
  // That of a source with this step, given its own.
  uint64_t FingerprintAfter(uint64_t input) const {
    return CombineKeys({input, key_, transform_.fingerprint});
  }
  int depth() const { return depth_; }

 private:
  struct Memory;

  TransformStep() = default;
  absl::Status CheckOutputs(const ChunkDraft& draft, int64_t inputs,
                            int64_t samples) const;
  absl::Status PassOn(const BatchData& input, Memory& memory, Chunk& out) const;

  Transform transform_;
  std::vector<std::string> input_blobs_;
  std::vector<std::string> blobs_;
  std::vector<size_t> passed_;  // Indexes into `input_blobs_`.
  uint64_t key_ = 0;
  int depth_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_TRANSFORMS_TRANSFORM_STEP_H_
