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
  // A fetch function has no count. Each sample that its `read` gives is then a
  // record, and it may give no chunk at all.
  std::optional<int64_t> count;
  absl::FunctionRef<absl::Status(Chunk&)> read;
  absl::FunctionRef<int64_t(int64_t)> id;  // For FetchContext::RecordRng.
  absl::FunctionRef<std::string(int64_t)> describe;
};

struct SampleOrigin {
  int64_t record;   // The record's index in the call.
  int64_t ordinal;  // The sample's index among that record's.
};

// The state behind Samples.
struct TransformInput {
  const FetchContext& ctx;
  const TransformRecords& records;
  std::span<const std::string> names;
  const BatchData& chunk;
  std::span<const SampleOrigin> origins;
  uint64_t key;
};

// Reads a call's records into a scratch chunk, runs the transform on those
// samples, and passes on the blobs that it neither replaces nor drops. It
// traces each sample back to its record, so that randomness, yields and errors
// refer to records through any chain of transforms. Safe for several threads.
class TransformStep {
 public:
  // `depth` counts the transforms before this one, so that two with one name
  // draw different numbers.
  static absl::StatusOr<TransformStep> Create(
      Transform transform, std::vector<std::string> input_blobs, int depth);

  // Afterwards, the call's yields say how many samples each of `records` has
  // given.
  absl::Status Run(FetchContext& ctx, const TransformRecords& records,
                   Chunk& out) const;

  const std::vector<std::string>& blobs() const { return blobs_; }
  // The fingerprint of a source after this step, given the one before it.
  uint64_t FingerprintAfter(uint64_t input) const {
    int depth = depth_ - static_cast<int>(transform_.fused.size());
    for (const uint64_t one : transform_.fused) {
      input = CombineKeys({input, HashBytes(transform_.name, depth++), one});
    }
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
  // The blobs that are passed on, as indexes into `input_blobs_`.
  std::vector<size_t> passed_;
  uint64_t key_ = 0;
  int depth_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_TRANSFORMS_TRANSFORM_STEP_H_
