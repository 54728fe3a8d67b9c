#include "stoker/data_state.h"

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace {

using internal::Cat;

constexpr char kStateMagic[] = "stoker-data-state";
constexpr int kStateVersion = 1;

template <typename Number>
bool ParseField(absl::string_view word, absl::string_view key, Number* value) {
  return absl::ConsumePrefix(&word, key) && absl::ConsumePrefix(&word, "=") &&
         absl::SimpleAtoi(word, value);
}

// Parses "content=D" and "ranks=W", either of which may be absent, and then any
// number of "cursorR=BYTES".
bool ParseOptionalFields(std::span<const absl::string_view> words,
                         DataState& state) {
  if (!words.empty() &&
      ParseField(words[0], "content", &state.content_digest)) {
    words = words.subspan(1);
  }
  if (!words.empty() && ParseField(words[0], "ranks", &state.world_size)) {
    words = words.subspan(1);
  }
  for (absl::string_view word : words) {
    if (!absl::ConsumePrefix(&word, "cursor")) return false;
    const std::pair<absl::string_view, absl::string_view> halves =
        absl::StrSplit(word, '=');
    int rank = 0;
    if (!absl::SimpleAtoi(halves.first, &rank) ||
        !absl::WebSafeBase64Unescape(halves.second, &state.cursors[rank])) {
      return false;
    }
  }
  return true;
}

// Whether the epoch or the position is one that no run could reach, and from
// which counting on could overflow.
bool IsOutOfReach(const DataState& state) {
  constexpr int64_t kFarthest = int64_t{1} << 62;
  return state.epoch < 0 || state.epoch > kFarthest || state.position < 0 ||
         state.position > std::max(state.size, kFarthest);
}

}  // namespace

std::string DataState::Serialize() const {
  std::string body =
      Cat(kStateMagic, " version=", kStateVersion, " fingerprint=", fingerprint,
          " size=", size, " seed=", seed, " shuffle=", shuffle ? 1 : 0,
          " epoch=", epoch, " position=", position);
  if (content_digest != 0) absl::StrAppend(&body, " content=", content_digest);
  if (world_size != 0) absl::StrAppend(&body, " ranks=", world_size);
  for (const auto& [rank, cursor] : cursors) {
    absl::StrAppend(&body, " cursor", rank, "=",
                    absl::WebSafeBase64Escape(cursor));
  }
  return Cat(body, " check=", HashBytes(body));
}

absl::StatusOr<DataState> DataState::Parse(std::string_view text) {
  const absl::string_view line = absl::StripAsciiWhitespace(
      absl::StripPrefix(internal::ToAbsl(text), "\xEF\xBB\xBF"));
  const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
  if (words[0] != kStateMagic) {
    return internal::InvalidArgument(
        "this is no saved data state: it does not start with \"", kStateMagic,
        "\"");
  }
  int version = 0;
  if (words.size() > 2 && ParseField(words[1], "version", &version) &&
      version != kStateVersion) {
    return internal::FailedPrecondition("the data state has version ", version,
                                        ", and this release reads version ",
                                        kStateVersion);
  }
  DataState state;
  int shuffled = 0;
  const bool parsed =
      words.size() >= 9 &&
      ParseField(words[2], "fingerprint", &state.fingerprint) &&
      ParseField(words[3], "size", &state.size) &&
      ParseField(words[4], "seed", &state.seed) &&
      ParseField(words[5], "shuffle", &shuffled) &&
      ParseField(words[6], "epoch", &state.epoch) &&
      ParseField(words[7], "position", &state.position) &&
      ParseOptionalFields({words.data() + 8, words.size() - 9}, state);
  state.shuffle = shuffled != 0;
  if (!parsed || state.Serialize() != line || IsOutOfReach(state)) {
    return absl::DataLossError("the data state is damaged or cut short");
  }
  return state;
}

absl::StatusOr<DataState> DataState::Merge(std::span<const DataState> states) {
  if (states.empty()) return internal::InvalidArgument("no states to merge");
  DataState merged = states[0];
  merged.cursors.clear();
  std::map<int, std::string> cursors;
  for (DataState state : states) {
    cursors.insert(state.cursors.begin(), state.cursors.end());
    state.cursors.clear();
    if (state == merged) continue;
    return internal::FailedPrecondition(
        "the states to merge are not of one step of one source: one is at "
        "position ",
        merged.position, " of epoch ", merged.epoch, ", another at position ",
        state.position, " of epoch ", state.epoch);
  }
  merged.cursors = std::move(cursors);
  return merged;
}

DataState DataState::NextEpoch() const {
  DataState next = *this;
  ++next.epoch;
  next.position = 0;
  next.cursors.clear();
  return next;
}

}  // namespace stoker
