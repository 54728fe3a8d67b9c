#include "data_workers/readers/sequences/sequence_options.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>

#include "data_workers/readers/sequences/sequence_transform.h"
#include "stoker/sequences.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr Option kSequenceOption = {
    .key = "sequence",
    .type = OptionType::kList,
    .help =
        "The blobs that the plain keys of this group are for. A source with "
        "one blob needs none."};
constexpr Option kSplitOption = {
    .key = "split",
    .type = OptionType::kFlag,
    .help =
        "Splits text into words, at white space. A list stays as it is. By "
        "default, text is split if a later step needs lists.",
    .effect = OptionEffect::kResumable,
    .per_blob = true};
constexpr Option kMaxLengthOption = {.key = "max_length",
                                     .type = OptionType::kInteger,
                                     .help = "Cuts longer lists.",
                                     .per_blob = true};
constexpr Option kTruncateOption = {
    .key = "truncate",
    .type = OptionType::kChoice,
    .default_value = "back",
    .help =
        "The side that loses values. `front` keeps the latest of a history.",
    .choices = "back|front",
    .per_blob = true};
constexpr Option kVocabOption = {
    .key = "vocab",
    .type = OptionType::kPath,
    .help =
        "A vocabulary file. Words become int64 ids, and unsplit text becomes "
        "one id, such as a label.",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kVocabEncodingOption = {
    .key = "vocab_encoding",
    .help =
        "The encoding of that file, as a name in `iconv -l`. The default is "
        "UTF-8. A byte-order mark overrides it.",
    .per_blob = true};
constexpr Option kTokensOption = {
    .key = "tokens",
    .type = OptionType::kList,
    .help = "The vocabulary itself, in place of a file.",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kUnknownTokenOption = {
    .key = "unknown_token",
    .help =
        "The token for one that the vocabulary lacks. Without it or "
        "`unknown_id`, that is a bad record.",
    .effect = OptionEffect::kResumable,
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kUnknownIdOption = {
    .key = "unknown_id",
    .type = OptionType::kInteger,
    .help = "The id for a token that the vocabulary lacks.",
    .min = -std::numeric_limits<int32_t>::max(),
    .effect = OptionEffect::kResumable,
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kPadOption = {
    .key = "pad",
    .type = OptionType::kChoice,
    .help =
        "`back` or `front` makes the blob dense: samples x length. The default "
        "is `back` with `max_length` or `pad_to`, and else `none`.",
    .choices = "back|front|none",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kPadToOption = {
    .key = "pad_to",
    .type = OptionType::kChoice,
    .help =
        "`longest` is the batch's longest list. That is the default with "
        "buckets or without `max_length`.",
    .choices = "max_length|longest",
    .per_blob = true};
constexpr Option kPadValueOption = {
    .key = "pad_value",
    .type = OptionType::kNumber,
    .default_value = "0",
    .help =
        "What to pad with. Unless it is set, a vocabulary's `<pad>` or `[PAD]` "
        "serves, and padding that would equal a token's id or an integer in "
        "the "
        "lists is an error.",
    .min = -1e38,
    .max = 1e38,
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kPadTokenOption = {.key = "pad_token",
                                    .help = "The token whose id to pad with.",
                                    .per_blob = true,
                                    .gives_meaning = true};
constexpr Option kPadMultipleOption = {
    .key = "pad_multiple",
    .type = OptionType::kInteger,
    .default_value = "1",
    .help = "With `pad_to=longest`, it rounds the length up.",
    .effect = OptionEffect::kResumable,
    .per_blob = true};
constexpr Option kTimeMajorOption = {
    .key = "time_major",
    .type = OptionType::kFlag,
    .default_value = "false",
    .help = "With `pad_to=longest`, it makes the blob length x samples.",
    .effect = OptionEffect::kResumable,
    .per_blob = true};
constexpr Option kLengthsOption = {
    .key = "lengths",
    .help =
        "The int64 blob of lengths, after cutting and before padding. The "
        "default for a padded blob is `BLOB_length`.",
    .effect = OptionEffect::kResumable,
    .per_blob = true};

constexpr Option kMaxTokensOption = {
    .key = "max_tokens",
    .type = OptionType::kInteger,
    .help =
        "A batch's samples times its longest length is at most this. A longer "
        "sample is a batch alone."};
constexpr Option kBucketsOption = {
    .key = "buckets",
    .type = OptionType::kList,
    .help =
        "Rising lengths, like `16,32,64`. No batch has samples on both sides "
        "of one."};
constexpr Option kBucketByOption = {
    .key = "bucket_by",
    .help =
        "The blob whose length counts. By default it is the only one with "
        "sequence options. Unsplit text counts bytes."};
constexpr Option kBucketWindowOption = {
    .key = "bucket_window",
    .type = OptionType::kInteger,
    .default_value = "4096",
    .help = "How many records each rank sorts at a time."};

// By path and encoding, so that blobs which share a file share its table.
using VocabularyFiles =
    std::map<std::pair<std::string, std::string>, Vocabulary>;

// The options of one blob. Each may be set as BLOB.KEY, or plainly if the
// option `sequence` names the blob.
class SequenceKeys {
 public:
  SequenceKeys(KeyValueOptions& options, std::string blob, bool takes_plain)
      : options_(options), blob_(std::move(blob)), takes_plain_(takes_plain) {}

  // The key under which `option` is set for this blob, or would be.
  OptionKey operator()(const Option& option) const {
    const OptionKey own(option, blob_);
    return takes_plain_ && !options_.Has(own) ? OptionKey(option) : own;
  }

  bool Has(const Option& option) const { return options_.Has((*this)(option)); }
  bool HasAny() const {
    return std::ranges::any_of(SequenceOptionList(),
                               [this](const Option* option) {
                                 return option->per_blob && Has(*option);
                               });
  }

  void Inapplicable(std::initializer_list<const Option*> options,
                    std::string_view why) const {
    for (const Option* option : options) {
      options_.Inapplicable((*this)(*option), why);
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
    const std::shared_ptr<const FileSystem>& file_system,
    const SequenceKeys& key, VocabularyFiles& files) {
  KeyValueOptions& options = key.options();
  if (!key.Has(kVocabOption)) {
    key.Inapplicable({&kVocabEncodingOption}, "needs vocab");
    const std::vector<std::string> tokens = options.List(key(kTokensOption));
    if (tokens.empty()) return std::nullopt;
    const absl::StatusOr<Vocabulary> listed = Vocabulary::FromTokens(tokens);
    if (listed.ok()) return *listed;
    const std::string name = options.FullKey(key(kTokensOption));
    return BlameOption(Annotate(listed.status(), "option " + name), {name});
  }
  key.Inapplicable({&kTokensOption}, "does not go with vocab");
  const std::pair file(options.Text(key(kVocabOption)),
                       options.Text(key(kVocabEncodingOption)));
  if (!files.contains(file)) {
    absl::StatusOr<Vocabulary> loaded =
        Vocabulary::Load(file.first, file_system, file.second);
    STOKER_RETURN_IF_ERROR(
        BlameOption(loaded.status(),
                    {options.FullKey(key(kVocabOption)), /*in_file=*/true}));
    files.emplace(file, *std::move(loaded));
  }
  return files.at(file);
}

// The id of the token that an option names.
std::optional<int64_t> TakeToken(const SequenceKeys& key, const Option& option,
                                 const std::optional<Vocabulary>& vocabulary) {
  if (!vocabulary.has_value()) {
    key.Inapplicable({&option}, "needs vocab or tokens");
    return std::nullopt;
  }
  if (!key.Has(option)) return std::nullopt;
  const std::optional<int64_t> id =
      vocabulary->Find(key.options().Text(key(option)));
  if (!id.has_value()) {
    key.options().Refuse(key(option), "must be a token of the vocabulary");
  }
  return id;
}

void TakeUnknown(const SequenceKeys& key, SequenceOptions& sequence) {
  sequence.unknown_id =
      TakeToken(key, kUnknownTokenOption, sequence.vocabulary);
  if (!sequence.vocabulary.has_value() || sequence.unknown_id.has_value()) {
    key.Inapplicable({&kUnknownIdOption},
                     "needs vocab or tokens, and no unknown_token");
  } else if (key.Has(kUnknownIdOption)) {
    sequence.unknown_id = key.options().Integer(key(kUnknownIdOption));
  }
}

// Padding to max_length goes into `sequence`. Padding to the batch's longest
// list is returned, since it must wait until the batch is whole.
std::optional<PadOptions> TakePadding(const SequenceKeys& key, bool bucketed,
                                      SequenceOptions& sequence) {
  KeyValueOptions& options = key.options();
  const bool has_limit = sequence.max_length > 0;
  std::string side = options.Choice(key(kPadOption));
  if (side.empty()) side = has_limit || key.Has(kPadToOption) ? "back" : "none";
  const std::optional<std::string> lengths =
      options.TextIfSet(key(kLengthsOption));
  if (side == "none") {
    key.Inapplicable({&kPadToOption, &kPadValueOption, &kPadTokenOption,
                      &kPadMultipleOption, &kTimeMajorOption},
                     "needs pad=back or pad=front");
    sequence.lengths = lengths.value_or("");
    return std::nullopt;
  }
  PadOptions pad = {.blob = key.blob(),
                    .lengths = lengths.value_or(key.blob() + "_length"),
                    .side = side == "front" ? Side::kFront : Side::kBack};
  if (const auto id = TakeToken(key, kPadTokenOption, sequence.vocabulary)) {
    key.Inapplicable({&kPadValueOption}, "does not go with pad_token");
    pad.value = static_cast<double>(*id);
  } else if (key.Has(kPadValueOption)) {
    pad.value = options.Number(key(kPadValueOption));
  }
  sequence.pad_value = pad.value;
  const std::string target = options.Choice(key(kPadToOption));
  if (target.empty() ? !has_limit || bucketed : target == "longest") {
    pad.time_major = options.Flag(key(kTimeMajorOption));
    pad.multiple_of = options.Integer(key(kPadMultipleOption));
    return pad;
  }
  if (!has_limit) options.Refuse(key(kPadToOption), "needs max_length");
  key.Inapplicable({&kPadMultipleOption, &kTimeMajorOption},
                   "needs pad_to=longest");
  sequence.pad = pad.side;
  sequence.lengths = pad.lengths;
  return std::nullopt;
}

// The blobs that the plain keys are for.
absl::StatusOr<std::vector<std::string>> TakeSequenceBlobs(
    KeyValueOptions& options, const std::vector<std::string>& blobs) {
  std::vector<std::string> named = options.List(kSequenceOption);
  const absl::flat_hash_set<std::string> known(blobs.begin(), blobs.end());
  for (const std::string& blob : named) {
    if (!known.contains(blob)) {
      return OptionError(kSequenceOption.key,
                         Cat("option sequence: there is no blob ", Quoted(blob),
                             "; there are ", QuotedList(blobs)));
    }
  }
  if (!named.empty()) return named;
  if (blobs.size() == 1) return blobs;
  for (const Option* option : SequenceOptionList()) {
    if (!options.Has(*option)) continue;
    const std::string_view key = option->key;
    return OptionError(
        key, Cat("option ", key, " needs sequence=BLOB, or write BLOB.", key,
                 ", where BLOB is one of ", QuotedList(blobs)));
  }
  return named;
}

std::optional<BucketOptions> TakeBuckets(
    KeyValueOptions& options, const std::vector<std::string>& blobs,
    const std::vector<std::string>& sequences) {
  BucketOptions buckets;
  buckets.max_tokens = options.Integer(kMaxTokensOption);
  int64_t previous = 0;
  for (const std::string& item : options.List(kBucketsOption)) {
    int64_t length = 0;
    if (!absl::SimpleAtoi(item, &length) || length <= previous) {
      options.Refuse(kBucketsOption, "must be rising lengths, like 16,32,64");
    }
    buckets.boundaries.push_back(length);
    previous = length;
  }
  if (options.Has(kBucketByOption)) {
    buckets.blob = options.OneOf(kBucketByOption, blobs);
  } else if (buckets.max_tokens == 0 && buckets.boundaries.empty()) {
    options.Inapplicable(kBucketWindowOption, "needs max_tokens or buckets");
    return std::nullopt;
  } else if (sequences.size() == 1) {
    buckets.blob = sequences[0];
  } else {
    options.Refuse(buckets.max_tokens > 0 ? kMaxTokensOption : kBucketsOption,
                   "needs bucket_by=BLOB, to say whose length counts");
  }
  buckets.window = options.Integer(kBucketWindowOption);
  return buckets;
}

}  // namespace

OptionList SequenceOptionList() {
  return {&kSequenceOption, &kSplitOption,        &kMaxLengthOption,
          &kTruncateOption, &kVocabOption,        &kVocabEncodingOption,
          &kTokensOption,   &kUnknownTokenOption, &kUnknownIdOption,
          &kPadOption,      &kPadToOption,        &kPadValueOption,
          &kPadTokenOption, &kPadMultipleOption,  &kTimeMajorOption,
          &kLengthsOption};
}

OptionList BucketOptionList() {
  return {&kMaxTokensOption, &kBucketsOption, &kBucketByOption,
          &kBucketWindowOption};
}

std::vector<std::string> NamedSequences(KeyValueOptions options) {
  return options.List(kSequenceOption);
}

absl::Status AddSequenceTransforms(
    KeyValueOptions& options,
    const std::shared_ptr<const FileSystem>& file_system, DataSource& source) {
  const std::vector<std::string> blobs = source.blobs();
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> named,
                          TakeSequenceBlobs(options, blobs));
  const absl::flat_hash_set<std::string> plain(named.begin(), named.end());
  std::vector<SequenceKeys> keys;
  std::vector<std::string> sequences;
  for (const std::string& blob : blobs) {
    const bool takes_plain = plain.contains(blob);
    const SequenceKeys key(options, blob, takes_plain);
    const bool has_keys = key.HasAny();
    if (takes_plain || has_keys) sequences.push_back(blob);
    if (has_keys) keys.push_back(key);
  }
  std::optional<BucketOptions> buckets = TakeBuckets(options, blobs, sequences);

  std::vector<SequenceBlob> steps;
  std::vector<PadOptions> padding;
  VocabularyFiles files;
  for (const SequenceKeys& key : keys) {
    SequenceOptions sequence;
    sequence.max_length = options.Integer(key(kMaxLengthOption));
    if (sequence.max_length == 0) {
      key.Inapplicable({&kTruncateOption}, "needs max_length");
    } else if (options.Choice(key(kTruncateOption)) == "front") {
      sequence.truncate = Side::kFront;
    }
    STOKER_ASSIGN_OR_RETURN(sequence.vocabulary,
                            TakeVocabulary(file_system, key, files));
    TakeUnknown(key, sequence);
    std::optional<PadOptions> pad =
        TakePadding(key, buckets.has_value(), sequence);
    const bool counts = buckets.has_value() && buckets->blob == key.blob();
    if (key.Has(kSplitOption)) {
      sequence.split = options.Flag(key(kSplitOption));
    } else if (pad.has_value() || counts) {
      sequence.split = true;
    }
    if (counts && sequence.pad.has_value()) buckets->blob = sequence.lengths;
    STOKER_RETURN_IF_ERROR(options.status());
    steps.push_back({key.blob(), std::move(sequence)});
    if (!pad.has_value() && !steps.back().options.pad.has_value()) continue;
    const absl::StatusOr<std::optional<double>> value =
        ChoosePadValue(steps.back());
    STOKER_RETURN_IF_ERROR(BlameOption(
        value.status(),
        {options.FullKey(
            key(key.Has(kVocabOption) ? kVocabOption : kTokensOption))}));
    if (!pad.has_value()) continue;
    pad->value = *value;
    padding.push_back(*pad);
  }
  STOKER_ASSIGN_OR_RETURN(source, TransformSequences(source, std::move(steps)));
  source.buckets = std::move(buckets);
  source.padding = std::move(padding);
  return options.status();
}

}  // namespace stoker::internal
