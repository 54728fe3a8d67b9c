// What zipped data sets and zipped streams share.

#ifndef STOKER_DATA_WORKERS_SAMPLING_ZIP_H_
#define STOKER_DATA_WORKERS_SAMPLING_ZIP_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "stoker/fetch.h"
#include "stoker/random.h"

namespace stoker::internal {

// Adds a part's content digest to that of the parts before it. The result is 0
// if no part has one.
inline uint64_t ExtendContentDigest(uint64_t before, uint64_t part) {
  return part == 0 ? before : CombineKeys({before, part});
}

// Fills one chunk from several parts, and keeps their samples aligned when a
// part skips a record. Read is safe for several threads.
class Zipper {
 public:
  // Adds a part's blobs for the inputs with these indexes.
  using ReadPart = absl::FunctionRef<absl::Status(
      size_t part, std::span<const int64_t> inputs)>;

  // Refuses a blob that an earlier part has.
  absl::Status AddPart(std::vector<std::string> blobs, uint64_t fingerprint,
                       uint64_t content_digest);

  // Fills `out` from every part. If one part leaves inputs out, all parts start
  // again without those inputs.
  absl::Status Read(FetchContext& ctx, int64_t inputs, ReadPart read_part,
                    Chunk& out) const;

  const std::vector<std::string>& blobs() const { return blobs_; }
  uint64_t fingerprint() const { return fingerprint_; }
  uint64_t content_digest() const { return content_digest_; }

 private:
  std::vector<std::vector<std::string>> parts_;
  std::vector<std::string> blobs_;
  uint64_t fingerprint_ = 0;
  uint64_t content_digest_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_ZIP_H_
