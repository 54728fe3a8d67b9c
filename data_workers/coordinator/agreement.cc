#include "data_workers/coordinator/agreement.h"

#include <algorithm>
#include <span>

#include "workspace/base/errors.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

// A rank's vote is its number of samples, the negated code of its error, or
// kStoppedVote.
constexpr int64_t kStoppedVote = -1000;
// An error's text travels as four bytes in each word, so that no sum overflows.
constexpr size_t kTextWords = 128;
constexpr size_t kBytesPerWord = 4;

bool IsFailedVote(int64_t vote) { return vote < 0 && vote != kStoppedVote; }

void PackText(std::string_view text, std::span<int64_t> words) {
  text = Utf8Prefix(text, words.size() * kBytesPerWord);
  for (size_t i = 0; i < text.size(); ++i) {
    words[i / kBytesPerWord] |= int64_t{static_cast<uint8_t>(text[i])}
                                << (8 * (i % kBytesPerWord));
  }
}

std::string UnpackText(std::span<const int64_t> words) {
  std::string text;
  for (size_t i = 0; i < words.size() * kBytesPerWord; ++i) {
    const auto byte = static_cast<char>(words[i / kBytesPerWord] >>
                                        (8 * (i % kBytesPerWord)));
    if (byte == 0) break;
    text.push_back(byte);
  }
  return text;
}

}  // namespace

Agreement::Agreement(const SamplingOptions& sampling, Context& context)
    : agree_(sampling.agree), values_(sampling.world_size + 1 + kTextWords) {
  call_.context = &context;
  call_.rank = sampling.rank;
  call_.world_size = sampling.world_size;
}

absl::Status Agreement::Exchange() {
  FetchContext ctx = FetchAccess::ContextOf(call_);
  const absl::Status status =
      CallCatching([&] { return agree_(ctx, values_); });
  ++call_.index;
  return Annotate(WithoutMarks(status), "agreeing with the other ranks");
}

absl::StatusOr<AgreedStep> Agreement::Step(const RoundOffer& offer) {
  const int ranks = call_.world_size;
  const int64_t own_place = static_cast<uint32_t>(offer.place);
  std::ranges::fill(values_, 0);
  values_[call_.rank] = offer.samples;
  values_[ranks] = own_place;
  call_.epoch = offer.epoch;
  STOKER_RETURN_IF_ERROR(Exchange());
  STOKER_RETURN_IF_ERROR(CheckVotes());
  if (values_[ranks] != own_place * ranks) {
    return FailedPrecondition(
        "the ranks differ in their data, their settings or the state that they "
        "resumed from; or else `agree` does not add up the values of all ",
        ranks);
  }
  AgreedStep step;
  for (int rank = 0; rank < ranks; ++rank) {
    if (rank < call_.rank) step.before += values_[rank];
    step.total += values_[rank];
    step.some_rank_has_none |= values_[rank] == 0;
  }
  return step;
}

// If several ranks have failed, the sum has garbled their texts, so the first
// of them sends its own again in another round.
absl::StatusOr<std::string> Agreement::ShareCause(std::string_view own) {
  const std::span<const int64_t> votes(values_.data(), call_.world_size);
  const std::span<int64_t> text = std::span(values_).last(kTextWords);
  if (std::ranges::count_if(votes, IsFailedVote) > 1) {
    const auto first =
        std::ranges::find_if(votes, IsFailedVote) - votes.begin();
    std::ranges::fill(values_, 0);
    if (first == call_.rank) PackText(own, text);
    STOKER_RETURN_IF_ERROR(Exchange());
  }
  return UnpackText(text);
}

absl::Status Agreement::CheckVotes() {
  const std::span<const int64_t> votes(values_.data(), call_.world_size);
  if (const auto failed = std::ranges::find_if(votes, IsFailedVote);
      failed != votes.end()) {
    const auto code = static_cast<absl::StatusCode>(-*failed);
    const int64_t others = std::ranges::count_if(votes, IsFailedVote) - 1;
    const absl::StatusOr<std::string> cause = ShareCause("");
    return {code, Cat("it failed on rank ", failed - votes.begin(),
                      others > 0 ? Cat(" and ", others, " more") : "", ": ",
                      cause.ok() ? *cause : cause.status().message())};
  }
  const auto stopped = std::ranges::find(votes, kStoppedVote);
  if (stopped == votes.end()) return absl::OkStatus();
  return absl::AbortedError(
      Cat("it was stopped on rank ", stopped - votes.begin()));
}

void Agreement::Leave(const absl::Status& error) {
  std::ranges::fill(values_, 0);
  values_[call_.rank] =
      error.ok() ? kStoppedVote : -static_cast<int64_t>(error.code());
  PackText(FromAbsl(error.message()), std::span(values_).last(kTextWords));
  // If this fails too, the other ranks get an error from their own `agree`
  // function.
  if (Exchange().ok()) ShareCause(FromAbsl(error.message())).IgnoreError();
}

}  // namespace stoker::internal
