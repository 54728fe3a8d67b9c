#include "data_workers/sampling/zip.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/workers/call.h"
#include "workspace/base/errors.h"
#include "workspace/base/name_index.h"

namespace stoker::internal {

absl::Status Zipper::AddPart(std::vector<std::string> blobs,
                             uint64_t fingerprint, uint64_t content_digest) {
  const NameIndex earlier(blobs_);
  for (const std::string& name : blobs) {
    if (earlier.Contains(name)) {
      return InvalidArgument("cannot zip two blobs named ", Quoted(name));
    }
    blobs_.push_back(name);
  }
  parts_.push_back(std::move(blobs));
  fingerprint_ = CombineKeys({fingerprint_, fingerprint});
  content_digest_ = ExtendContentDigest(content_digest_, content_digest);
  return absl::OkStatus();
}

absl::Status Zipper::Read(FetchContext& ctx, int64_t inputs, ReadPart read_part,
                          Chunk& out) const {
  struct Memory {
    std::vector<int64_t> kept;
    std::vector<int64_t> yields;
    std::vector<Call::Yield> left_out;
  };
  Call& call = FetchAccess::CallOf(ctx);
  auto& [kept, yields, left_out] = call.Scratch<Memory>(this);
  kept.resize(inputs);
  std::iota(kept.begin(), kept.end(), 0);
  left_out.clear();
  for (size_t part = 0; part < parts_.size();) {
    call.yields.clear();
    const size_t bad_before = call.bad_records.size();
    STOKER_RETURN_IF_ERROR(read_part(part, kept));
    STOKER_RETURN_IF_ERROR(call.TakeYields(std::ssize(kept), yields));
    for (BadRecord& bad : std::span(call.bad_records).subspan(bad_before)) {
      bad.input = kept.at(bad.input);
    }
    const int64_t single = std::ranges::count(yields, 1);
    if (out.size() != single && single == std::ssize(kept)) {
      return FailedPrecondition(
          "the zipped part with ", QuotedList(parts_[part]), " gave ",
          out.size(), " samples for ", kept.size(),
          " records, so its samples would be paired with the wrong ones");
    }
    if (single == std::ssize(kept)) {
      ++part;
      continue;
    }
    size_t left = 0;
    for (size_t i = 0; i < kept.size(); ++i) {
      if (yields[i] > 1) {
        return FailedPrecondition("the zipped part with ",
                                  QuotedList(parts_[part]), " gave ", yields[i],
                                  " samples for one record; expand after the "
                                  "zip instead");
      }
      if (yields[i] == 0) {
        left_out.push_back({kept[i], 0});
      } else {
        kept[left++] = kept[i];
      }
    }
    kept.resize(left);
    FetchAccess::DraftOf(out).Restart();
    part = 0;
  }
  call.yields = left_out;
  return absl::OkStatus();
}

}  // namespace stoker::internal
