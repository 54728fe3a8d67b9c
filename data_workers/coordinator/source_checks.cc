#include "data_workers/coordinator/source_checks.h"

#include <algorithm>
#include <functional>
#include <set>

#include "data_workers/sampling/source_kind.h"
#include "workspace/base/errors.h"
#include "workspace/base/name_index.h"

namespace stoker::internal {
namespace {

absl::Status CheckSetting(const char* name, int64_t value, int64_t least,
                          int64_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return InvalidArgument("`", name, "` must be from ", least, " to ", most,
                         ", not ", value);
}

absl::Status CheckMixPart(const MixPart& part,
                          const std::vector<std::string>& blobs) {
  constexpr double kLargestWeight = 1e100;  // This keeps the sum finite.
  const DataSource& source = part.source;
  if (!KindOf(source).is_mixable() || source.buckets ||
      !source.padding.empty()) {
    return InvalidArgument(
        "it must be a data set or a stream; buckets and padding go on the mix");
  }
  STOKER_RETURN_IF_ERROR(CheckDataSource(source));
  if (!(part.weight > 0 && part.weight <= kLargestWeight)) {
    return InvalidArgument("its weight must be positive and finite, not ",
                           part.weight);
  }
  if (const std::vector<std::string> own = source.blobs();
      !AreSameNames(own, blobs)) {
    return InvalidArgument("it has the blobs ", QuotedList(own),
                           ", but part 0 has ", QuotedList(blobs));
  }
  return absl::OkStatus();
}

absl::Status CheckBatching(const DataSource& source,
                           const std::vector<std::string>& blobs) {
  constexpr int64_t kLargest = int64_t{1} << 31;
  const NameIndex known(blobs);
  const auto check_names_blob = [&](const char* what, const std::string& name) {
    if (known.Contains(name)) return absl::OkStatus();
    return InvalidArgument("`", what, "` names ", Quoted(name),
                           ", but the blobs are ", QuotedList(blobs));
  };
  if (source.buckets) {
    const BucketOptions& buckets = *source.buckets;
    STOKER_RETURN_IF_ERROR(check_names_blob("buckets", buckets.blob));
    STOKER_RETURN_IF_ERROR(CheckSetting("window", buckets.window, 1, kLargest));
    STOKER_RETURN_IF_ERROR(
        CheckSetting("max_tokens", buckets.max_tokens, 0, kLargest * kLargest));
    if (std::ranges::adjacent_find(buckets.boundaries, std::greater_equal()) !=
        buckets.boundaries.end()) {
      return InvalidArgument("the buckets' `boundaries` must rise");
    }
  }
  std::set<std::string_view> padded;
  for (const PadOptions& pad : source.padding) {
    STOKER_RETURN_IF_ERROR(check_names_blob("padding", pad.blob));
    STOKER_RETURN_IF_ERROR(
        CheckSetting("multiple_of", pad.multiple_of, 1, kLargest));
    if (!padded.insert(pad.blob).second) {
      return InvalidArgument("`padding` names ", Quoted(pad.blob), " twice");
    }
    if (known.Contains(pad.lengths)) {
      return InvalidArgument("the lengths of ", Quoted(pad.blob),
                             " cannot be named ", Quoted(pad.lengths),
                             ", as another blob is");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSameData(const DataState& saved, const DataState& fresh) {
  const auto kind = [](const DataState& state) {
    return state.world_size == 0 ? "an indexed data set" : "a stream";
  };
  if ((saved.world_size == 0) != (fresh.world_size == 0)) {
    return FailedPrecondition("the saved state is for ", kind(saved),
                              ", but this is ", kind(fresh),
                              "; for files, the option index chooses");
  }
  if (saved.size == fresh.size && saved.fingerprint == fresh.fingerprint) {
    if (saved.content_digest == fresh.content_digest ||
        saved.content_digest == 0 || fresh.content_digest == 0) {
      return absl::OkStatus();
    }
    return FailedPrecondition(
        "the saved state is for other data: the files have the same sizes, but "
        "their content or their order has changed");
  }
  const auto describe = [](const DataState& state) {
    return Cat(state.world_size == 0 ? Cat(state.size, " records with ") : "",
               "fingerprint ", absl::Hex(state.fingerprint));
  };
  return FailedPrecondition(
      "the saved state is for other data: ", describe(saved), ", not ",
      describe(fresh),
      saved.size == fresh.size
          ? "; the files have changed, or the transforms (such as a vocabulary "
            "or an image option), or an option that decides where records end "
            "(such as `encoding` or `delimiter`)"
          : "");
}

absl::Status CheckCursors(const DataState& saved,
                          const SamplingOptions& sampling) {
  if (saved.position == 0 && saved.cursors.empty()) return absl::OkStatus();
  if (saved.world_size != sampling.world_size) {
    return FailedPrecondition(
        "the state was saved on ", saved.world_size,
        " ranks, and within an epoch a stream resumes on the same number only, "
        "not on ",
        sampling.world_size, "; an indexed data set resumes on any");
  }
  if (!saved.cursors.contains(sampling.rank)) {
    return FailedPrecondition("the saved state has no cursor for rank ",
                              sampling.rank,
                              "; a stream needs the state that this rank "
                              "saved, or those of all ranks merged");
  }
  return absl::OkStatus();
}

}  // namespace

bool AreSameNames(std::vector<std::string> a, std::vector<std::string> b) {
  std::ranges::sort(a);
  std::ranges::sort(b);
  return a == b;
}

absl::Status CheckDataSource(const DataSource& source) {
  constexpr int64_t kUnlimited = int64_t{1} << 62;
  constexpr int64_t kWidestInterleave = 1024;
  STOKER_RETURN_IF_ERROR(CheckData(source));
  if (source.max_bad_records < 0) {
    return InvalidArgument("`max_bad_records` is negative");
  }
  STOKER_RETURN_IF_ERROR(
      CheckSetting("interleave", source.interleave, 0, kWidestInterleave));
  STOKER_RETURN_IF_ERROR(
      CheckSetting("shuffle_buffer", source.shuffle_buffer, 0, 1 << 30));
  STOKER_RETURN_IF_ERROR(
      CheckSetting("shuffle_bytes", source.shuffle_bytes, 1, kUnlimited));
  const std::vector<std::string> blobs = source.blobs();
  for (size_t i = 0; i < source.mix.size(); ++i) {
    STOKER_RETURN_IF_ERROR(Annotate(CheckMixPart(source.mix[i], blobs),
                                    Cat("part ", i, " of the mix")));
  }
  return CheckBatching(source, blobs);
}

absl::Status CheckSampling(const SamplingOptions& sampling,
                           const DataState& fresh) {
  if (sampling.rank < 0 || sampling.rank >= sampling.world_size) {
    return InvalidArgument("there is no rank ", sampling.rank,
                           " in a world of size ", sampling.world_size);
  }
  if (!sampling.resume.has_value()) return absl::OkStatus();
  const DataState& saved = *sampling.resume;
  STOKER_RETURN_IF_ERROR(CheckSameData(saved, fresh));
  if (saved.shuffle != fresh.shuffle) {
    return FailedPrecondition("the state was saved with shuffle ",
                              saved.shuffle ? "on" : "off", ", which is now ",
                              fresh.shuffle ? "on" : "off");
  }
  if (saved.seed != fresh.seed) {
    return FailedPrecondition("the state was saved with seed ", saved.seed,
                              ", not ", fresh.seed);
  }
  const bool is_indexed = fresh.world_size == 0;
  if (saved.epoch < 0 || saved.position < 0 ||
      (is_indexed && saved.position > saved.size)) {
    return InvalidArgument("the saved state is at position ", saved.position,
                           " of epoch ", saved.epoch, ", outside the ",
                           is_indexed ? Cat(saved.size, " records") : "stream");
  }
  return is_indexed ? absl::OkStatus() : CheckCursors(saved, sampling);
}

}  // namespace stoker::internal
