// The transform that splits, truncates, looks up and pads the sequences in some
// blobs.

#include "data_workers/readers/sequences/sequence_transform.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>

#include "data_workers/batching/padding.h"
#include "data_workers/readers/columns/string_list.h"
#include "stoker/transform.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// The kept values of one call's samples, end to end. A thread reuses it.
struct SequenceScratch {
  std::vector<int64_t> lengths;
  std::vector<std::string_view> words;
  std::vector<std::byte> numbers;
  ByteArena arena;  // Holds the words that had escapes.
};

bool IsWordBreak(char c) { return absl::ascii_isspace(c); }

void AppendWords(std::string_view text, std::vector<std::string_view>& words) {
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end;) {
    const char* const word = std::find_if_not(at, end, IsWordBreak);
    at = std::find_if(word, end, IsWordBreak);
    if (word != at) words.emplace_back(word, at);
  }
}

// A data frame writes a list of words as the text "['a', 'b']".
absl::Status AppendWordsOrItems(std::string_view text,
                                SequenceScratch& scratch) {
  STOKER_ASSIGN_OR_RETURN(const bool is_list,
                          ParseListOrProse(text, scratch.arena, scratch.words));
  if (is_list) return absl::OkStatus();
  AppendWords(text, scratch.words);
  return absl::OkStatus();
}

// Transforms one blob's samples in a call. It collects each sample's values in
// the scratch, then allocates the result and writes them there with any
// padding.
class SequenceCall {
 public:
  SequenceCall(const std::string& blob, const SequenceOptions& options,
               const Samples& in, SequenceScratch& scratch)
      : blob_(blob),
        options_(options),
        in_(in),
        column_(in[blob]),
        scratch_(scratch),
        is_text_(column_.type() == DataType::kBytes),
        is_single_(!column_.is_ragged() && column_.rank() == 1),
        needs_lists_(options.max_length > 0 || !options.lengths.empty()),
        splits_(is_single_ && is_text_ && options.split.value_or(needs_lists_)),
        type_(options.vocabulary ? DataType::kInt64 : column_.type()) {}

  const std::string& blob() const { return blob_; }

  absl::Status Begin() {
    scratch_.lengths.clear();
    scratch_.words.clear();
    scratch_.numbers.clear();
    scratch_.arena.Clear();
    STOKER_RETURN_IF_ERROR(CheckColumn());
    return CheckPadding();
  }

  // Adds a sample to the scratch, or nothing if it is bad.
  absl::Status Collect(int64_t sample) {
    const auto [begin, end] = Kept(ValuesOf(sample));
    if (!is_text_) {
      const size_t width = DataTypeSize(type_);
      const auto* numbers = static_cast<const std::byte*>(column_.data());
      scratch_.numbers.insert(scratch_.numbers.end(), numbers + begin * width,
                              numbers + end * width);
      scratch_.lengths.push_back(end - begin);
      return absl::OkStatus();
    }
    std::vector<std::string_view>& words = scratch_.words;
    if (options_.vocabulary.has_value()) words.clear();
    const int64_t first = std::ssize(words);
    if (splits_) {
      STOKER_RETURN_IF_ERROR(
          AppendWordsOrItems(column_.String(sample), scratch_));
      const auto [from, to] = Kept({first, std::ssize(words)});
      words.resize(to);
      words.erase(words.begin() + first, words.begin() + from);
    } else {
      for (int64_t i = begin; i < end; ++i) words.push_back(column_.String(i));
    }
    if (options_.vocabulary.has_value()) {
      STOKER_RETURN_IF_ERROR(LookUp(*options_.vocabulary));
    }
    scratch_.lengths.push_back(std::ssize(words) - first);
    return absl::OkStatus();
  }

  // Takes back the sample that was collected last.
  void DropLast() {
    const int64_t length = scratch_.lengths.back();
    scratch_.lengths.pop_back();
    if (type_ == DataType::kBytes) {
      scratch_.words.resize(scratch_.words.size() - length);
    } else {
      scratch_.numbers.resize(scratch_.numbers.size() -
                              length * DataTypeSize(type_));
    }
  }

  absl::Status Write(Chunk& out) const {
    if (!options_.lengths.empty()) {
      std::ranges::copy(scratch_.lengths,
                        out.Add<int64_t>(options_.lengths, {rows()}).begin());
    }
    STOKER_ASSIGN_OR_RETURN(Tensor * result, out.TryAllocate(blob_, Layout()));
    if (result->is_ragged()) {
      const std::span<int64_t> offsets = result->mutable_list_offsets();
      offsets[0] = 0;
      std::partial_sum(scratch_.lengths.begin(), scratch_.lengths.end(),
                       offsets.begin() + 1);
    }
    if (type_ != DataType::kBytes) return WriteNumbers(*result);
    WriteWords(*result);
    return absl::OkStatus();
  }

 private:
  int64_t rows() const { return std::ssize(scratch_.lengths); }

  absl::Status CheckColumn() const {
    const auto refuse = [this](std::string_view why) {
      return InvalidArgument("blob ", Quoted(blob_), " holds ",
                             column_.Describe(), ", but ", why);
    };
    if (column_.rank() > (column_.is_ragged() ? 1 : 2)) {
      return refuse("a sequence has one axis");
    }
    if (options_.vocabulary.has_value() && !is_text_) {
      return refuse("a vocabulary looks up text");
    }
    if (needs_lists_ && is_single_ && !splits_) {
      return refuse("only lists have a length");
    }
    return absl::OkStatus();
  }

  // A clash with the padding is no one record's fault, so none is skipped.
  absl::Status CheckPadding() const {
    if (!options_.pad.has_value() || options_.pad_value.has_value() ||
        is_text_ ||
        (!column_.is_ragged() && column_.dim(1) >= options_.max_length)) {
      return absl::OkStatus();
    }
    for (int64_t i = 0; i < in_.size(); ++i) {
      const auto [begin, end] = Kept(ValuesOf(i));
      const absl::Status status = CheckZeroIsFree(column_, begin, end, blob_);
      if (!status.ok()) return Annotate(status, in_.Describe(i));
    }
    return absl::OkStatus();
  }

  // Where the values of a sample lie in the column.
  std::pair<int64_t, int64_t> ValuesOf(int64_t sample) const {
    if (column_.is_ragged()) return column_.ListRange(sample);
    const int64_t width = is_single_ ? 1 : column_.dim(1);
    return {sample * width, (sample + 1) * width};
  }

  // The part of a range that truncation leaves.
  std::pair<int64_t, int64_t> Kept(std::pair<int64_t, int64_t> range) const {
    const auto [begin, end] = range;
    const int64_t limit = options_.max_length;
    if (limit == 0 || end - begin <= limit) return range;
    return options_.truncate == Side::kBack ? std::pair(begin, begin + limit)
                                            : std::pair(end - limit, end);
  }

  absl::Status LookUp(const Vocabulary& vocabulary) {
    const size_t before = scratch_.numbers.size();
    scratch_.numbers.resize(before + scratch_.words.size() * sizeof(int64_t));
    std::byte* to = scratch_.numbers.data() + before;
    for (const std::string_view word : scratch_.words) {
      std::optional<int64_t> id = vocabulary.Find(word);
      // Unless `split` is set, text with spaces does not get the unknown token,
      // or else each sentence would silently become that one token.
      const bool may_be_sentence = !id.has_value() && is_single_ &&
                                   !options_.split.has_value() &&
                                   std::ranges::any_of(word, IsWordBreak);
      if (!id.has_value() && !may_be_sentence) id = options_.unknown_id;
      if (!id.has_value()) {
        scratch_.numbers.resize(before);
        return InvalidArgument(
            Quoted(word.substr(0, 100)), " is not in the vocabulary; ",
            may_be_sentence
                ? "set split=true for its words, or split=false for one token"
                : "option unknown_token names a token to take its place");
      }
      std::memcpy(to, &*id, sizeof(int64_t));
      to += sizeof(int64_t);
    }
    return absl::OkStatus();
  }

  TensorLayout Layout() const {
    TensorLayout layout = {type_, {rows()}};
    if (options_.pad.has_value()) {
      layout.shape.push_back(options_.max_length);
    } else if (splits_ || !is_single_) {
      layout.ragged = true;
      for (const int64_t length : scratch_.lengths)
        layout.list_values += length;
    }
    if (type_ != DataType::kBytes) return layout;
    for (const std::string_view word : scratch_.words) {
      layout.string_bytes += std::ssize(word);
    }
    return layout;
  }

  // How much padding a list of that length gets on `side`.
  int64_t Padding(Side side, int64_t length) const {
    return options_.pad == side ? options_.max_length - length : 0;
  }

  absl::Status WriteNumbers(Tensor& out) const {
    if (options_.pad.has_value()) {
      STOKER_RETURN_IF_ERROR(
          FillWithPadding(options_.pad_value.value_or(0), blob_, out));
    }
    const size_t width = DataTypeSize(type_);
    const std::byte* from = scratch_.numbers.data();
    auto* to = static_cast<std::byte*>(out.mutable_data());
    for (const int64_t length : scratch_.lengths) {
      to += Padding(Side::kFront, length) * width;
      to = std::copy_n(from, length * width, to);
      to += Padding(Side::kBack, length) * width;
      from += length * width;
    }
    return absl::OkStatus();
  }

  void WriteWords(Tensor& out) const {
    char* const bytes = static_cast<char*>(out.mutable_data());
    int64_t* ends = out.mutable_string_offsets().data();
    int64_t size = 0;
    *ends++ = size;
    auto word = scratch_.words.begin();
    for (const int64_t length : scratch_.lengths) {
      ends = std::fill_n(ends, Padding(Side::kFront, length), size);
      for (int64_t i = 0; i < length; ++i, ++word) {
        std::ranges::copy(*word, bytes + size);
        size += std::ssize(*word);
        *ends++ = size;
      }
      ends = std::fill_n(ends, Padding(Side::kBack, length), size);
    }
  }

  const std::string& blob_;
  const SequenceOptions& options_;
  const Samples& in_;
  const Tensor& column_;
  SequenceScratch& scratch_;
  const bool is_text_;
  const bool is_single_;  // A sample has one value, and no list.
  // The options cut or count values, which makes sense only for lists.
  const bool needs_lists_;
  // Each sample's text is split into words.
  const bool splits_;
  const DataType type_;  // The type of the result.
};

// Adds a sample to all of `calls`, or to none if it is bad in one.
absl::Status CollectSample(std::span<SequenceCall> calls, const Samples& in,
                           int64_t sample) {
  for (size_t i = 0; i < calls.size(); ++i) {
    const absl::Status status = calls[i].Collect(sample);
    if (status.ok()) continue;
    for (SequenceCall& earlier : calls.first(i)) earlier.DropLast();
    return Annotate(
        status, Cat(in.Describe(sample), ", field ", Quoted(calls[i].blob())));
  }
  return absl::OkStatus();
}

absl::Status RunSequences(std::span<const SequenceBlob> blobs,
                          FetchContext& ctx, const Samples& in, Chunk& out) {
  thread_local std::vector<SequenceScratch> scratch;
  thread_local std::vector<SequenceCall> calls;
  if (scratch.size() < blobs.size()) scratch.resize(blobs.size());
  calls.clear();
  for (size_t i = 0; i < blobs.size(); ++i) {
    calls.emplace_back(blobs[i].name, blobs[i].options, in, scratch[i]);
    STOKER_RETURN_IF_ERROR(calls.back().Begin());
  }
  for (int64_t i = 0; i < in.size(); ++i) {
    const absl::Status status = CollectSample(calls, in, i);
    if (!status.ok()) STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(i, status));
  }
  for (const SequenceCall& call : calls)
    STOKER_RETURN_IF_ERROR(call.Write(out));
  return absl::OkStatus();
}

// Saved states hold this fingerprint, so it must not change. It leaves out
// `split` and `unknown_id`, since an error may ask the user to set them and
// resume.
uint64_t SequenceFingerprint(const std::string& blob,
                             const SequenceOptions& options) {
  std::string text = Cat(HashBytes(blob), " max_length=", options.max_length);
  if (options.truncate == Side::kFront) text += " truncate=front";
  if (options.vocabulary)
    text += Cat(" vocab=", options.vocabulary->fingerprint());
  if (options.pad) {
    text += Cat(options.pad == Side::kFront ? " pad=front:" : " pad=back:",
                std::bit_cast<uint64_t>(options.pad_value.value_or(0)));
  }
  return HashBytes(text);
}

}  // namespace

absl::StatusOr<std::optional<double>> ChoosePadValue(const SequenceBlob& blob) {
  const SequenceOptions& options = blob.options;
  if (options.pad_value.has_value() || !options.vocabulary.has_value()) {
    return options.pad_value;
  }
  const std::optional<int64_t> id = options.vocabulary->padding_id();
  if (id.has_value() && id != options.unknown_id) {
    return std::optional(static_cast<double>(*id));
  }
  const int64_t unused =
      options.vocabulary->size() +
      (options.unknown_id == options.vocabulary->size() ? 1 : 0);
  return InvalidArgument(
      "the padding of blob ", Quoted(blob.name), " would share the id ",
      id.value_or(0),
      id.has_value()
          ? " with unknown tokens"
          : " with a token, since the vocabulary has no <pad> or [PAD]",
      "; set option ", blob.name,
      ".pad_value to an id that no token has, such as ", unused,
      ", or name a token that stands for padding with ", blob.name,
      ".pad_token");
}

absl::StatusOr<DataSource> TransformSequences(DataSource source,
                                              std::vector<SequenceBlob> blobs) {
  if (blobs.empty()) return source;
  const std::vector<std::string> given = source.blobs();
  absl::flat_hash_set<std::string> names(given.begin(), given.end());
  Transform transform = {.name = "sequence"};
  for (SequenceBlob& blob : blobs) {
    SequenceOptions& options = blob.options;
    if (options.max_length < (options.pad.has_value() ? 1 : 0)) {
      return InvalidArgument("blob ", Quoted(blob.name),
                             ": max_length must be at least 1");
    }
    if (options.max_length > 0 && names.contains(blob.name + ":shape")) {
      return InvalidArgument(
          "blob ", Quoted(blob.name),
          " has rows, which max_length would cut apart; read it as a flat "
          "list, such as float32[], or pad it without max_length");
    }
    if (options.pad.has_value()) {
      STOKER_ASSIGN_OR_RETURN(options.pad_value, ChoosePadValue(blob));
    }
    transform.inputs.push_back(blob.name);
    transform.outputs.push_back(blob.name);
    transform.fused.push_back(SequenceFingerprint(blob.name, options));
    if (options.lengths.empty()) continue;
    if (!names.insert(options.lengths).second) {
      return InvalidArgument(
          "there is a blob ", Quoted(options.lengths),
          " already; give the lengths another name, by option lengths");
    }
    transform.outputs.push_back(options.lengths);
  }
  transform.fingerprint = transform.fused.back();
  transform.fused.pop_back();
  transform.apply = [blobs = std::move(blobs)](FetchContext& ctx,
                                               const Samples& in, Chunk& out) {
    return RunSequences(blobs, ctx, in, out);
  };
  return Apply(std::move(source), std::move(transform));
}

}  // namespace internal

absl::StatusOr<DataSource> TransformSequence(DataSource source,
                                             const std::string& blob,
                                             const SequenceOptions& options) {
  return internal::TransformSequences(std::move(source), {{blob, options}});
}

}  // namespace stoker
