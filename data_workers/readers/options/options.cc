#include "data_workers/readers/options/options.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker::internal {

KeyValueOptions::KeyValueOptions(std::map<std::string, std::string> values,
                                 std::string prefix)
    : values_(std::move(values)), prefix_(std::move(prefix)) {}

bool KeyValueOptions::Has(std::string_view key) const {
  return values_.contains(std::string(key));
}

bool KeyValueOptions::IsTaken(std::string_view key) const {
  return Has(key) && asked_.contains(std::string(key));
}

void KeyValueOptions::SetDefault(std::string_view key, std::string_view value) {
  if (values_.emplace(key, value).second) asked_.emplace(key);
}

std::optional<std::string> KeyValueOptions::Text(std::string_view key) {
  const auto found = values_.find(*asked_.emplace(key).first);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

std::optional<bool> KeyValueOptions::Flag(std::string_view key) {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  const std::string word =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(*text));
  bool value = word == "on";
  if (value || word == "off" || absl::SimpleAtob(word, &value)) return value;
  Refuse(key, "must be true or false");
  return std::nullopt;
}

std::optional<int64_t> KeyValueOptions::Integer(std::string_view key,
                                                int64_t min, int64_t max) {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  int64_t value = 0;
  if (absl::SimpleAtoi(*text, &value) && value >= min && value <= max) {
    return value;
  }
  Refuse(key, Cat("must be a whole number from ", min, " to ", max));
  return std::nullopt;
}

std::optional<double> KeyValueOptions::Number(std::string_view key, double min,
                                              double max) {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  double value = 0;
  if (absl::SimpleAtod(*text, &value) && value >= min && value <= max) {
    return value;
  }
  Refuse(key, Cat("must be a number from ", min, " to ", max));
  return std::nullopt;
}

std::optional<std::string> KeyValueOptions::Choice(
    std::string_view key, const std::vector<std::string>& choices) {
  const std::optional<std::string> text = Text(key);
  if (!text) return std::nullopt;
  // A choice may be a blob's name, which can have capitals.
  const std::string typed(absl::StripAsciiWhitespace(*text));
  for (const std::string& word : {typed, absl::AsciiStrToLower(typed)}) {
    if (std::ranges::count(choices, word) > 0) return word;
  }
  Refuse(key, Cat("must be one of ", QuotedList(choices)));
  return std::nullopt;
}

std::vector<std::string> KeyValueOptions::List(std::string_view key) {
  const std::optional<std::string> text = Text(key);
  if (!text) return {};
  std::vector<std::string> items = absl::StrSplit(*text, ',');
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

std::optional<std::string> KeyValueOptions::Take(std::string_view key) {
  std::optional<std::string> text = Text(key);
  values_.erase(std::string(key));
  return text;
}

KeyValueOptions KeyValueOptions::TakeGroup(std::string_view key) {
  const std::string start = Cat(key, ".");
  std::map<std::string, std::string> group;
  for (auto item = values_.lower_bound(start);
       item != values_.end() && item->first.starts_with(start);
       item = values_.erase(item)) {
    group[item->first.substr(start.size())] = item->second;
  }
  return KeyValueOptions(std::move(group), prefix_ + start);
}

void KeyValueOptions::Refuse(std::string_view key, std::string_view why) {
  const std::optional<std::string> text = Text(key);
  status_.Update(InvalidArgument("option ", prefix_, key,
                                 text ? "=" + Quoted(*text) : "", ": ", why));
}

void KeyValueOptions::Inapplicable(std::string_view key, std::string_view why) {
  inapplicable_[std::string(key)] = why;
}

absl::Status KeyValueOptions::Finish(std::string_view format) const {
  STOKER_RETURN_IF_ERROR(status_);
  const std::vector<std::string> known(asked_.begin(), asked_.end());
  for (const auto& [key, value] : values_) {
    if (asked_.contains(key)) continue;
    const std::string name = Quoted(prefix_ + key);
    if (const auto why = inapplicable_.find(key); why != inapplicable_.end()) {
      return InvalidArgument("option ", name, " has no effect here: it ",
                             why->second);
    }
    return InvalidArgument("option ", name, " is unknown for format ", format,
                           SuggestionOrStop(key, known, prefix_),
                           " The options are ", absl::StrJoin(known, ", "));
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
