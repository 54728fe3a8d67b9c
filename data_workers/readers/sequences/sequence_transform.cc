// The transform that splits, truncates, looks up and pads the sequences in one
// blob.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include <absl/strings/ascii.h>

#include "data_workers/batching/padding.h"
#include "stoker/sequences.h"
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

// Transforms the samples of one call. It collects each sample's values in the
// scratch, then allocates the result and writes them there with any padding.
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

  absl::Status Run(FetchContext& ctx, Chunk& out) {
    STOKER_RETURN_IF_ERROR(CheckColumn());
    scratch_.lengths.clear();
    scratch_.words.clear();
    scratch_.numbers.clear();
    for (int64_t i = 0; i < in_.size(); ++i) {
      const absl::Status status = Collect(i);
      if (status.ok()) continue;
      const std::string place = Cat(in_.Describe(i), ", field ", Quoted(blob_));
      STOKER_RETURN_IF_ERROR(ctx.SkipBadRecord(i, Annotate(status, place)));
    }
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
      AppendWords(column_.String(sample), words);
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
      STOKER_RETURN_IF_ERROR(FillWithPadding(options_.pad_value, blob_, out));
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
                std::bit_cast<uint64_t>(options.pad_value));
  }
  return HashBytes(text);
}

}  // namespace
}  // namespace internal

absl::StatusOr<DataSource> TransformSequence(DataSource source,
                                             const std::string& blob,
                                             const SequenceOptions& options) {
  if (options.max_length < (options.pad.has_value() ? 1 : 0)) {
    return internal::InvalidArgument("blob ", internal::Quoted(blob),
                                     ": max_length must be at least 1");
  }
  Transform transform = {
      .name = "sequence",
      .inputs = {blob},
      .outputs = {blob},
      .fingerprint = internal::SequenceFingerprint(blob, options)};
  if (!options.lengths.empty()) {
    if (std::ranges::count(source.blobs(), options.lengths) > 0) {
      return internal::InvalidArgument(
          "there is a blob ", internal::Quoted(options.lengths),
          " already; give the lengths another name, by option lengths");
    }
    transform.outputs.push_back(options.lengths);
  }
  transform.apply = [blob, options](FetchContext& ctx, const Samples& in,
                                    Chunk& out) {
    thread_local internal::SequenceScratch scratch;
    return internal::SequenceCall(blob, options, in, scratch).Run(ctx, out);
  };
  return Apply(std::move(source), std::move(transform));
}

}  // namespace stoker
