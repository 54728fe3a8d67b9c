// The readers' options for sequences, padding and buckets.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>

#include "data_workers/readers/options/format.h"
#include "stoker/sequences.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr int64_t kMaxSequenceOption = std::numeric_limits<int32_t>::max();

// Each may be set for one blob, as BLOB.KEY, or plainly for all that option
// `sequence` names.
constexpr std::string_view kSequenceKeys[] = {
    "split",     "vocab",      "tokens",       "unknown_token", "unknown_id",
    "truncate",  "max_length", "pad",          "pad_to",        "pad_value",
    "pad_token", "lengths",    "pad_multiple", "time_major"};

// By path, so that blobs which share a file share its table.
using VocabularyFiles = std::map<std::string, Vocabulary>;

// The options of one blob.
class SequenceKeys {
 public:
  SequenceKeys(KeyValueOptions& options, std::string blob, bool takes_plain)
      : options_(options), blob_(std::move(blob)), takes_plain_(takes_plain) {}

  // The name under which `key` is set for this blob, or would be.
  std::string operator()(std::string_view key) const {
    const std::string own = Cat(blob_, ".", key);
    return takes_plain_ && !options_.Has(own) ? std::string(key) : own;
  }

  bool Has(std::string_view key) const { return options_.Has((*this)(key)); }
  bool HasAny() const {
    return std::ranges::any_of(kSequenceKeys,
                               [this](auto key) { return Has(key); });
  }

  void Inapplicable(std::initializer_list<std::string_view> keys,
                    std::string_view why) const {
    for (const std::string_view key : keys) {
      options_.Inapplicable((*this)(key), why);
    }
  }

  KeyValueOptions& options() const { return options_; }
  const std::string& blob() const { return blob_; }

 private:
  KeyValueOptions& options_;
  const std::string blob_;
  const bool takes_plain_;
};

absl::StatusOr<std::optional<Vocabulary>> TakeVocabulary(
    const ReaderEnvironment& environment, const SequenceKeys& key,
    VocabularyFiles& files) {
  const std::optional<std::string> path = key.options().Text(key("vocab"));
  if (!path.has_value()) {
    const std::vector<std::string> tokens = key.options().List(key("tokens"));
    if (tokens.empty()) return std::nullopt;
    const absl::StatusOr<Vocabulary> listed = Vocabulary::FromTokens(tokens);
    if (listed.ok()) return *listed;
    return Annotate(listed.status(), "option " + key("tokens"));
  }
  key.Inapplicable({"tokens"}, "does not go with vocab");
  if (!files.contains(*path)) {
    STOKER_ASSIGN_OR_RETURN(Vocabulary loaded,
                            Vocabulary::Load(*path, environment.file_system));
    files.emplace(*path, std::move(loaded));
  }
  return files.at(*path);
}

// The id of the token that an option names.
std::optional<int64_t> TakeToken(const SequenceKeys& key, std::string_view name,
                                 const std::optional<Vocabulary>& vocabulary) {
  if (!vocabulary.has_value()) {
    key.Inapplicable({name}, "needs vocab or tokens");
    return std::nullopt;
  }
  const std::optional<std::string> token = key.options().Text(key(name));
  if (!token.has_value()) return std::nullopt;
  const std::optional<int64_t> id = vocabulary->Find(*token);
  if (!id.has_value()) {
    key.options().Refuse(key(name), "must be a token of the vocabulary");
  }
  return id;
}

void TakeUnknown(const SequenceKeys& key, SequenceOptions& sequence) {
  sequence.unknown_id = TakeToken(key, "unknown_token", sequence.vocabulary);
  if (!sequence.vocabulary.has_value() || sequence.unknown_id.has_value()) {
    key.Inapplicable({"unknown_id"},
                     "needs vocab or tokens, and no unknown_token");
    return;
  }
  sequence.unknown_id = key.options().Integer(
      key("unknown_id"), -kMaxSequenceOption, kMaxSequenceOption);
}

// Padding to max_length goes into `sequence`. That to the batch's longest list
// is returned, since it must wait until the batch is whole.
std::optional<PadOptions> TakePadding(const SequenceKeys& key, bool bucketed,
                                      SequenceOptions& sequence) {
  KeyValueOptions& options = key.options();
  const bool has_limit = sequence.max_length > 0;
  const std::string side =
      options.Choice(key("pad"), {"back", "front", "none"})
          .value_or(has_limit || key.Has("pad_to") ? "back" : "none");
  const std::optional<std::string> lengths = options.Text(key("lengths"));
  if (side == "none") {
    key.Inapplicable(
        {"pad_to", "pad_value", "pad_token", "pad_multiple", "time_major"},
        "needs pad=back or pad=front");
    sequence.lengths = lengths.value_or("");
    return std::nullopt;
  }
  PadOptions pad = {.blob = key.blob(),
                    .lengths = lengths.value_or(key.blob() + "_length"),
                    .side = side == "front" ? Side::kFront : Side::kBack};
  if (const auto id = TakeToken(key, "pad_token", sequence.vocabulary)) {
    key.Inapplicable({"pad_value"}, "does not go with pad_token");
    pad.value = static_cast<double>(*id);
  } else {
    pad.value = options.Number(key("pad_value"), -1e38, 1e38).value_or(0);
  }
  const std::string target =
      options.Choice(key("pad_to"), {"max_length", "longest"})
          .value_or(has_limit && !bucketed ? "max_length" : "longest");
  if (target == "longest") {
    pad.time_major = options.Flag(key("time_major")).value_or(false);
    pad.multiple_of =
        options.Integer(key("pad_multiple"), 1, kMaxSequenceOption).value_or(1);
    return pad;
  }
  if (!has_limit) options.Refuse(key("pad_to"), "needs max_length");
  key.Inapplicable({"pad_multiple", "time_major"}, "needs pad_to=longest");
  sequence.pad = pad.side;
  sequence.pad_value = pad.value;
  sequence.lengths = pad.lengths;
  return std::nullopt;
}

// The blobs that the plain keys are for.
absl::StatusOr<std::vector<std::string>> TakeSequenceBlobs(
    KeyValueOptions& options, const std::vector<std::string>& blobs) {
  std::vector<std::string> named = options.List("sequence");
  for (const std::string& blob : named) {
    if (std::ranges::count(blobs, blob) == 0) {
      return InvalidArgument("option sequence: there is no blob ", Quoted(blob),
                             "; there are ", QuotedList(blobs));
    }
  }
  if (!named.empty()) return named;
  if (blobs.size() == 1) return blobs;
  for (const std::string_view key : kSequenceKeys) {
    if (!options.Has(key)) continue;
    return InvalidArgument("option ", key,
                           " needs sequence=BLOB, or write BLOB.", key,
                           ", where BLOB is one of ", QuotedList(blobs));
  }
  return named;
}

std::optional<BucketOptions> TakeBuckets(
    KeyValueOptions& options, const std::vector<std::string>& blobs,
    const std::vector<std::string>& sequences) {
  BucketOptions buckets;
  buckets.max_tokens =
      options.Integer("max_tokens", 1, kMaxSequenceOption).value_or(0);
  int64_t previous = 0;
  for (const std::string& item : options.List("buckets")) {
    int64_t length = 0;
    if (!absl::SimpleAtoi(item, &length) || length <= previous) {
      options.Refuse("buckets", "must be rising lengths, like 16,32,64");
    }
    buckets.boundaries.push_back(length);
    previous = length;
  }
  const std::optional<std::string> blob = options.Choice("bucket_by", blobs);
  if (!blob && buckets.max_tokens == 0 && buckets.boundaries.empty()) {
    options.Inapplicable("bucket_window", "needs max_tokens or buckets");
    return std::nullopt;
  }
  if (!blob.has_value() && sequences.size() != 1) {
    options.Refuse(buckets.max_tokens > 0 ? "max_tokens" : "buckets",
                   "needs bucket_by=BLOB, to say whose length counts");
    return std::nullopt;
  }
  buckets.blob = blob.has_value() ? *blob : sequences[0];
  buckets.window = options.Integer("bucket_window", 1, kMaxSequenceOption)
                       .value_or(buckets.window);
  return buckets;
}

}  // namespace

absl::Status AddSequenceTransforms(const ReaderEnvironment& environment,
                                   KeyValueOptions& options,
                                   DataSource& source) {
  const std::vector<std::string> blobs = source.blobs();
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> plain,
                          TakeSequenceBlobs(options, blobs));
  std::vector<SequenceKeys> keys;
  std::vector<std::string> sequences;
  for (const std::string& blob : blobs) {
    const bool takes_plain = std::ranges::count(plain, blob) > 0;
    const SequenceKeys key(options, blob, takes_plain);
    if (takes_plain || key.HasAny()) sequences.push_back(blob);
    if (key.HasAny()) keys.push_back(key);
  }
  std::optional<BucketOptions> buckets = TakeBuckets(options, blobs, sequences);

  std::vector<PadOptions> padding;
  VocabularyFiles files;
  for (const SequenceKeys& key : keys) {
    SequenceOptions sequence;
    sequence.max_length =
        options.Integer(key("max_length"), 1, kMaxSequenceOption).value_or(0);
    if (sequence.max_length == 0) {
      key.Inapplicable({"truncate"}, "needs max_length");
    } else if (options.Choice(key("truncate"), {"back", "front"}) == "front") {
      sequence.truncate = Side::kFront;
    }
    STOKER_ASSIGN_OR_RETURN(sequence.vocabulary,
                            TakeVocabulary(environment, key, files));
    TakeUnknown(key, sequence);
    const std::optional<PadOptions> pad =
        TakePadding(key, buckets.has_value(), sequence);
    const bool counts = buckets.has_value() && buckets->blob == key.blob();
    sequence.split = options.Flag(key("split"));
    if (pad.has_value() || counts)
      sequence.split = sequence.split.value_or(true);
    if (pad.has_value()) padding.push_back(*pad);
    if (counts && sequence.pad.has_value()) buckets->blob = sequence.lengths;
    STOKER_RETURN_IF_ERROR(options.status());
    STOKER_ASSIGN_OR_RETURN(source,
                            TransformSequence(source, key.blob(), sequence));
  }
  source.buckets = std::move(buckets);
  source.padding = std::move(padding);
  return options.status();
}

}  // namespace stoker::internal
